"""The program as lines of C99."""

import math
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from poise.export.c_terms import Array, Index, Loops, Store, Term
from poise.export.graph import BOOL, FLOAT, INT

C_TYPES = {FLOAT: "float", INT: "int32_t", BOOL: "bool"}
BYTES = {FLOAT: 4, INT: 4, BOOL: 1}
_INFIX = {
    "mul": "*",
    "div": "/",
    "rem": "%",
    "add": "+",
    "sub": "-",
    "lt": "<",
    "le": "<=",
    "eq": "==",
}
_INFIX |= {"and": "&&", "or": "||"}
_LONGEST = 160
_HELPERS = {
    "maximum": "float maximum(float a, float b) { return a < b || b != b ? b : a; }",
    "minimum": "float minimum(float a, float b) { return a > b || b != b ? b : a; }",
    "at_least": "float at_least(float a, float limit) { return a < limit ? limit : a; }",
    "at_most": "float at_most(float a, float limit) { return a > limit ? limit : a; }",
    "sigmoid": "float sigmoid(float x) { return 1.0f / (1.0f + expf(-x)); }",
    "maximum_int": "int32_t maximum_int(int32_t a, int32_t b) { return a < b ? b : a; }",
    "minimum_int": "int32_t minimum_int(int32_t a, int32_t b) { return a > b ? b : a; }",
    # Whole numbers wrap around in JAX, as in C only unsigned ones may.
    **{
        f"{op}_int": f"int32_t {op}_int(int32_t a, int32_t b) {{\n"
        f"    return (int32_t)((uint32_t)a {sign} (uint32_t)b);\n}}"
        for op, sign in (("add", "+"), ("sub", "-"), ("mul", "*"))
    },
}


def comment(text: str) -> str:
    """Any text, made fit to stand inside a C comment."""
    plain = re.sub(r"[^ -~]|\\", "_", text)
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", plain)


def literal(value: Any, kind: str) -> str:
    if kind == BOOL:
        return "true" if value else "false"
    if kind == INT:
        return "INT32_MIN" if value == -(2**31) else str(int(value))
    number = np.float32(value)
    if not np.isfinite(number):
        return "NAN" if np.isnan(number) else "-INFINITY" if number < 0 else "INFINITY"
    return f"{number!s}f" if abs(number) > 1.2e-38 else "0.0f"


def table(name: str, values: Any, kind: str) -> str:
    """A table of constants, which stays in flash."""
    entries = ", ".join(literal(value, kind) for value in np.ravel(values))
    body = textwrap.fill(
        entries, 100, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False
    )
    return f"static const {C_TYPES[kind]} {name}[{np.size(values)}] ROM = {{\n{body}\n}};\n"


def _index(index: Index) -> str:
    parts = [c if f == 1 and c else f"{f} * {c}" if c else str(f) for c, f in index]
    return " + ".join(parts).replace("+ -", "- ") or "0"


def _beneath(roots: Iterable[Term], stop: Any = ()) -> list[Term]:
    """The roots and all their operands short of `stop`, each after its own operands."""
    found, waiting = set(), list(roots)
    while waiting:
        if (term := waiting.pop()) not in found and term not in stop:
            found.add(term)
            waiting += term.operands
    return sorted(found, key=lambda term: term.serial)


def _roots(store: Store) -> list[Term]:
    return [store.value, store.first] if store.inner and store.first else [store.value]


def _needed(stores: Sequence[Store], final: int) -> list[Store]:
    """The stores that the final ones depend on."""
    read, seen, kept = set[Array](), set[Term](), []
    for number, store in reversed(list(enumerate(stores))):
        if number >= final or store.array in read:
            kept.append(store)
            seen.update(terms := _beneath(_roots(store), seen))
            read.update(term.detail[0] for term in terms if term.op == "load")
    return kept[::-1]


