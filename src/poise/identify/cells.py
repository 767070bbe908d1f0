"""How a text log writes its cells: separators, decimal marks, labels and clock times."""

import csv
import datetime
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from poise.core.errors import InputError

_SEPARATORS = ("\t", ";", ",", "|", None)
_MISSING = {"", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "ovf", "-", "--"}
_SWITCHED = {"on": 1.0, "off": 0.0, "true": 1.0, "false": 0.0}
_CLOCK = (
    r"(?:(\d{4})[-/](\d\d)[-/](\d\d)[ T])?(\d\d?):(\d\d):(\d\d(?:[.,]\d+)?)(?:Z|[+-]\d\d:?\d\d)?"
)
_CLOCK_CELL = re.compile(_CLOCK)
_ARRIVAL = re.compile(rf"\s*(?:\[{_CLOCK}\]\s*(?:-?>)?|{_CLOCK}\s*-?>)\s?")
_EXPONENT = r"(?:[eE][-+]?\d+)?"
_SUFFIX = r" ?(?:[^\W\d_]|[%°/]){1,6}"
_LABELLED = re.compile(
    rf"([A-Za-z_][\w.\[\]]*)\s*[:=]\s*((?:[-+]?(?:\d+\.?\d*|\.\d+){_EXPONENT}|nan|inf|ovf)"
    rf"(?:{_SUFFIX}(?!\s*[:=]))?)(?![\w.:\[])"
)
_NUMBER = re.compile(rf"[-+]?(?:\d[\d.,]*\d|\d\.?|[.,]\d+){_EXPONENT}")
_WITH_UNIT = re.compile(rf"({_NUMBER.pattern})({_SUFFIX})")
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+") for mark in ".,"}
_TIDY = str.maketrans({"\u2212": "-", "\xa0": None, "\u202f": None, "'": None})


def _seconds(*parts: str | None) -> float:
    *date, hours, minutes, seconds = parts
    days = datetime.date(*map(int, map(str, date))).toordinal() - 730_000 if date[0] else 0
    whole = 86_400 * days + 3600 * int(str(hours)) + 60 * int(str(minutes))
    return whole + float(str(seconds).replace(",", "."))


def arrival(line: str) -> tuple[float, str]:
    """The time that a serial monitor put before a line, or NaN; and the rest of the line."""
    if found := _ARRIVAL.match(line):
        parts = found.groups()
        try:
            return _seconds(*(parts[:6] if parts[3] else parts[6:])), line[found.end() :]
        except ValueError:  # no such date
            pass
    return math.nan, line


def split(line: str, separator: str | None) -> list[str]:
    if '"' not in line:
        return line.split(separator)
    try:
        return next(
            csv.reader([line.strip(" ")], delimiter=separator or " ", skipinitialspace=True)
        )
    except csv.Error:
        return [line]


def labelled(line: str) -> dict[str, str]:
    """The values of a line such as `gap:0.01, current=1.2`."""
    return dict(_LABELLED.findall(line))


def looks_numeric(cell: str) -> bool:
    cell = cell.strip().translate(_TIDY)
    return bool(_NUMBER.fullmatch(cell) or _CLOCK_CELL.fullmatch(cell)) or cell.lower() in _SWITCHED


def bare(cell: str) -> tuple[str, str]:
    """A cell such as `12.5 mm`, without its unit; and that unit."""
    found = _WITH_UNIT.fullmatch(cell.strip())
    return (found[1], found[2].strip()) if found else (cell, "")


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


@dataclass(frozen=True)
class Dialect:
    separator: str | None
    """None for any run of spaces."""
    decimal: str = "."

    def number(self, cell: str) -> float:
        """Raises `ValueError` for text. A time of day is in seconds."""
        cell = cell.strip().translate(_TIDY)
        if is_missing(cell):
            return math.nan
        if cell.lower() in _SWITCHED:
            return _SWITCHED[cell.lower()]
        if clock := _CLOCK_CELL.fullmatch(cell):
            return _seconds(*clock.groups())
        whole, mark, rest = cell.partition(self.decimal)
        grouping = "," if self.decimal == "." else "."
        if grouping in whole:
            if not _GROUPED[grouping].fullmatch(whole):
                raise ValueError(cell)
            whole = whole.replace(grouping, "")
        return float(whole + "." * bool(mark) + rest)


def dialect_of(sample: Sequence[str], source: str) -> Dialect:
    """The separator that leaves the most whole numbers, and the decimal mark that they use."""

    def merit(separator: str | None) -> float:
        rows = (
            [looks_numeric(bare(x)[0]) for x in split(line, separator) if x.strip()]
            for line in sample
        )
        return sum(max(2 * sum(row) - len(row) / 2, 0) for row in rows if sum(row) > 1)

    # Decimal commas between other separators can pass for separators themselves.
    def hidden_by(separator: str | None) -> int:
        others = [one for one in _SEPARATORS[:2] if one != separator]
        return sum(any(one in line for one in others) for line in sample) * (separator == ",")

    candidates = [one for one in _SEPARATORS if hidden_by(one) <= len(sample) / 2]
    separator = max(candidates, key=merit)
    cells = (bare(x)[0].strip() for line in sample for x in split(line, separator))
    marked = [x for x in cells if _NUMBER.fullmatch(x.translate(_TIDY)) and ("," in x or "." in x)]
    sure = [x for x in marked if not any(one.fullmatch(x) for one in _GROUPED.values())]
    commas = sum(x.rfind(",") > x.rfind(".") for x in sure)
    if not sure and (unsure := [x for x in marked if "," in x]):
        raise InputError(
            f"{source}: the comma in {unsure[0]} could mark decimals or thousands. Save the "
            "numbers with decimal points, and nothing between thousands."
        )
    return Dialect(separator, "," if commas > len(sure) / 2 else ".")
