"""Gradient descent over minibatches, for actor, critic and clone alike."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from poise.core.compiling import FOR_NETWORKS, compiled, side_by_side

Loss = Callable[[Any, Any, Any], tuple[Any, Any]]
"""From weights, data and a minibatch's rows to a value and a figure to report."""


class Adam(NamedTuple):
    """The steps so far, and running means of the gradient and of its square."""

    steps: Any
    mean: Any
    square: Any


class Learner(NamedTuple):
    weights: Any
    optimiser: Adam


def new_learner(weights: Any) -> Learner:
    size = sum(np.size(leaf) for leaf in jax.tree.leaves(weights))
    return Learner(weights, Adam(np.zeros((), np.int32), *np.zeros((2, size), np.float32)))


def _orthogonalised(change: Any) -> Any:
    """A layer's change with all its singular values made alike, as the Muon optimiser does.

    Pixels are so alike from frame to frame that a few directions would otherwise get every step.
    """
    if change.ndim < 2 or min(change.shape[-1], change.size // change.shape[-1]) < 16:
        return change
    matrix = change.reshape(-1, change.shape[-1])
    tall = matrix.shape[0] > matrix.shape[1]
    wide = (matrix.T if tall else matrix) / (jnp.linalg.norm(matrix) + 1e-12)
    for _ in range(5):  # Newton-Schulz, with Muon's coefficients
        square = wide @ wide.T
        wide = 3.4445 * wide + (2.0315 * square @ square - 4.775 * square) @ wide
    return 0.2 * math.sqrt(wide.shape[1]) * (wide.T if tall else wide).reshape(change.shape)


def _gradient(loss: Loss, weights: Any, data: Any, rows: Any) -> tuple[Any, Any]:
    gradient, figure = jax.grad(loss, has_aux=True)(weights, data, rows)
    return ravel_pytree(gradient)[0], figure


def _step(
    flat: Any, optimiser: Adam, gradient: Any, rate: Any, unflatten: Any, orthogonal: bool
) -> tuple[Any, Adam]:
    """Adam, on the gradient cut to a length of 1. What is not finite in that is dropped.

    The weights are one flat vector here, so that a step is a few operations and not a few a layer.
    """
    gradient = jnp.where(jnp.abs(gradient) < 1e15, gradient, 0.0)
    gradient *= jax.lax.rsqrt(jnp.maximum(gradient @ gradient, 1.0))
    steps, mean, square = optimiser
    steps, mean, square = (
        steps + 1,
        0.9 * mean + 0.1 * gradient,
        0.999 * square + 1e-3 * gradient**2,
    )
    # Behind the barrier these are worked out once, which saves two divisions for each weight.
    first, second = jax.lax.optimization_barrier((1 / (1 - 0.9**steps), 1 / (1 - 0.999**steps)))
    change = first * mean / (jnp.sqrt(second * square) + 1e-6)
    if orthogonal:
        change = ravel_pytree(jax.tree.map(_orthogonalised, unflatten(change)))[0]
    return flat - rate * change, Adam(steps, mean, square)


@functools.partial(compiled, tuning=FOR_NETWORKS, static_argnums=(0, 1))
def _all_steps(
    loss: Loss, orthogonal: bool, learner: Learner, data: Any, batches: Any, rates: Any
) -> tuple[Learner, Any]:
    flat, unflatten = ravel_pytree(learner.weights)

    def one(carried: tuple[Any, Any], given: tuple[Any, Any]) -> tuple[tuple[Any, Any], Any]:
        gradient, figure = _gradient(loss, unflatten(carried[0]), data, given[0])
        return _step(*carried, gradient, given[1], unflatten, orthogonal), figure

    (flat, optimiser), figures = jax.lax.scan(one, (flat, learner.optimiser), (batches, rates))
    return Learner(unflatten(flat), optimiser), figures


@functools.partial(compiled, static_argnums=0)
def _one_step(
    orthogonal: bool, learner: Learner, found: list[Any], rate: Any
) -> tuple[Learner, Any]:
    flat, unflatten = ravel_pytree(learner.weights)
    gradient, figure = jax.tree.map(lambda *each: sum(each) / len(each), *found)
    flat, optimiser = _step(flat, learner.optimiser, gradient, rate, unflatten, orthogonal)
    return Learner(unflatten(flat), optimiser), figure


_one_gradient = compiled(_gradient, static_argnums=0)


def descend(
    loss: Loss,
    learner: Learner,
    data: Any,
    batches: np.ndarray,
    rates: Any,
    *,
    orthogonal: bool = False,
    pieces: int | None = None,
) -> tuple[Learner, Any]:
    """One Adam step for each minibatch, and the figure that `loss` gives for each.

    It returns before the work is done, unless `pieces` is given. Then Python runs the loop and
    shares each minibatch among the cores: inside a compiled loop, XLA takes twenty times as long
    over a convolution's gradient.
    """
    rates = np.broadcast_to(np.float32(rates), len(batches))
    if pieces is None:
        return _all_steps(loss, orthogonal, learner, data, batches, rates)
    data, figures = jax.device_put(data), []

    def gradient(rows: np.ndarray) -> Any:
        return jax.block_until_ready(_one_gradient(loss, learner.weights, data, rows))

    for batch, rate in zip(batches, rates, strict=True):
        found = side_by_side(gradient, np.split(batch, pieces, axis=-1))
        learner, figure = _one_step(orthogonal, learner, found, rate)
        figures.append(figure)
    return learner, np.array(figures)
