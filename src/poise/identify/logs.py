"""Logs of any kind, as unbroken stretches of a rig's signals in its own units."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from poise.core.errors import InputError
from poise.core.units import quantity
from poise.identify.columns import PERIOD, TIME, Choices, Columns, Wanted
from poise.identify.sheets import MAX_ROWS, Sheet, Tally
from poise.identify.text import read_text
from poise.identify.timeline import Timeline, usual_step
from poise.runtime import Fault, recorder
from poise.runtime.experiments import HELD, LEAVES

MAX_BYTES = 500_000_000
_SLOWEST = 100
"""Decisions a row. Rows further apart are far more likely to be timed in milliseconds."""
_FAR = 0.1
"""The share of rows that may be far beyond the rig's limits."""
_DRIVEN = ("engaged", "experiment")


@dataclass(frozen=True)
class Expected:
    """What a rig's logs hold."""

    interface: Mapping[str, Any]
    """The period, and the signals and commands with their units and shapes, as in a manifest."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """The unit of each state variable that an experiment could hold."""
    limits: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """For readings: those outside which the equations do not hold."""

    def wanted(self) -> dict[str, Wanted]:
        found = {
            name: Wanted(one["unit"], tuple(one["shape"]), kind == "commands")
            for kind in ("signals", "commands")
            for name, one in self.interface[kind].items()
            if len(one["shape"]) < 3
        }
        for name, unit in self.variables.items():
            found |= {HELD + name: Wanted(unit), LEAVES + name: Wanted("")}
        return found


@dataclass(frozen=True)
class Stretch:
    """Rows without a break. Each has the readings at its time, and the commands from then on."""

    time: np.ndarray
    columns: dict[str, np.ndarray]
    """A reading that is missing is NaN."""
    logged: np.ndarray
    """False for a row that fills a short gap. It has no readings, and holds the commands."""

    def __len__(self) -> int:
        return len(self.time)


@dataclass(frozen=True)
class Log:
    stretches: list[Stretch]
    tally: Tally
    recorded: recorder.Log | None = None
    """If `poise run` wrote it."""

    @property
    def controlled(self) -> bool | None:
        """Whether a controller ran, if the log says."""
        about = self.recorded and self.recorded.about
        return about.get("experiment", {}).get("kind", "excite") == "excite" if about else None


def _lengthened(columns: Mapping[str, np.ndarray], tally: Tally) -> dict[str, np.ndarray]:
    count = max(map(len, columns.values()))
    if count > MAX_ROWS:
        raise InputError(f"{tally.source} has {count:,} rows; the limit is {MAX_ROWS:,}.")
    tally.total = tally.total or count
    return {name: np.broadcast_to(x, (count, *x.shape[1:])) for name, x in columns.items()}


def _timed(sheet: Sheet, columns: dict[str, np.ndarray], period: float) -> tuple[Any, Any, bool]:
    """Each row's time, its part of the log, and whether the times are only rough."""
    given = columns.pop(PERIOD, None)
    count = len(next(iter(columns.values())))
    if TIME in columns:
        return columns.pop(TIME), np.zeros(count), False
    parts = np.zeros(count) if sheet.after_damage is None else np.cumsum(sheet.after_damage)
    if given is not None and np.isfinite(given).any():
        steps = np.where(np.isfinite(given), given, np.nanmedian(given))
        return np.cumsum(steps) - steps[0], parts, False
    if sheet.arrivals is not None:
        return sheet.arrivals, parts, True
    sheet.tally.notes.append(
        f"{sheet.tally.source} has no times, so its rows are taken to be {quantity(period, 's')} "
        "apart. --columns time=COLUMN or period=SECONDS says otherwise."
    )
    return period * np.arange(count), parts, False


def _recorded(folder: Path, expected: Expected) -> tuple[recorder.Log, dict[str, np.ndarray]]:
    """The table that has the commands: the host's steps, or else a board's."""
    try:
        log = recorder.read_log(folder)
        for name, table in log.about.get("tables", {}).items():
            if expected.interface["commands"].keys() <= table["shapes"].keys():
                return log, log.table(name)
    except Fault as fault:
        raise InputError(str(fault)) from None
    commands = ", ".join(expected.interface["commands"])
    raise InputError(f"{folder} has no rows with {commands}. It is a log of {log.about['rig']}.")


def _flat(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), math.prod(values.shape[1:]))


def _unusable(columns: Mapping[str, np.ndarray], expected: Expected) -> dict[str, np.ndarray]:
    found = {
        f"without {name}": np.isnan(_flat(columns[name])).any(axis=1)
        for name in expected.interface["commands"]
    }
    for name, (low, high) in expected.limits.items():
        if name in columns:
            outside = _flat((columns[name] < low) | (columns[name] > high)).any(axis=1)
            free = np.isnan(columns.get(HELD + name, np.nan))
            found[f"with {name} beyond the rig's limits"] = outside & free
    return found


