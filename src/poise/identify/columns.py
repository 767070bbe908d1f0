"""Which of a sheet's columns is which signal, in the rig's units."""

import ast
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from poise.core.errors import InputError, Problems, unknown
from poise.core.settings import pairs
from poise.identify.sheets import Sheet
from poise.identify.units import converted
from poise.runtime.options import folded

Choices = Mapping[str, Any] | Iterable[str]
"""Signal to column, or texts of the form SIGNAL=COLUMN,SIGNAL=COLUMN."""

TIME, PERIOD = "time", "period"
_OTHER_NAMES = {
    TIME: ("t", "timestamp", "seconds", "elapsed", "tout", "millis", "micros", "ms", "us"),
    PERIOD: ("ts", "dt"),
}
_UNIT_NAMES = ("millis", "micros", "ms", "us")
_UNIT = re.compile(r"(.*?)\s*(?:\((.*)\)|\[(\D.*)\]| / (.+))")
_OPERATIONS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: np.divide,
    ast.USub: operator.neg,
}
_LONGEST_FORMULA = 200


class Wanted(NamedTuple):
    unit: str
    shape: tuple[int, ...] = ()
    needed: bool = False


def _entries(name: str, shape: tuple[int, ...]) -> list[str]:
    return [f"{name}[{k}]" for k in range(int(np.prod(shape)))] if shape else [name]


def _spellings(entry: str) -> list[str]:
    """`ball[0]` may be headed ball_x too."""
    if indexed := re.fullmatch(r"(.+)\[(\d+)\]", entry):
        name, axis = indexed[1], "xyz"[int(indexed[2]) :][:1]
        return [folded(x) for x in (entry, *(name + by + axis for by in ("_", ".", "") if axis))]
    return [folded(entry), *_OTHER_NAMES.get(entry, ())]


def _parted(heading: str) -> tuple[str, str]:
    """The name and the unit in a heading such as `Gap (mm)`."""
    if found := _UNIT.fullmatch(heading.strip()):
        return folded(found[1]), next(part for part in found.groups()[1:] if part is not None)
    return folded(heading), heading.strip() if folded(heading) in _UNIT_NAMES else ""


class Columns:
    """Finds the `wanted` signals in sheets, by their names or as chosen."""

    def __init__(self, wanted: Mapping[str, Wanted], choices: Choices) -> None:
        self.wanted = {TIME: Wanted("s"), PERIOD: Wanted("s"), **wanted}
        entries = [x for name, one in self.wanted.items() for x in _entries(name, one.shape)]
        meanings = {x: entry for entry in reversed(entries) for x in _spellings(entry)}
        meanings |= {folded(entry): entry for entry in entries}
        if not isinstance(choices, Mapping):
            texts = [choices] if isinstance(choices, str) else choices
            choices = [part for text in texts for part in text.split(",") if part.strip()]
        self.chosen: dict[str, str] = {}
        with Problems() as problems:
            for key, text in pairs(choices, problems).items():
                if folded(key) in meanings:
                    self.chosen[meanings[folded(key)]] = str(text)
                else:
                    plain = [x for x in entries if "." not in x]
                    problems.add(unknown("--columns: the rig", "signal", key, plain))
        self._meanings = meanings
        self._known = {*meanings, *(_parted(x.partition(":")[0])[0] for x in self.chosen.values())}

    def known(self, heading: str) -> bool:
        name = _parted(heading)[0]
        return name in self._known or name.rpartition("_")[0] in self._known

    def signals(self, sheet: Sheet) -> dict[str, np.ndarray]:
        """Each signal that the sheet has. A constant has one row."""
        found = {}
        listing = ", ".join(x or str(k) for k, x in enumerate(sheet.headings[:30], 1))
        with Problems() as problems:
            for name, (unit, shape, needed) in self.wanted.items():
                with problems.noted(f"{sheet.tally.source}: "):
                    entries = {x: self._column(sheet, x, unit) for x in _entries(name, shape)}
                    parts = [x for x in entries.values() if x is not None]
                    if len(parts) == len(entries):
                        _require_one_length(parts)
                        found[name] = np.stack(np.broadcast_arrays(*parts), -1).reshape(-1, *shape)
                    elif needed or parts:
                        lacking = next(key for key, x in entries.items() if x is None)
                        wordy = any(_parted(x)[0] == folded(lacking) for x in sheet.headings)
                        raise InputError(
                            f"no column{' of numbers' * wordy} is called {lacking}. Choose one "
                            f"with --columns {lacking}=COLUMN, from: {listing}."
                        )
            with problems.noted(f"{sheet.tally.source}: "):
                _require_one_length(found.values())
        if not found.keys() & {TIME, PERIOD} and sheet.arrivals is None:
            found |= self._clock(sheet)
        return found

    def _clock(self, sheet: Sheet) -> dict[str, np.ndarray]:
        """The time under another name: a first column that keeps rising, and is no signal."""
        heading, values = sheet.headings[0], sheet.columns[0]
        numbered = "1" in (text.partition(":")[0] for text in self.chosen.values())
        if self.known(heading) or numbered or np.mean(np.append(np.diff(values), 0) > 0) < 0.8:
            return {}
        unit = _parted(heading)[1]
        if (seconds := converted(values, unit, "s") if unit else None) is None:
            raise InputError(
                f"{sheet.tally.source}: no column is called time, but the first keeps rising. "
                "Say --columns time=1:s (or :ms, :min), or period=SECONDS if it counts rows."
            )
        return {TIME: seconds}

    def _column(self, sheet: Sheet, entry: str, unit: str) -> np.ndarray | None:
        if entry in self.chosen:
            values, given = _formula(sheet, self.chosen[entry])
        elif named := self._named(sheet, entry, unit):
            values, given = named
        else:
            return None
        values = np.where(np.isfinite(values), values, np.nan)
        if (result := converted(values, given, unit)) is None:
            raise InputError(
                f"{entry} is in {unit or 'no unit'}, and '{given}' cannot be converted to that. "
                + "Save the file as UTF-8. " * ("\ufffd" in given)
                + f"--columns {entry}=COLUMN:UNIT gives the unit, and COLUMN*0.01 a scale."
            )
        return result

    def _named(self, sheet: Sheet, entry: str, unit: str) -> tuple[np.ndarray, str] | None:
        for spelling in _spellings(entry):
            if self._meanings[spelling] != entry:
                continue
            found = []
            for heading, values in zip(sheet.headings, sheet.columns, strict=True):
                name, given = _parted(heading)
                stem, _, suffix = name.rpartition("_")
                if not np.isfinite(values).any():
                    continue
                if name == spelling:
                    found.append((heading, values, given))
                elif stem == spelling and not given and name not in self._meanings:
                    suffix = heading.strip()[-len(suffix) :]
                    if converted(values[:1], suffix, unit) is not None:
                        found.append((heading, values, suffix))
            if any(not np.array_equal(x[1], found[0][1], equal_nan=True) for x in found):
                raise InputError(
                    f"{' and '.join(x[0] for x in found)} could each be {entry}. Choose one by its "
                    f"name or number, with --columns {entry}=COLUMN."
                )
            if found:
                return found[0][1:]
        return None


