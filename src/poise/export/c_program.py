"""From the graph's arrays to C's scalars and loops.

A small array becomes one expression for each entry. A large one is worked out in a loop where it is
needed, and is stored only if that saves work.
"""

import functools
import math
from collections import Counter
from collections.abc import Mapping

import numpy as np

from poise.export.c_terms import (
    Array,
    Index,
    Loops,
    Store,
    Term,
    Terms,
    combined,
    fixed,
    flattened,
    known,
)
from poise.export.graph import ELEMENTWISE, Graph, Node

Place = tuple[Index, ...]
_SMALL = 16
"""Entries up to which an array is unrolled."""
_SMALL_WORK = 100
"""Multiplications or additions up to which a product or a sum is unrolled."""
_FOLDS = {
    "sum": "add",
    "product": "mul",
    "highest": "max",
    "lowest": "min",
    "matmul": "add",
    "conv": "add",
}


def _looped(shape: tuple[int, ...], letter: str) -> tuple[Loops, Place]:
    names = [f"{letter}{axis}" if side > 1 else "" for axis, side in enumerate(shape)]
    if sum(map(bool, names)) == 1:
        names = [name[:1] for name in names]
    loops = tuple((name, side) for name, side in zip(names, shape, strict=True) if name)
    return loops, tuple(((name, 1),) if name else () for name in names)


