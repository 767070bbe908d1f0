"""Delimited text, as serial monitors and spreadsheets write it."""

import array
import collections
import contextlib
import math
import re
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from poise.core.errors import InputError
from poise.identify import cells
from poise.identify.sheets import MAX_ROWS, Sheet, Tally
from poise.identify.units import is_unit

MAX_COLUMNS = 500
_SAMPLE = 400
_COMMENT = re.compile(r"\s*(?:#(?!N/A)|%|//)[#%/\s]*")
_BRACKETS = str.maketrans("\uff08\uff09", "()")
_HEADINGS_KEPT = 50


def _has_number(cell: str) -> bool:
    return cells.looks_numeric(cells.bare(cell)[0])


def _with_units(headings: Sequence[str], units: Sequence[str]) -> list[str]:
    """A heading that has a unit keeps it."""
    return [
        f"{name} ({unit})" if unit and not re.search(r"\)$|\[\D.*\]$", name) else name
        for name, unit in zip(headings, (unit.strip("()[] ") for unit in units), strict=True)
    ]


class _Rows:
    """Turns lines into rows of numbers, or else says why not."""

    def __init__(self, sample: Sequence[str], source: str) -> None:
        pairs = collections.Counter(tuple(cells.labelled(line)) for line in sample)
        self.labels, count = pairs.most_common(1)[0]
        if len(self.labels) < 2 or count < len(sample) / 2:
            self.labels = ()
        self.dialect = cells.Dialect(None) if self.labels else cells.dialect_of(sample, source)
        rows = [row for row in map(self.split, sample) if sum(map(_has_number, row)) > 1]
        if not rows:
            raise InputError(
                f"{source} has no rows of numbers. A log is UTF-8 text with a row for each sample "
                "and a column for each signal, a MATLAB file, or a folder from `poise run`."
            )
        widths = collections.Counter(map(len, rows))
        self.width = max(widths, key=lambda width: (widths[width], width))
        if self.width > MAX_COLUMNS:
            raise InputError(
                f"{source} has {self.width:,} columns; the limit is {MAX_COLUMNS}. Each sample "
                "must be a row."
            )
        columns = list(zip(*(row for row in rows if len(row) == self.width), strict=True))
        self.numeric = [
            sum(_has_number(x) or cells.is_missing(x) for x in column) > len(column) / 2
            for column in columns
        ]
        self._suffixes = [statistics.mode(cells.bare(x)[1] for x in column) for column in columns]
        self.units = list(self._suffixes)
        for index, column in enumerate(columns[1:] if self.dialect.separator is None else ()):
            word = statistics.mode(column)  # spaces have parted a number from its unit
            if (
                not self.numeric[index + 1]
                and column.count(word) > 0.9 * len(column)
                and is_unit(word)
            ):
                self.units[index] = self.units[index] or word
        self._plain = all(self.numeric) and self.dialect.decimal == "."

    def split(self, line: str) -> list[str]:
        if not self.labels:
            return cells.split(line, self.dialect.separator)
        found = cells.labelled(line)
        return list(found.values()) if tuple(found) == self.labels else [line]

    def numbers(self, row: list[str]) -> list[float] | None:
        if len(row) != self.width:
            return None
        if self._plain:
            try:
                return list(map(float, row))
            except ValueError:
                pass
        with contextlib.suppress(ValueError):
            values = [
                self.dialect.number(x.strip().removesuffix(suffix)) if numeric else math.nan
                for x, numeric, suffix in zip(row, self.numeric, self._suffixes, strict=True)
            ]
            return values if sum(map(math.isfinite, values)) > 1 else None
        return None

    def headings(self, line: str) -> list[str] | None:
        """The line's words, if it could name the columns. A comment may begin `Columns:`."""
        ways = [self.split(line)]
        if comment := _COMMENT.match(line):
            text = line[comment.end() :]
            texts = (text.rpartition(":")[2], text)
            ways = [
                cells.split(x.strip(), by) for x in texts for by in (self.dialect.separator, None)
            ]
        for way in ways:
            words = [word.strip().translate(_BRACKETS) for word in way]
            words += [""] * (len(words) == self.width - 1)  # rows may end in a separator
            words = words[:-1] if len(words) == self.width + 1 and not words[-1] else words
            named = [word for word in words if word]
            fits = len(words) == self.width and len(named) > 1
            if fits and not any(map(cells.looks_numeric, named)):
                return words
        return None


