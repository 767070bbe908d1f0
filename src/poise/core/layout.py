"""Named arrays as one flat vector, and back."""

import math
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp

Layout = tuple[tuple[str, tuple[int, ...]], ...]
"""Names and shapes, in order."""


def layout_of(values: Mapping[str, Any]) -> Layout:
    return tuple((name, tuple(getattr(value, "shape", ()))) for name, value in values.items())


def size_of(layout: Layout) -> int:
    return sum(math.prod(shape) for _, shape in layout)


def names_of(layout: Layout) -> list[str]:
    """For each entry of the vector, the name that it belongs to."""
    return [name for name, shape in layout for _ in range(math.prod(shape))]


def joined(parts: Any) -> Any:
    """Any number of arrays as one vector of floats."""
    flat = [jnp.ravel(jnp.asarray(part, jnp.result_type(float))) for part in parts]
    return jnp.concatenate(flat) if flat else jnp.zeros(0)


def pack(values: Mapping[str, Any], layout: Layout) -> Any:
    return joined(jnp.broadcast_to(values[name], shape) for name, shape in layout)


def unpack(vector: Any, layout: Layout) -> dict[str, Any]:
    """The vector's parts by name. It may have batch axes first."""
    values, start = {}, 0
    for name, shape in layout:
        values[name] = vector[..., start : start + math.prod(shape)].reshape(
            vector.shape[:-1] + shape
        )
        start += math.prod(shape)
    return values
