"""Gradient descent over minibatches, for actor, critic and clone alike."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

_ADAM = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam(eps=1e-6))


class Learner(NamedTuple):
    weights: Any
    optimiser: Any


def new_learner(weights: Any) -> Learner:
    flat = jax.ShapeDtypeStruct(
        (sum(np.size(leaf) for leaf in jax.tree.leaves(weights)),), np.float32
    )
    shapes = jax.eval_shape(_ADAM.init, flat)
    return Learner(weights, jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes))


def descend(
    loss: Callable[[Any, Any], tuple[Any, Any]], learner: Learner, batches: Any, rates: Any
) -> tuple[Learner, Any]:
    """One Adam step for each minibatch. `loss` gives a value and a figure, returned for each.

    The weights are one flat vector here, so that a step is a few operations and not a few a layer.
    A gradient that is not finite is dropped.
    """
    flat, unflatten = ravel_pytree(learner.weights)

    def step(carried: tuple[Any, Any], given: tuple[Any, Any]) -> tuple[tuple[Any, Any], Any]:
        (flat, optimiser), (rows, rate) = carried, given
        gradient, figure = jax.grad(loss, has_aux=True)(unflatten(flat), rows)
        gradient = ravel_pytree(gradient)[0]
        gradient = jnp.where(jnp.abs(gradient) < 1e15, gradient, 0.0)
        change, optimiser = _ADAM.update(gradient, optimiser)
        return (flat - rate * change, optimiser), figure

    rates = jnp.broadcast_to(rates, len(batches))
    (flat, optimiser), figures = jax.lax.scan(step, (flat, learner.optimiser), (batches, rates))
    return Learner(unflatten(flat), optimiser), figures