def _reason(line: str, row: list[str], width: int) -> str:
    if _COMMENT.match(line):
        return "of comments"
    if not "".join(row).strip():
        return "empty"
    if 2 * sum(map(_has_number, row)) < sum(bool(x.strip()) for x in row):
        return "of text"
    if len(row) != width:
        return "cut short" if len(row) < width else "run together"
    return "garbled"


def _chosen_headings(
    found: list[tuple[int, list[str]]], first_row: int, known: Callable[[str], bool], source: str
) -> list[str]:
    """Of the lines that could name the columns, the one that names the most signals."""

    def rank(entry: tuple[int, list[str]]) -> tuple[int, bool, int]:
        line, words = entry
        return sum(map(known, words)), line < first_row, -abs(line - first_row)

    line, words = max(found, key=rank)
    by_line = dict(found)
    if (
        line - 1 in by_line
        and all(map(is_unit, words))
        and not all(map(is_unit, by_line[line - 1]))
    ):
        line, words = line - 1, by_line[line - 1]
    if line > first_row and not any(map(known, words)):
        return []
    below = by_line.get(line + 1)
    for other, others in found:
        same = others == below or [x.lower() for x in others] == [x.lower() for x in words]
        if other > first_row and not same and sum(map(known, others)) > 1:
            raise InputError(
                f"{source}, line {other}: the columns change to {', '.join(others)}. Split "
                "the file there."
            )
    if below and below != words and all(map(is_unit, below)):
        return _with_units(words, below)
    return words


def read_text(path: Path, known: Callable[[str], bool]) -> Sheet:
    """`known` tells a heading that is expected, which finds the header among a board's chatter."""
    source = str(path)
    lines = path.read_text(encoding="utf-8-sig", errors="replace").removesuffix("\n").split("\n")
    if len(lines) > 2 * MAX_ROWS:
        raise InputError(f"{source} has {len(lines):,} lines; the limit is {MAX_ROWS:,} rows.")
    content = [line for line in lines if line.strip() and not _COMMENT.match(line)] or [""]
    sample = [cells.arrival(line)[1] for line in content[:: len(content) // _SAMPLE + 1]]
    rows, tally = _Rows(sample, source), Tally(source, len(lines))
    values, places = array.array("d"), array.array("d")
    headings: dict[tuple[str, ...], int] = {}
    damaged = False
    for number, whole in enumerate(lines, 1):
        time, line = cells.arrival(whole)
        row = rows.split(line)
        if (numbers := rows.numbers(row)) is not None:
            values.extend(numbers)
            places.extend((number, time, damaged))
            damaged = False
            continue
        reason = _reason(line, row, rows.width)
        if reason in ("of text", "of comments") and (words := rows.headings(line)):
            reason = "of headings"
            if not places and len(headings) == _HEADINGS_KEPT:
                del headings[next(iter(headings))]
            if len(headings) < 2 * _HEADINGS_KEPT:
                headings.setdefault(tuple(words), number)
        tally.reject(reason, [number])
        damaged |= reason not in ("empty", "of comments")
    if not places:
        raise InputError(f"{source} has no whole row of numbers. {tally.summary()[0]}")
    numbers_of, arrivals, after_damage = np.reshape(places, (-1, 3)).T
    found = [(number, list(words)) for words, number in headings.items()]
    names = list(rows.labels) or (found and _chosen_headings(found, numbers_of[0], known, source))
    return Sheet(
        _with_units(names or [""] * rows.width, rows.units),
        list(np.reshape(values, (-1, rows.width)).T),
        tally,
        numbers_of.astype(int),
        arrivals if np.isfinite(arrivals).all() else None,
        after_damage > 0,
    )
