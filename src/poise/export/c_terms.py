"""Scalar expressions, arrays and loops: what the graph becomes on its way to C."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from poise.export.graph import BOOL, COMPARISONS, FLOAT, INT

Index = tuple[tuple[str, int], ...]
"""A sum of loop counters, each with its factor. The counter "" is the number 1."""
Loops = tuple[tuple[str, int], ...]
"""Counters and their counts, the outermost first."""


def fixed(number: int) -> Index:
    return (("", int(number)),) if number else ()


def combined(*parts: tuple[Index, int]) -> Index:
    """The sum of indices, each times a factor."""
    total: dict[str, int] = {}
    for index, factor in parts:
        for counter, own in index:
            total[counter] = total.get(counter, 0) + own * int(factor)
    return tuple(sorted(((c, f) for c, f in total.items() if f), key=lambda x: (not x[0], x[0])))


def known(index: Index) -> int | None:
    """The index's value, unless it depends on a loop."""
    return None if any(counter for counter, _ in index) else sum(factor for _, factor in index)


def flattened(place: tuple[Index, ...], shape: tuple[int, ...]) -> Index:
    return combined(*((index, int(np.prod(shape[axis + 1 :]))) for axis, index in enumerate(place)))


@dataclass(eq=False)
class Array:
    """A flat array in C: a field of a struct, a table of constants, or scratch space."""

    name: str
    type: str
    size: int
    scalar: bool = False
    table: np.ndarray | None = None
    scratch: bool = False


@dataclass(eq=False)
class Term:
    """`op` is an elementwise operation, "number" with its value as `detail`, or "load" with an
    array and an index; a load's operand, if any, is added to that index."""

    op: str
    operands: tuple["Term", ...]
    type: str
    detail: Any
    origin: str
    serial: int
    counters: frozenset[str] = field(default_factory=frozenset)

    def equals(self, number: float) -> bool:
        return self.op == "number" and bool(self.detail == number)


@dataclass(frozen=True)
class Store:
    """For each pass of `loops`: array[index] = value. With `inner` loops, the value is folded over
    those by the operation `fold`, beginning with `first`."""

    array: Array
    index: Index
    value: Term
    origin: str
    loops: Loops = ()
    inner: Loops = ()
    fold: str = ""
    first: Term | None = None


_FOLDED = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}
_FOLDED |= {"lt": np.less, "le": np.less_equal, "eq": np.equal, "not": np.logical_not}


class Terms:
    """Makes each distinct term once, and drops work that constants make needless.

    That is what lets a controller of sparse matrices fit a processor with no floating-point unit.
    """

    def __init__(self) -> None:
        self._made: dict[Any, Term] = {}
        self.origin = ""

    def _term(self, op: str, operands: tuple[Term, ...], kind: str, detail: Any = None) -> Term:
        key = (op, operands, kind, repr(detail) if op == "number" else detail)
        if key not in self._made:
            own = [counter for counter, _ in detail[1] if counter] if op == "load" else []
            counters = frozenset(own).union(*(operand.counters for operand in operands))
            self._made[key] = Term(
                op, operands, kind, detail, self.origin, len(self._made), counters
            )
        return self._made[key]

    def number(self, value: Any, kind: str) -> Term:
        return self._term("number", (), kind, np.array(value).astype(kind)[()])

    def load(self, array: Array, index: Index, offset: Term | None = None) -> Term:
        if offset is not None and offset.op == "number":
            index, offset = combined((index, 1), (fixed(offset.detail), 1)), None
        if array.table is not None and offset is None and known(index) is not None:
            return self.number(array.table[known(index)], array.type)
        return self._term("load", () if offset is None else (offset,), array.type, (array, index))

    def __call__(self, op: str, *operands: Term, kind: str | None = None) -> Term:
        kind = kind or (BOOL if op in COMPARISONS else operands[-1].type)
        if op in (*_FOLDED, "cast") and all(operand.op == "number" for operand in operands):
            with np.errstate(all="ignore"):
                return self.number(_FOLDED.get(op, np.asarray)(*(x.detail for x in operands)), kind)
        if op in ("add", "mul", "max", "min", "and", "or") and operands[0].op == "number":
            operands = operands[::-1]
        return self._shortcut(op, operands) or self._term(op, operands, kind)

    def _shortcut(self, op: str, operands: tuple[Term, ...]) -> Term | None:
        first, last = operands[0], operands[-1]
        if op == "where" and (first.op == "number" or operands[1] is last):
            return last if first.equals(0) else operands[1]
        if op in ("lt", "eq", "le") and first is last and first.type == INT:
            return self.number(op != "lt", BOOL)
        if len(operands) != 2 or last.op != "number":
            return None
        neutral = {"add": 0, "sub": 0, "or": 0, "mul": 1, "div": 1, "and": 1}.get(op)
        if neutral is not None and last.equals(neutral):
            return first
        if op in ("and", "or"):
            return last
        if op == "div" and first.type == FLOAT and 1e-30 < abs(last.detail) < 1e30:
            return self("mul", first, self.number(1 / last.detail, FLOAT))  # as JAX compiles it
        if op in ("max", "min"):  # clipping twice to the same limits
            inner = first.operands[0] if first.op == {"max": "min", "min": "max"}[op] else first
            ordered = inner is first or (
                first.operands[1].op == "number"
                and (first.operands[1].detail >= last.detail) == (op == "max")
            )
            if inner.op == op and inner.operands[1] is last and ordered:
                return first
        return None

    def product(self, first: Term, second: Term) -> Term:
        """A term of a matrix product, in which a zero weight means no connection at all."""
        if first.equals(0) or second.equals(0):
            return self.number(0, first.type)
        return self("mul", first, second)