def _stretches(
    columns: dict[str, np.ndarray],
    timeline: Timeline,
    unusable: dict[str, np.ndarray],
    parts: np.ndarray,
    expected: Expected,
    rough: bool = False,
) -> list[Stretch]:
    for name in filter(lambda name: name.startswith((HELD, LEAVES)), columns):
        held = np.nan_to_num(columns[name], nan=1e300)
        parts = parts + np.cumsum(np.diff(held, prepend=held[:1]) != 0)
    commands, found = expected.interface["commands"], []
    for rows, time, logged in timeline.runs(
        unusable | _unusable(columns, expected), parts, rough=rough
    ):
        own = {name: values[rows] for name, values in columns.items()}
        for name in expected.interface["signals"].keys() & own.keys():
            own[name][~logged] = np.nan
        for name in (name for name, one in commands.items() if one["mode"] == "increment"):
            own[name][~logged] = 0.0
        found.append(Stretch(time, own, logged))
    return found


def _from_recorder(folder: Path, expected: Expected) -> Log:
    recorded, table = _recorded(folder, expected)
    for name, (_, shape, _) in expected.wanted().items():
        if name in table and table[name].shape[1:] != shape:
            raise InputError(f"{folder} is a log of {recorded.about['rig']}, with another {name}.")
    count = len(table[TIME])
    tally = Tally(str(folder), count)
    idle = ~np.isin(table.pop("phase", _DRIVEN[:1] * count), _DRIVEN)
    timeline = Timeline(table.pop(TIME), np.arange(count) + 2, tally)
    columns = {name: x for name, x in table.items() if x.dtype.kind == "f"}
    parts = columns.get("episode", np.zeros(count)) + np.cumsum(np.diff(idle, prepend=idle[:1]))
    stretches = _stretches(columns, timeline, {"not engaged": idle}, parts, expected)
    return Log(stretches, tally, recorded)


def _require_near_limits(path: Path, columns: Mapping[str, np.ndarray], expected: Expected) -> None:
    """A rig that lies against a stop is just beyond a limit. One in other units is far beyond."""
    for name in expected.limits.keys() & columns.keys():
        (low, high), values = expected.limits[name], _flat(columns[name])
        spare = min(high - low, 2 * max(abs(x) for x in (low, high) if math.isfinite(x))) / 4
        far = ((values < low - spare) | (values > high + spare)).any(axis=1)
        if np.mean(far & np.isnan(columns.get(HELD + name, np.nan))) > _FAR and spare:
            raise InputError(
                f"{path}: {name} goes from {np.nanmin(values):g} to {np.nanmax(values):g}, far "
                f"beyond the rig's limits of {low:g} to {high:g}. Is it in SI units? Give others "
                f"as in --columns {name}=COLUMN:UNIT."
            )


def _from_file(path: Path, expected: Expected, chooser: Columns) -> Log:
    try:
        if (size := path.stat().st_size) > MAX_BYTES:
            raise InputError(f"{path} has {size:,} bytes; the limit for a log is {MAX_BYTES:,}.")
        if path.suffix.lower() == ".mat":
            from poise.identify.matlab import read_matlab

            sheet = read_matlab(path)
        else:
            sheet = read_text(path, chooser.known)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    columns, period = _lengthened(chooser.signals(sheet), sheet.tally), expected.interface["period"]
    if not columns.keys() & expected.interface["signals"].keys():
        name = next(iter(chooser.wanted.keys() & expected.interface["signals"].keys()), "SIGNAL")
        raise InputError(
            f"{path} has none of the rig's readings ({', '.join(expected.interface['signals'])}). "
            f"Choose their columns, as in --columns {name}=COLUMN."
        )
    _require_near_limits(path, columns, expected)
    time, parts, rough = _timed(sheet, columns, period)
    if (step := usual_step(time)) > _SLOWEST * period:
        raise InputError(
            f"{path} has a row every {step:g} s, and the rig decides every {period:g} s. If its "
            "times are in milliseconds, say --columns time=COLUMN:ms."
        )
    lines = np.arange(len(time)) + 1 if sheet.lines is None else sheet.lines
    timeline = Timeline(time, lines, sheet.tally)
    return Log(_stretches(columns, timeline, {}, parts, expected, rough), sheet.tally)


def read_logs(paths: Iterable[str | Path], expected: Expected, choices: Choices = ()) -> list[Log]:
    """Each path is a folder from `poise run`, a MATLAB file or delimited text."""
    chooser, logs = Columns(expected.wanted(), choices), []
    for path in map(Path, paths):
        if path.name in (recorder.ABOUT, "steps.csv") and (path.parent / recorder.ABOUT).exists():
            path = path.parent
        log = (
            _from_recorder(path, expected) if path.is_dir() else _from_file(path, expected, chooser)
        )
        if not log.stretches:
            unfilled = any(
                f"without {x}" in log.tally.rejected for x in expected.interface["commands"]
            )
            advice = " Every row needs its commands, so fill down any gaps." * unfilled
            raise InputError(f"Nothing can be used. {log.tally.summary()[0]}{advice}")
        logs.append(log)
    return logs