def _require_one_length(columns: Iterable[np.ndarray]) -> None:
    if len(lengths := {len(x) for x in columns} - {1}) > 1:
        raise InputError(f"its signals have different numbers of rows: {sorted(lengths)}.")


def _formula(sheet: Sheet, text: str) -> tuple[np.ndarray, str]:
    """The values and the unit of `COLUMN`, a column's number or arithmetic, with any `:UNIT`."""
    names: dict[str, list[int]] = {}
    for index, heading in enumerate(sheet.headings):
        bare = _UNIT.sub(r"\1", heading.strip()) if _UNIT.fullmatch(heading.strip()) else heading
        for name in {heading.strip(), bare.strip(), f"#{index + 1}"} - {""}:
            names.setdefault(name, []).append(index)

    def index_of(name: str) -> int | None:
        exact = names.get(name) or [k for x in names if folded(x) == folded(name) for k in names[x]]
        if len(set(exact)) > 1:
            raise InputError(f"several columns are called {name}. Give its number, such as #2.")
        return exact[0] if exact else None

    body, unit = (text, "") if index_of(text) is not None else (*text.split(":", 1), "")[:2]
    body = body.strip()
    if body.isdecimal() and body != "0" and f"#{body}" not in names:
        raise InputError(f"it has no column {body}. For a constant, write {body}.0.")
    if (one := index_of(f"#{body}" if body.isdecimal() else body)) is not None:
        return sheet.columns[one], unit or _parted(sheet.headings[one])[1]
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![\w.])(?:{longest_first})(?![\w.\[])", re.IGNORECASE)

    def value(node: ast.AST) -> Any:
        if isinstance(node, ast.Constant) and type(node.value) in (int, float):
            return np.array([float(str(node.value))])
        if isinstance(node, ast.Name):
            if not (own := re.fullmatch(r"__(\d+)", node.id)) or int(own[1]) >= len(sheet.columns):
                raise InputError(unknown("it", "column", node.id, filter(None, sheet.headings)))
            return sheet.columns[int(own[1])]
        if isinstance(node, ast.BinOp | ast.UnaryOp) and type(node.op) in _OPERATIONS:
            parts = [value(x) for x in ast.iter_child_nodes(node) if isinstance(x, ast.expr)]
            _require_one_length(parts)
            return _OPERATIONS[type(node.op)](*parts)
        raise SyntaxError

    try:
        if len(body) > _LONGEST_FORMULA:
            raise SyntaxError
        with np.errstate(all="ignore"):
            marked = pattern.sub(lambda found: f"__{index_of(found[0])}", body)
            return value(ast.parse(marked, mode="eval").body), unit
    except (SyntaxError, ValueError):
        raise InputError(
            f"{unknown('it', 'column', body, filter(None, sheet.headings))} A formula may have "
            "columns, numbers, + - * / and brackets."
        ) from None
