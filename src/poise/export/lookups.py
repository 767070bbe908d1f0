"""Rules for reading and writing arrays at indices that are known only when the controller runs.

All of them become arithmetic on flat indices, clamped so that no access can leave its array.
"""

from typing import Any

import jax
import numpy as np

from poise.export.graph import BOOL, INT, Builder, Node
from poise.export.rules import RULES, Rule, Shape, Unsupported, along

_MOST_WRITES = 64


def _strides(shape: Shape) -> list[int]:
    return [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]


def _clamped(b: Builder, index: Node, highest: int) -> Node:
    if index.op == "constant":
        return b.lift(index.detail.clip(0, highest))
    return b("min", b("max", index, 0), highest)


def _take(b: Builder, x: Node, flat: Node) -> Node:
    source = b.reshape(b.cast(x, INT if x.type == BOOL else x.type), (x.size,))
    return b.cast(b.node("take", [source, flat], flat.shape, source.type), x.type)


def _dynamic_slice(b: Builder, shape: Shape, x: Node, *starts: Node, slice_sizes: Any) -> Node:
    strides = _strides(x.shape)
    flat = b.lift(np.tensordot(strides, np.indices(shape), 1))
    for start, side, size, stride in zip(starts, x.shape, shape, strides, strict=True):
        flat = b("add", flat, b("mul", _clamped(b, start, side - size), stride))
    return _take(b, x, flat)


def _written(b: Builder, x: Node, update: Node, starts: Any, combine: str | None = None) -> Node:
    """x with a block replaced or combined. A block that starts out of range changes nothing."""
    inside, flat = b.lift(True), b.lift(0)
    for axis, (start, stride) in enumerate(zip(starts, _strides(update.shape), strict=True)):
        along_axis = np.arange(x.shape[axis]).reshape(-1, *[1] * (len(x.shape) - axis - 1))
        offset, last = b("sub", along_axis, start), update.shape[axis] - 1
        inside = b("and", inside, b("eq", offset, _clamped(b, offset, last)))
        if last:
            inside = b("and", inside, b("eq", start, _clamped(b, start, x.shape[axis] - last - 1)))
            flat = b("add", flat, b("mul", _clamped(b, offset, last), stride))
    new = b.reshape(update, ()) if update.size == 1 else _take(b, update, flat)
    return b("where", inside, b(combine, x, new) if combine else new, x)


def _dynamic_update(b: Builder, shape: Shape, x: Node, update: Node, *starts: Node) -> Node:
    room = np.subtract(x.shape, update.shape)
    return _written(b, x, update, [_clamped(b, *pair) for pair in zip(starts, room, strict=True)])


def _gather(b: Builder, shape: Shape, x: Node, indices: Node, **given: Any) -> Node:
    numbers, sizes, strides = given["dimension_numbers"], given["slice_sizes"], _strides(x.shape)
    batch_axes = [axis for axis in range(len(shape)) if axis not in numbers.offset_dims]
    dropped = (*numbers.collapsed_slice_dims, *numbers.operand_batching_dims)
    sources = dict(
        zip(numbers.offset_dims, (k for k in range(len(x.shape)) if k not in dropped), strict=True)
    )
    for own, theirs in zip(
        numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True
    ):
        sources[batch_axes[theirs]] = own
    places = np.indices(shape)
    flat = b.lift(
        sum((places[k] * strides[source] for k, source in sources.items()), np.zeros(shape, int))
    )
    valid, spread = b.lift(True), [side if k in batch_axes else 1 for k, side in enumerate(shape)]
    for column, axis in enumerate(numbers.start_index_map):
        start = b.reshape(
            along(b, indices, len(indices.shape) - 1, range(column, column + 1)), spread
        )
        safe = _clamped(b, start, x.shape[axis] - sizes[axis])
        flat, valid = (
            b("add", flat, b("mul", safe, strides[axis])),
            b("and", valid, b("eq", safe, start)),
        )
    found = _take(b, x, b.expand(flat, shape))
    filled = given["mode"] == jax.lax.GatherScatterMode.FILL_OR_DROP
    return b("where", valid, found, given["fill_value"]) if filled else found


def _scatter(combine: str | None) -> Rule:
    def rule(b: Builder, shape: Shape, x: Node, indices: Node, updates: Node, **given: Any) -> Node:
        numbers, count = given["dimension_numbers"], int(np.prod(indices.shape[:-1]))
        if numbers.operand_batching_dims or count > _MOST_WRITES:
            raise Unsupported(f"in a batch, or at more than {_MOST_WRITES} indices")
        window = iter(updates.shape[axis] for axis in numbers.update_window_dims)
        block = [
            1 if axis in numbers.inserted_window_dims else next(window)
            for axis in range(len(shape))
        ]
        first = [
            axis for axis in range(len(updates.shape)) if axis not in numbers.update_window_dims
        ]
        blocks = b.reshape(
            b.transpose(updates, [*first, *numbers.update_window_dims]), (count, *block)
        )
        rows = b.reshape(indices, (count, indices.shape[-1]))
        for row in range(count):
            starts = [b.lift(0)] * len(shape)
            for column, axis in enumerate(numbers.scatter_dims_to_operand_dims):
                starts[axis] = b.reshape(
                    b.slice(rows, [range(row, row + 1), range(column, column + 1)]), ()
                )
                if given["mode"] == jax.lax.GatherScatterMode.CLIP:
                    starts[axis] = _clamped(b, starts[axis], shape[axis] - block[axis])
            x = _written(
                b, x, b.reshape(along(b, blocks, 0, range(row, row + 1)), block), starts, combine
            )
        return x

    return rule


ALL_RULES: dict[str, Rule] = RULES | {
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update,
    "gather": _gather,
    "scatter": _scatter(None),
    **{
        f"scatter{dash}{op}": _scatter(op)
        for op in ("add", "sub", "mul", "min", "max")
        for dash in "-_"
    },
}
