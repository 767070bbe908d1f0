"""How each of JAX's primitives is written in the graph's operations.

A rule takes the builder, the result's shape, the operands, and the primitive's parameters.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from poise.export.graph import BINARY, BOOL, FLOAT, INT, UNARY, Builder, Node, type_of

Shape = tuple[int, ...]
Rule = Callable[..., Any]


class Unsupported(Exception):
    """This use of a primitive has no counterpart in the graph. The text says which use."""


def _formula(function: Callable[..., Node]) -> Rule:
    return lambda b, shape, *operands, **_: function(b, *operands)


def _same(op: str) -> Rule:
    def rule(b: Builder, shape: Shape, *operands: Node, **_: Any) -> Node:
        if op in ("and", "or", "not") and operands[0].type != BOOL:
            raise Unsupported("on the bits of whole numbers")
        return b(op, *operands)

    return rule


def _sign(b: Builder, x: Node) -> Node:
    return b("where", b("lt", 0, x), 1, b("where", b("lt", x, 0), -1, x))


def _round(b: Builder, shape: Shape, x: Node, *, rounding_method: Any) -> Node:
    size = b("abs", x)
    whole = b("floor", size)
    part = b("sub", size, whole)
    up = b("le", 0.5, part)
    if rounding_method == jax.lax.RoundingMethod.TO_NEAREST_EVEN:
        up = b("and", up, b("or", b("lt", 0.5, part), b("eq", b("rem", whole, 2), 1)))
    rounded = b("add", whole, b.cast(up, FLOAT))
    return b("where", b("lt", x, 0), b("neg", rounded), rounded)


def _atan2(b: Builder, y: Node, x: Node) -> Node:
    below = b("lt", y, 0)
    plain = b("atan", b("div", y, b("where", b("eq", x, 0), 1, x)))
    behind = b("add", plain, b("where", below, -math.pi, math.pi))
    upright = b("mul", _sign(b, y), math.pi / 2)
    return b("where", b("eq", x, 0), upright, b("where", b("lt", x, 0), behind, plain))


def _integer_pow(b: Builder, shape: Shape, x: Node, *, y: int) -> Node:
    power = functools.reduce(
        functools.partial(b, "mul"), [x] * abs(y) or [b.lift(np.ones(shape), x.type)]
    )
    return b("div", 1, power) if y < 0 else power


def _near_zero(b: Builder, x: Node, series: float, otherwise: Node) -> Node:
    """x + series x^2 for small x, where adding or taking away 1 would lose the digits."""
    return b(
        "where",
        b("lt", b("abs", x), 2e-3),
        b("mul", x, b("add", 1, b("mul", x, series))),
        otherwise,
    )


def _convert(b: Builder, shape: Shape, x: Node, *, new_dtype: Any, **_: Any) -> Node:
    kind = np.dtype(new_dtype)
    if type_of(kind) == FLOAT and kind.itemsize < 4:
        raise Unsupported(f"to {kind}")
    if type_of(kind) == INT and x.type == FLOAT:  # C leaves a conversion out of range undefined
        low, high = max(np.iinfo(kind).min, -(2**31)), min(np.iinfo(kind).max, 2**31 - 128)
        x = b("where", b("eq", x, x), b("min", b("max", x, low), high), 0)
    elif type_of(kind) == INT and kind.itemsize < 4 and x.type == INT:
        raise Unsupported(f"from a whole number to {kind}")
    return b.cast(x, type_of(kind))


def _select(b: Builder, shape: Shape, which: Node, *cases: Node) -> Node:
    if which.type == BOOL:
        return b("where", which, cases[1], cases[0])
    chosen = cases[0]
    for index, case in enumerate(cases[1:], 1):
        chosen = b("where", b("le", index, which), case, chosen)
    return b.expand(chosen, shape)


def _broadcast(b: Builder, result: Shape, x: Node, *, broadcast_dimensions: Any, **_: Any) -> Node:
    sides = dict(zip(broadcast_dimensions, x.shape, strict=True))
    return b.expand(b.reshape(x, [sides.get(axis, 1) for axis in range(len(result))]), result)


def _reshape(b: Builder, shape: Shape, x: Node, *, dimensions: Any = None, **_: Any) -> Node:
    return b.reshape(x if dimensions is None else b.transpose(x, dimensions), shape)


def _slice(
    b: Builder, shape: Shape, x: Node, *, start_indices: Any, limit_indices: Any, strides: Any
) -> Node:
    return b.slice(x, list(map(range, start_indices, limit_indices, strides or [1] * len(shape))))


def along(b: Builder, x: Node, axis: int, picked: range) -> Node:
    return b.slice(x, [picked if k == axis else range(side) for k, side in enumerate(x.shape)])


def _split(b: Builder, shape: Shape, x: Node, *, sizes: Any, axis: int) -> list[Node]:
    ends = np.cumsum([0, *sizes]).tolist()
    return [along(b, x, axis, range(start, end)) for start, end in itertools.pairwise(ends)]


def _unstack(b: Builder, shape: Shape, x: Node, *, axis: int) -> list[Node]:
    return [b.reshape(along(b, x, axis, range(k, k + 1)), shape) for k in range(x.shape[axis])]


def _stack(b: Builder, shape: Shape, *parts: Node, axis: int) -> Node:
    return b.concat([b.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:])) for x in parts], axis)


def _tile(b: Builder, shape: Shape, x: Node, *, reps: Any) -> Node:
    spaced = b.reshape(x, [n for side in x.shape for n in (1, side)])
    return b.reshape(
        b.expand(spaced, [n for pair in zip(reps, x.shape, strict=True) for n in pair]), shape
    )


def _reverse(b: Builder, shape: Shape, x: Node, *, dimensions: Any) -> Node:
    return b.slice(
        x, [range(n - 1, -1, -1) if k in dimensions else range(n) for k, n in enumerate(shape)]
    )


def _pad(b: Builder, shape: Shape, x: Node, value: Any, *, padding_config: Any) -> Node:
    for axis, (before, after, between) in enumerate(padding_config):
        if between:
            raise Unsupported("between entries")
        x = along(b, x, axis, range(max(-before, 0), x.shape[axis] + min(after, 0)))
        first, last = (
            b.expand(value, (*x.shape[:axis], max(n, 0), *x.shape[axis + 1 :]))
            for n in (before, after)
        )
        x = b.concat([first, x, last], axis)
    return x


def _as_matrix(b: Builder, x: Node, *groups: Any) -> Node:
    """x with one axis for each group of its axes."""
    moved = b.transpose(x, [axis for group in groups for axis in group])
    return b.reshape(moved, [math.prod(x.shape[axis] for axis in group) for group in groups])


def _others(x: Node, *taken: Any) -> list[int]:
    return [axis for axis in range(len(x.shape)) if all(axis not in group for group in taken)]


def _reduce(op: str) -> Rule:
    def rule(b: Builder, shape: Shape, x: Node, *, axes: Any, **_: Any) -> Node:
        rows = _as_matrix(b, b.cast(x, INT if x.type == BOOL else x.type), _others(x, axes), axes)
        return b.cast(b.reshape(b.node(op, [rows], rows.shape[:1], rows.type), shape), x.type)

    return rule


def _position_of(op: str) -> Rule:
    def rule(b: Builder, shape: Shape, x: Node, *, axes: Any, **_: Any) -> Node:
        rows = _as_matrix(b, x, _others(x, axes), axes)
        best = b.reshape(_reduce(op)(b, rows.shape[:1], rows, axes=(1,)), (rows.shape[0], 1))
        places = b("where", b("eq", rows, best), np.arange(rows.shape[1]), rows.shape[1] - 1)
        return _reduce("lowest")(b, shape, places, axes=(1,))

    return rule


def _dot(b: Builder, shape: Shape, x: Node, y: Node, *, dimension_numbers: Any, **_: Any) -> Node:
    (x_summed, y_summed), (x_batch, y_batch) = dimension_numbers
    if not x.size or not y.size:
        return b.lift(np.zeros(shape), x.type)
    if BOOL in (x.type, y.type):
        raise Unsupported("of truth values")
    if x.type != y.type:
        x, y = b.cast(x, FLOAT), b.cast(y, FLOAT)
    batches = ([x_batch], [y_batch]) if x_batch else ([], [])
    left = _as_matrix(b, x, *batches[0], _others(x, x_summed, x_batch), x_summed)
    right = _as_matrix(b, y, *batches[1], y_summed, _others(y, y_summed, y_batch))
    if left.op == "constant" and not x_batch:  # quantisers expect weights on the right
        left, right = b.transpose(right, (1, 0)), b.transpose(left, (1, 0))
        product = b.transpose(
            b.node("matmul", [left, right], (left.shape[0], right.shape[1]), x.type), (1, 0)
        )
    else:
        product = b.node("matmul", [left, right], (*left.shape[:-1], right.shape[-1]), x.type)
    return b.reshape(product, shape)


def _cumsum(b: Builder, shape: Shape, x: Node, *, axis: int, reverse: bool) -> Node:
    parts = _split(b, shape, x, sizes=[1] * shape[axis], axis=axis)[:: -1 if reverse else 1]
    for index in range(1, len(parts)):
        parts[index] = b("add", parts[index - 1], parts[index])
    return b.concat(parts[:: -1 if reverse else 1], axis)


def _convolve(b: Builder, shape: Shape, x: Node, filters: Node, **given: Any) -> Node:
    (batch, channel, *space), (out, into, *taps), result = given["dimension_numbers"]
    groups = given["feature_group_count"] * given["batch_group_count"]
    if len(space) > 2 or groups > 1 or max(given["lhs_dilation"]) > 1 or x.type != FLOAT:
        raise Unsupported("with groups, transposed, of whole numbers, or in over two dimensions")
    flat = (1,) * (2 - len(space))
    x = _as_matrix(b, x, [batch], *[[]] * len(flat), *([axis] for axis in space), [channel])
    filters = _as_matrix(b, filters, *[[]] * len(flat), *([axis] for axis in taps), [into], [out])
    margins = [(0, 0)] * (1 + len(flat)) + [*given["padding"], (0, 0)]
    x = _pad(b, (), x, 0.0, padding_config=[(*pair, 0) for pair in margins])
    order = [result[0], *result[2:], result[1]]
    sides = [shape[axis] for axis in order]
    detail = flat + tuple(given["window_strides"]), flat + tuple(given["rhs_dilation"])
    maps = b.node("conv", [x, filters], (sides[0], *flat, *sides[1:]), FLOAT, detail)
    return b.transpose(b.reshape(maps, sides), np.argsort(order))


def _divide(op: str) -> Rule:
    def rule(b: Builder, shape: Shape, x: Node, y: Node, **_: Any) -> Node:
        if x.type == FLOAT or (y.op == "constant" and y.detail.all()):
            return b(op, x, y)
        # Dividing a whole number by zero stops a processor, whereas JAX gives it a value.
        zero = b("eq", y, 0)
        return b("where", zero, -1 if op == "div" else x, b(op, x, b("where", zero, 1, y)))

    return rule


RULES: dict[str, Rule] = {
    # JAX has the same names for most of these; entries below replace those that need more.
    **{op: _same(op) for op in (*UNARY, *BINARY)},
    **dict.fromkeys(("copy", "copy_p", "stop_gradient"), _formula(lambda b, x: x)),
    "optimization_barrier": lambda b, shape, *operands: list(operands),
    "add_any": _same("add"),
    "logistic": _same("sigmoid"),
    "lt_to": _same("lt"),
    "le_to": _same("le"),
    "div": _divide("div"),
    "rem": _divide("rem"),
    "gt": _formula(lambda b, x, y: b("lt", y, x)),
    "ge": _formula(lambda b, x, y: b("le", y, x)),
    "ne": _formula(lambda b, x, y: b("not", b("eq", x, y))),
    "xor": lambda b, shape, x, y: b("not", b("eq", _same("not")(b, shape, x), b("not", y))),
    "pow": _formula(lambda b, x, y: b("pow", x, b.cast(y, FLOAT))),
    "square": _formula(lambda b, x: b("mul", x, x)),
    "rsqrt": _formula(lambda b, x: b("div", 1, b("sqrt", x))),
    "cbrt": _formula(lambda b, x: b("mul", _sign(b, x), b("pow", b("abs", x), 1 / 3))),
    "exp2": _formula(lambda b, x: b("pow", 2, x)),
    "expm1": _formula(lambda b, x: _near_zero(b, x, 0.5, b("sub", b("exp", x), 1))),
    "log1p": _formula(lambda b, x: _near_zero(b, x, -0.5, b("log", b("add", x, 1)))),
    "sinh": _formula(lambda b, x: b("mul", b("sub", b("exp", x), b("exp", b("neg", x))), 0.5)),
    "cosh": _formula(lambda b, x: b("mul", b("add", b("exp", x), b("exp", b("neg", x))), 0.5)),
    "erfc": _formula(lambda b, x: b("sub", 1, b("erf", x))),
    "is_finite": _formula(lambda b, x: b("le", b("abs", x), np.finfo(np.float32).max)),
    "clamp": _formula(lambda b, low, x, high: b("min", b("max", x, low), high)),
    "sign": _formula(_sign),
    "atan2": _formula(_atan2),
    "round": _round,
    "integer_pow": _integer_pow,
    "convert_element_type": _convert,
    "select_n": _select,
    "broadcast_in_dim": _broadcast,
    "reshape": _reshape,
    "squeeze": lambda b, shape, x, **_: b.reshape(x, shape),
    "transpose": lambda b, shape, x, *, permutation: b.transpose(x, permutation),
    "concatenate": lambda b, shape, *parts, dimension: b.concat(parts, dimension),
    "slice": _slice,
    "split": _split,
    "stack": _stack,
    "unstack": _unstack,
    "tile": _tile,
    "rev": _reverse,
    "pad": _pad,
    "reduce_sum": _reduce("sum"),
    "reduce_prod": _reduce("product"),
    **dict.fromkeys(("reduce_max", "reduce_or"), _reduce("highest")),
    **dict.fromkeys(("reduce_min", "reduce_and"), _reduce("lowest")),
    "argmax": _position_of("highest"),
    "argmin": _position_of("lowest"),
    "cumsum": _cumsum,
    "dot_general": _dot,
    "conv_general_dilated": _convolve,
}
