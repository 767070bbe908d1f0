"""Shuffling experience into minibatches, and replaying those through a network."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from poise.core.compiling import on_cpu
from poise.learn.experience import Inputs
from poise.learn.networks import Network
from poise.learn.policy import Normaliser, stacked

_PIECE = 32 * 64 * 64 * 12
"""Pixels."""


def _group(environments: int) -> int:
    """How many neighbouring environments are shuffled as one.

    Environments are independent, so this costs the shuffle nothing, and copying runs of
    numbers is several times faster than picking single ones.
    """
    return math.gcd(environments, 16) if environments >= 64 else 1


def rows_of(array: Any, rows: Any) -> Any:
    """Entries of a (steps, environments, ...) array, by flat indices of groups."""
    group = _group(array.shape[1])
    groups = array.reshape(len(array) * array.shape[1] // group, group * math.prod(array.shape[2:]))
    picked = groups.at[rows].get(mode="promise_in_bounds")
    return picked.reshape(*rows.shape[:-1], rows.shape[-1] * group, *array.shape[2:])


def pieces_of(network: Network, inputs: Inputs, batches: np.ndarray) -> int | None:
    """Into how many pieces to cut each minibatch of a convolutional network, so that one piece
    stays in a processor's cache. None for any other network, and on a GPU."""
    if not network.convolutions or not on_cpu():
        return None
    _, length, groups = batches.shape
    stack = math.prod(inputs.images.shape[2:]) * (len(inputs.images) - len(inputs.age) + 1)
    size = stack * length * groups * _group(inputs.age.shape[1])
    wanted = max(size // _PIECE, 2)
    return max(count for count in range(1, wanted + 1) if groups % count == 0)


def batch_last(vectors: Any) -> Any:
    """The transpose, as a step of its own: fused into its neighbours it makes them far slower."""
    return jax.lax.optimization_barrier(jax.lax.optimization_barrier(vectors).T)


def replay(network: Network, normaliser: Normaliser, inputs: Inputs, rows: Any) -> Any:
    """The network's outputs (length, sequences, outputs) for one of the `minibatches`."""
    steps, width = inputs.vector.shape[:2]
    every, image = rows.reshape(-1), None
    age = rows_of(inputs.age, every)
    if inputs.images is not None:
        frames: list[Any] = []
        for back in range(count := len(inputs.images) - steps + 1):
            frame = rows_of(inputs.images, every + (count - 1 - back) * (width // _group(width)))
            # At the start of an episode, its first frame stands in for earlier ones.
            early = age[:, None, None, None] < back
            frames.append(jnp.where(early, frames[-1], frame) if back else frame)
        image = stacked(frames)
    vector = batch_last(normaliser(rows_of(inputs.vector, every)))
    values = network.body(vector, image)
    if inputs.memory is None:
        return network.head(None, values, vector)[1].T[None]

    def one(memory: Any, step: tuple[Any, ...]) -> tuple[Any, Any]:
        memory, output = network.head(jnp.where(step[0] == 0, 0.0, memory), *step[1:])
        return memory, output.T

    in_order = (
        jnp.moveaxis(array.reshape(*array.shape[:-1], len(rows), age.size // len(rows)), -2, 0)
        for array in (age, values, vector)
    )
    return jax.lax.scan(one, rows_of(inputs.memory, rows[0]).T, tuple(in_order))[1]


def minibatches(
    generator: np.random.Generator,
    shape: tuple[int, int],
    length: int,
    size: int,
    epochs: int,
    filled: int | None = None,
) -> np.ndarray:
    """Shuffled indices (minibatches, length, groups) into experience of `shape`, for `rows_of`.

    Only the first `filled` environments are drawn from, as often as if all were.
    """
    steps, group = shape[0], _group(shape[1])
    width = shape[1] // group
    columns = np.arange(width) % max((filled or shape[1]) // group, 1)
    starts = (np.arange(0, steps - length + 1, length)[:, None] * width + columns).ravel()
    each = min(max(size // (length * group), 1), len(starts))
    whole = len(starts) // each * each
    order = np.concatenate([generator.permutation(starts)[:whole] for _ in range(epochs)])
    return (order.reshape(-1, 1, each) + np.arange(length)[:, None] * width).astype(np.int32)