class Program:
    """The stores, in order, that take one step. `fields` are the structs' fields for the inputs."""

    def __init__(self, graph: Graph, fields: Mapping[Node, Array]) -> None:
        self.terms, self.stores = Terms(), list[Store]()
        self._arrays, self._entries = dict(fields), dict[Node, list[Term]]()
        uses = Counter(operand for node in graph.nodes for operand in set(node.operands))
        depth: dict[Node, int] = {}
        for node in graph.nodes:
            if node.op == "constant":
                table = np.ravel(node.detail)
                self._arrays[node] = Array("", node.type, node.size, table=table)
            if node in self._arrays:
                continue
            self.terms.origin = node.origin
            depth[node] = 1 + max(depth.get(operand, 0) for operand in node.operands)
            shared = uses[node] > 1 and node.op in ELEMENTWISE and node.size > 4 * _SMALL
            if node.size <= _SMALL and self._unrolls(node):
                places = (tuple(map(fixed, place)) for place in np.ndindex(node.shape))
                self._entries[node] = [self._formula(node, place) for place in places]
            elif node.op in (*_FOLDS, "concat") or shared or depth[node] > 12:
                self.stored(node)
            else:
                continue
            depth[node] = 0

    def _unrolls(self, node: Node) -> bool:
        each = math.prod(self._folded_over(node))
        work = node.size * each
        if node.op == "matmul" and node.operands[1].op == "constant":
            work = int(np.count_nonzero(node.operands[1].detail)) * node.shape[-2]
        return each <= _SMALL and work <= _SMALL_WORK

    def _folded_over(self, node: Node) -> tuple[int, ...]:
        if node.op not in _FOLDS:
            return ()
        return node.operands[1].shape[:3] if node.op == "conv" else node.operands[0].shape[-1:]

    def at(self, node: Node, place: Place) -> Term:
        flat = flattened(place, node.shape)
        if node in self._entries and (number := known(flat)) is not None:
            return self._entries[node][number]
        if node in self._arrays or node in self._entries:
            return self.terms.load(self.stored(node), flat)
        return self._formula(node, place)

    def _formula(self, node: Node, place: Place) -> Term:
        x, terms = node.operands[0], self.terms
        match node.op:
            case "expand":
                return self.at(
                    x, tuple(i if side > 1 else () for i, side in zip(place, x.shape, strict=True))
                )
            case "transpose":
                return self.at(x, tuple(place[k] for k in np.argsort(node.detail)))
            case "slice":
                moved = (
                    combined((i, r.step), (fixed(r.start), 1))
                    for i, r in zip(place, node.detail, strict=True)
                )
                return self.at(x, tuple(moved))
            case "reshape":
                return self._reshaped(x, node.shape, place)
            case "concat":
                offset = known(place[node.detail]) or 0
                for x in node.operands:
                    if offset < x.shape[node.detail]:
                        break
                    offset -= x.shape[node.detail]
                return self.at(x, (*place[: node.detail], fixed(offset), *place[node.detail + 1 :]))
            case "take":
                offset_term = self.at(node.operands[1], place)
                if offset_term.op == "number":
                    return self.at(x, (fixed(offset_term.detail),))
                return terms.load(self.stored(x), (), offset_term)
            case fold if fold in _FOLDS:
                inner = np.ndindex(self._folded_over(node))
                parts = (self._part(node, place, tuple(map(fixed, k))) for k in inner)
                return functools.reduce(functools.partial(terms, _FOLDS[fold]), parts)
        operands = (self.at(operand, place if operand.shape else ()) for operand in node.operands)
        return terms(node.op, *operands, kind=node.type)

    def _reshaped(self, x: Node, shape: tuple[int, ...], place: Place) -> Term:
        flat = flattened(place, shape)
        if (number := known(flat)) is not None:
            return self.at(x, tuple(fixed(int(k)) for k in np.unravel_index(number, x.shape)))
        if [side for side in shape if side > 1] != [side for side in x.shape if side > 1]:
            return self.terms.load(self.stored(x), flat)
        long = (index for index, side in zip(place, shape, strict=True) if side > 1)
        return self.at(x, tuple(next(long) if side > 1 else () for side in x.shape))

    def _part(self, node: Node, place: Place, inner: Place) -> Term:
        """One of the terms that an entry of a sum, product or convolution is folded from."""
        x, y = node.operands[0], node.operands[-1]
        if node.op == "matmul":
            left, right = (*place[:-1], *inner), (*place[:-2], *inner, place[-1])
        elif node.op == "conv":
            steps = zip(place[1:3], inner, *node.detail, strict=False)
            moved = (combined((at, stride), (tap, dilation)) for at, tap, stride, dilation in steps)
            left, right = (place[0], *moved, inner[2]), (*inner, place[3])
        else:
            return self.at(x, (*place, *inner))
        return self.terms.product(self.at(x, left), self.at(y, right))

    def stored(self, node: Node) -> Array:
        """The array that holds a node, which is filled here if it has not been yet."""
        if node.op == "reshape" and node not in self._entries:
            return self.stored(node.operands[0])
        if node not in self._arrays:
            array = Array("", node.type, node.size, scratch=True)
            if node.op in _FOLDS and node not in self._entries:
                self._fold(array, node)
            elif node.op == "concat" and node not in self._entries:
                start = 0
                for part in node.operands:
                    self._fill(
                        array, part, node.shape, start * math.prod(node.shape[node.detail + 1 :])
                    )
                    start += part.shape[node.detail]
            else:
                self._fill(array, node, node.shape, 0)
            self._arrays[node] = array
        return self._arrays[node]

    def _fold(self, array: Array, node: Node) -> None:
        if len(node.operands) == 2:  # each entry of these is read many times
            for operand in node.operands:
                self._arrays[operand] = self.stored(operand)
        (loops, place), (inner, taps) = (
            _looped(node.shape, "i"),
            _looped(self._folded_over(node), "k"),
        )
        fold, value = _FOLDS[node.op], self._part(node, place, taps)
        if fold in ("add", "mul"):
            first = self.terms.number(fold == "mul", node.type)
        else:
            first = self._part(node, place, ((),))
        self.stores.append(
            Store(
                array, flattened(place, node.shape), value, node.origin, loops, inner, fold, first
            )
        )

    def _fill(self, array: Array, node: Node, shape: tuple[int, ...], offset: int) -> None:
        """Store a node as a block of an array of `shape`, from the flat `offset` on."""
        passes = [_looped(node.shape, "i")]
        if node in self._entries:
            passes = [((), tuple(map(fixed, place))) for place in np.ndindex(node.shape)]
        for loops, place in passes:
            index, value = (
                combined((flattened(place, shape), 1), (fixed(offset), 1)),
                self.at(node, place),
            )
            self.stores.append(Store(array, index, value, node.origin, loops))

    def commit(self, results: Mapping[Array, Node]) -> int:
        """Add the stores of the results, and return where they begin.

        All are worked out before any is stored, since they overwrite the memory that others read.
        """
        final = []
        for array, node in results.items():
            if node in self._entries or (node.size <= _SMALL and node in self._arrays):
                places = enumerate(np.ndindex(node.shape))
                final += [
                    Store(array, fixed(k), self.at(node, tuple(map(fixed, at))), "")
                    for k, at in places
                ]
                continue
            source, (loops, (index,)) = self.stored(node), _looped((node.size,), "i")
            if source is array:
                continue
            if source in results:
                copy = Array("", node.type, node.size, scratch=True)
                self.stores.append(
                    Store(copy, index, self.terms.load(source, index), node.origin, loops)
                )
                source = copy
            final.append(Store(array, index, self.terms.load(source, index), "", loops))
        self.stores += final
        return len(self.stores) - len(final)