class Listing:
    """The body of the step function, and what it needs declared."""

    def __init__(self, stores: Sequence[Store], final: int) -> None:
        count = len(stores) - final
        stores = _needed(stores, final)
        every = _beneath(root for store in stores for root in _roots(store))
        self._uses = Counter(operand for term in every for operand in term.operands)
        self._uses.update(root for store in stores for root in _roots(store))
        self._texts: dict[Term, str] = {}
        self._spans: dict[Array, list[int]] = {}
        self._lines: list[str] = []
        self._origin, self._now = "", 0
        self.variables = self.operations = self.instructions = 0
        """Named values; arithmetic done in a step; and arithmetic written out."""
        for store in stores[: len(stores) - count]:
            self._store(store)
        for store in stores[len(stores) - count :]:
            if not store.loops:
                self._settle([store.value], named={store.value})
        self._origin = ""
        self._lines += ["", "    /* Keep the results. */"]
        for store in stores[len(stores) - count :]:
            self._store(store)
        self.scratch = dict.fromkeys(C_TYPES, 0)
        """Entries of scratch space needed, by type."""
        self.body = "\n".join([*self._allocate(), *self._lines]).strip("\n")
        self.tables = [array for array in self._spans if array.table is not None]
        self.helpers = [
            f"static {code}"
            for name, code in _HELPERS.items()
            if re.search(rf"\b{name}\(", self.body)
        ]

    def _allocate(self) -> Iterator[str]:
        """Place scratch arrays, first fit, so that those not in use together share space."""
        placed: list[tuple[Array, int]] = []
        for array, (first, _) in self._spans.items():
            if array.scratch:
                busy = [
                    (at, x)
                    for x, at in placed
                    if x.type == array.type and self._spans[x][1] >= first
                ]
                offset = 0
                for at, other in sorted(busy, key=lambda pair: pair[0]):
                    if offset + array.size > at:
                        offset = max(offset, at + other.size)
                placed.append((array, offset))
                self.scratch[array.type] = max(self.scratch[array.type], offset + array.size)
                space = f"self->scratch_{C_TYPES[array.type].removesuffix('_t')}"
                yield f"    {C_TYPES[array.type]} *const {array.name} = {space} + {offset};"

    def _element(self, array: Array, index: str) -> str:
        if not array.name:
            kind = "work" if array.scratch else "table"
            array.name = f"{kind}{sum(other.name.startswith(kind) for other in self._spans)}"
        self._spans.setdefault(array, [self._now, self._now])[1] = self._now
        text = array.name if array.scalar else f"{array.name}[{index}]"
        return (
            text
            if array.table is None
            else f"READ_{C_TYPES[array.type].removesuffix('_t').upper()}({text})"
        )

    def _written(self, op: str, kind: str, texts: Sequence[str], limit: bool = False) -> str:
        if kind == INT and op in ("neg", "abs"):
            return (
                f"sub_int(0, {texts[0]})"
                if op == "neg"
                else f"maximum_int({texts[0]}, sub_int(0, {texts[0]}))"
            )
        if op in ("max", "min"):
            function = (
                {"max": "at_least", "min": "at_most"}[op]
                if limit and kind == FLOAT
                else f"{op}imum"
            )
            return f"{function}{'_int' * (kind == INT)}({', '.join(map(_bare, texts))})"
        if kind == INT and f"{op}_int" in _HELPERS:
            return f"{op}_int({', '.join(map(_bare, texts))})"
        if op == "where":
            return "({} ? {} : {})".format(*texts)
        if op == "cast":
            return f"({texts[0]} != 0)" if kind == BOOL else f"({C_TYPES[kind]}){texts[0]}"
        if op in ("neg", "not"):
            return f"({'-' if op == 'neg' else '!'}{texts[0]})"
        if op in _INFIX and (op, kind) != ("rem", FLOAT):
            return f"({texts[0]} {_INFIX[op]} {texts[1]})"
        function = {"abs": "fabsf", "rem": "fmodf", "sigmoid": "sigmoid"}.get(op, f"{op}f")
        return f"{function}({', '.join(map(_bare, texts))})"

    def _text(self, term: Term, texts: dict[Term, str]) -> str:
        operands = [texts[operand] for operand in term.operands]
        if term.op == "number":
            return literal(term.detail, term.type)
        if term.op == "load":
            array, index = term.detail
            return self._element(array, _bare(operands[0]) if operands else _index(index))
        if term.op in ("add", "sub") and term.type == FLOAT:  # parentheses that C implies anyway
            operands[0] = (
                _bare(operands[0]) if term.operands[0].op in ("add", "sub", "mul") else operands[0]
            )
            operands[1] = _bare(operands[1]) if term.operands[1].op == "mul" else operands[1]
        limit = term.operands[-1].op == "number" and not np.isnan(term.operands[-1].detail)
        return self._written(term.op, term.type, operands, limit)

    def _line(self, text: str, depth: int = 1) -> None:
        indent = "    " * depth
        self._lines.append(
            textwrap.fill(
                text,
                100,
                initial_indent=indent,
                subsequent_indent=indent + "    ",
                break_long_words=False,
                break_on_hyphens=False,
            )
        )

    def _heading(self, origin: str) -> None:
        if origin and origin != self._origin:
            self._lines += ["", f"    /* {comment(origin)} */"]
            self._origin = origin

    def _spell(
        self, terms: Iterable[Term], texts: dict[Term, str], named: Any, depth: int, passes: int
    ) -> None:
        """Give each term its text, as a new variable if it is `named`, shared or long."""
        for term in terms:
            texts[term] = text = self._text(term, texts)
            leaf = term.op == "number" or (term.op == "load" and not term.operands)
            self.operations += passes * (not leaf)
            self.instructions += not leaf
            # Scratch space is reused and memory overwritten, so what is read twice is read once.
            shared = self._uses[term] > 1 and not (leaf and (term.counters or _is_signal(term)))
            if term.op != "number" and (term in named or shared or len(text) > _LONGEST):
                if depth == 1 and not leaf:
                    self._heading(term.origin)
                texts[term] = f"v{self.variables}"
                self.variables += 1
                self._line(f"const {C_TYPES[term.type]} {texts[term]} = {_bare(text)};", depth)

    def _settle(self, roots: Iterable[Term], named: Any) -> None:
        self._spell(_beneath(roots, self._texts), self._texts, named, 1, 1)

    def _store(self, store: Store) -> None:
        self._now += 1
        varying = [term for term in _beneath(_roots(store), self._texts) if term.counters]
        steady = [
            x
            for x in (*_roots(store), *(o for term in varying for o in term.operands))
            if not x.counters
        ]
        self._settle(steady, set(steady) if store.loops or store.inner else ())
        self._heading(store.origin)
        texts, depth = dict(self._texts) if varying else self._texts, self._open(store.loops, 1)
        passes, kind = math.prod(count for _, count in store.loops), store.array.type
        if store.inner and store.first:
            self._spell(_beneath([store.first], texts), texts, (), depth, passes)
            depth = depth if store.loops else self._open((("", 1),), depth)
            self._line(f"{C_TYPES[kind]} total = {_bare(texts[store.first])};", depth)
            deeper, passes = (
                self._open(store.inner, depth),
                passes * math.prod(n for _, n in store.inner),
            )
            self._spell(_beneath([store.value], texts), texts, (), deeper, passes)
            self._line(
                f"total = {_bare(self._written(store.fold, kind, ['total', texts[store.value]]))};",
                deeper,
            )
            self._close(deeper, depth)
            self.operations += passes
            value = "total"
        else:
            self._spell(_beneath([store.value], texts), texts, (), depth, passes)
            value = _bare(texts[store.value])
        self._line(f"{self._element(store.array, _index(store.index))} = {value};", depth)
        self.instructions += 1 + 4 * len(store.loops + store.inner)
        self._close(depth, 1)

    def _open(self, loops: Loops, depth: int) -> int:
        for counter, count in loops:
            self._line(
                f"for (int {counter} = 0; {counter} < {count}; ++{counter}) {{" if counter else "{",
                depth,
            )
            depth += 1
        return depth

    def _close(self, depth: int, outer: int) -> None:
        for level in range(depth - 1, outer - 1, -1):
            self._line("}", level)


def _is_signal(term: Term) -> bool:
    return term.op == "load" and term.detail[0].name.startswith("signals->")


def _bare(text: str) -> str:
    """Without the parentheses that enclose all of it."""
    depth = 0
    for position, character in enumerate(text):
        depth += (character == "(") - (character == ")")
        if depth == 0:
            return text[1:-1] if 0 < position == len(text) - 1 else text
    return text
