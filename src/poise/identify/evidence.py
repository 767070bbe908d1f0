"""The rows of all the logs end to end, and cut into windows of one size for the predictor."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from poise.core.errors import InputError
from poise.core.layout import Layout, names_of, pack
from poise.core.restraints import Restraint, restraint_of, state_layout
from poise.core.rig import Rig
from poise.core.sensing import lateness
from poise.core.simulator import Simulator
from poise.core.units import quantity
from poise.evaluation.responses import calm_state
from poise.identify.inputs import Inputs, input_layout
from poise.identify.logs import Log, Stretch
from poise.identify.timeline import FEWEST_ROWS, usual_step

MAX_TICKS = 20_000_000
_LANES = (4, 8, 12, 16)
_LENGTHS = (32, 64, 96, 128, 160, 192, 256, 384, 512)
"""Rows a window. Each has a start of its own to be estimated, so they run side by side."""
_LAGS, _MOST_REGRESSED = 8, 20_000
_BEYOND = 0.25
"""The share of commands that may be past their limits before their unit is doubted."""


class Window(NamedTuple):
    start: int
    stop: int
    stretch: int


class Batch(NamedTuple):
    """Each array has an axis of lanes; all but the last then have one of rows."""

    readings: Any
    inputs: Any
    slopes: Any
    ticks: Any
    restraint: Restraint
    shifts: Any
    """Seconds by which each reading has been moved earlier."""


def sensors_in(rig: Rig, logs: Sequence[Log]) -> Layout:
    stretches = [one for log in logs for one in log.stretches]
    found = {
        name: one.columns[name].shape[1:]
        for name, sensor in rig.sensors.items()
        for one in stretches
        if not sensor.image and np.isfinite(one.columns.get(name, np.nan)).any()
    }
    if not found:
        raise InputError(
            f"The logs have no readings of {', '.join(rig.sensors)} other than pictures."
        )
    return tuple(found.items())


def interval_of(logs: Sequence[Log]) -> float:
    """The usual seconds a row, in the log whose rows are furthest apart."""
    return max(usual_step(max(log.stretches, key=len).time) for log in logs)


def _packed(stretch: Stretch, layout: Layout) -> np.ndarray:
    count = len(stretch)
    parts = (
        np.broadcast_to(stretch.columns.get(n, np.nan), (count, *shape)) for n, shape in layout
    )
    return np.hstack([part.reshape(count, -1) for part in parts])


def _stride(rig: Rig, logs: Sequence[Log]) -> int:
    """Ticks a row. Equations in continuous time take ticks of any length up to their own."""
    if rig.continuous:
        return math.ceil(interval_of(logs) / rig.period - 0.05)
    stride = max(round(interval_of(logs) / rig.period), 1)
    for log in logs:
        if not math.isclose(step := interval_of([log]), stride * rig.period, rel_tol=0.05):
            raise InputError(
                f"{log.tally.source} has a row every {quantity(step, 's')}. This rig moves in "
                f"steps of {quantity(rig.period, 's')}, and all its logs need one multiple of that."
            )
    return stride


class Evidence:
    """`bounds` has the first row of each stretch, and then the number of rows."""

    def __init__(self, simulator: Simulator, logs: Sequence[Log], free: Sequence[str]) -> None:
        self.rig = rig = simulator.rig
        self.stretches = stretches = [one for log in logs for one in log.stretches]
        self.log_of = np.repeat(np.arange(len(logs)), [len(log.stretches) for log in logs])
        self.bounds = np.cumsum([0, *map(len, stretches)])
        self.sensors, self.stride, self._free = sensors_in(rig, logs), _stride(rig, logs), free
        if (ticks := self.bounds[-1] * self.stride) > MAX_TICKS:
            raise InputError(f"These logs are {ticks:,} ticks; the limit is {MAX_TICKS:,}.")
        self.entries = names_of(self.sensors)
        self.earliest = min(dict(self.sensors), key=lambda name: lateness(rig, name, 0.5))
        rows = [{n: x[0] for n, x in one.columns.items() if x.ndim == 1} for one in stretches]
        parts = zip(*(restraint_of(rig.State, row) for row in rows), strict=True)
        self.restraints = Restraint(*map(np.array, parts))
        self.stretch_of = np.repeat(np.arange(len(stretches)), np.diff(self.bounds))
        self.time = np.concatenate([one.time for one in stretches])
        self.intervals = np.concatenate(
            [np.append(np.diff(x.time), usual_step(x.time)) for x in stretches]
        )
        self.ticks = self.intervals / self.stride if rig.continuous else 0 * self.time + rig.period
        variables = np.array(names_of(state_layout(rig.State)))
        direct = [n for n, _ in self.sensors if rig.sensors[n].reads is None]
        self.reads = {
            entry: int(place)
            for name in direct
            for entry, place in zip(
                np.flatnonzero(np.array(self.entries) == name),
                np.flatnonzero(variables == name),
                strict=True,
            )
        }
        """For each entry of the readings that is a state variable, its place in the state."""
        self.readings = self._readings()
        self.glitches = self._without_glitches()
        """For each sensor that has any, the times of the readings that were left out."""
        self.commands = self._commands(logs)
        first = np.isin(np.arange(self.bounds[-1]), self.bounds)
        given = self.commands, self._levels(simulator), first, self.ticks
        self.inputs = Inputs(rig, free, self.earliest, self.stride, given)
        self.rest = np.array(pack(calm_state(simulator), state_layout(rig.State)), float)
        lengths = np.diff(self.bounds)
        usual = np.median(np.repeat(lengths, lengths))
        self.length = next((one for one in _LENGTHS if one >= usual), _LENGTHS[-1])
        count = sum(math.ceil(one / self.length) for one in lengths) + len(logs)
        self.lanes = next((one for one in _LANES if one >= count), _LANES[-1])

    def _readings(self) -> np.ndarray:
        readings = np.concatenate([_packed(one, self.sensors) for one in self.stretches])
        repeated = np.diff(readings, axis=0, prepend=np.nan) == 0
        for entry, name in enumerate(self.entries):
            given = self.rig.effects(name)
            if given.dropout or (given.period or 0) > 1.5 * np.median(self.intervals):
                readings[repeated[:, entry], entry] = np.nan  # it is the same sample again
        for entry, place in self.reads.items():
            readings[self.restraints.fixed[self.stretch_of, place], entry] = np.nan
        return readings

    def _without_glitches(self) -> dict[str, np.ndarray]:
        """A reading or two that leap away from their neighbours, and back."""
        found = {}
        for entry, name in enumerate(self.entries):
            rows = np.flatnonzero(np.isfinite(self.readings[:, entry]))
            values = self.readings[rows, entry]
            if len(rows) < 50 or self.rig.wraps(name):
                continue
            parts = np.split(values, np.flatnonzero(np.diff(self.stretch_of[rows])) + 1)
            windows = (sliding_window_view(np.pad(part, 2, "reflect"), 5) for part in parts)
            usual = np.median(np.concatenate(list(windows)), axis=1)
            least = max(8 * np.quantile(np.abs(np.diff(values)), 0.9), 0.3 * np.std(usual))
            least = max(least, 3 * (self.rig.effects(name).resolution or 0))
            if (wild := np.abs(values - usual) > least).any() and least:
                self.readings[rows[wild], entry], found[name] = np.nan, self.time[rows[wild]]
        return found

    def _commands(self, logs: Sequence[Log]) -> np.ndarray:
        layout = input_layout(self.rig)
        commands = np.concatenate([_packed(one, layout) for one in self.stretches])
        low, high = np.array([self.rig.limits(name) for name in names_of(layout)]).T
        beyond = np.abs(commands - commands.clip(low, high)) > 0.01 * (high - low)
        for name, share, values in zip(
            names_of(layout), beyond.mean(axis=0), commands.T, strict=True
        ):
            said = f"{share:.1%} of the commands for {name} are beyond its limits"
            if share > _BEYOND:
                raise InputError(
                    f"{said}: they go from {values.min():g} to {values.max():g}. Give their scale, "
                    f"as in --columns '{name}=COLUMN*{self.rig.limits(name)[1]:g}/255', or other "
                    "limits with --set."
                )
            if share:
                logs[0].tally.notes.append(f"{said}, and count as at them.")
        return commands.clip(low, high)

    def _levels(self, simulator: Simulator) -> np.ndarray:
        """A rate or an increment goes on from its logged position, or else from rest."""
        levels, offset = self.commands.copy(), 0
        for name, shape in input_layout(self.rig):
            own, mode = (
                slice(offset, offset := offset + math.prod(shape)),
                self.rig.actuators[name].mode,
            )
            if mode == "absolute":
                continue
            moves = self.commands[:, own] * (self.intervals[:, None] if mode == "rate" else 1.0)
            logged = np.concatenate(
                [_packed(x, ((f"{name}.target", shape),)) for x in self.stretches]
            )
            begins = self.bounds[np.searchsorted(self.log_of, self.log_of)][self.stretch_of]
            moved = np.cumsum(moves, axis=0) - moves
            counted = np.ravel(simulator.rest.inputs[name]) + moved - moved[begins]
            levels[:, own] = np.where(np.isnan(logged), counted, logged - moves)
        return levels

    def has_feedback(self) -> bool:
        """Whether the readings help to foretell the commands, beyond what earlier commands do."""
        rows = np.arange(_LAGS, len(self.time))[:: len(self.time) // _MOST_REGRESSED + 1]
        rows = rows[self.stretch_of[rows] == self.stretch_of[rows - _LAGS]]
        lags = rows[:, None] - np.arange(_LAGS + 1)
        known = [np.ones((len(rows), 1)), self.commands[lags[:, 1:]].reshape(len(rows), -1)]
        both = [*known, np.nan_to_num(self.readings[lags]).reshape(len(rows), -1)]
        left = []
        for table in map(np.hstack, (known, both)):
            if len(rows) < 4 * table.shape[1]:
                return True
            table = table / (np.abs(table).max(axis=0) + 1e-300)
            errors = self.commands[rows] - table @ np.linalg.lstsq(table, self.commands[rows])[0]
            left.append(np.sum(errors**2, axis=0) / (len(rows) - table.shape[1]) + 1e-20)
        return bool(np.any(left[1] < 0.8 * left[0]))

    def spans(self, logs: range, shares: tuple[float, float] = (0, 1)) -> list[Window]:
        """The unbroken parts of some logs, between two shares of each one's rows."""
        found = []
        for log in logs:
            own = np.flatnonzero(self.log_of == log)
            first, last = self.bounds[own[0]], self.bounds[own[-1] + 1]
            low, high = (first + round(share * (last - first)) for share in shares)
            parts = (
                Window(max(self.bounds[k], low), min(self.bounds[k + 1], high), k) for k in own
            )
            found += [one for one in parts if one.stop - one.start >= FEWEST_ROWS]
        return found

    def windows(self, spans: Sequence[Window]) -> list[Window]:
        found = []
        for start, stop, stretch in spans:
            cuts = np.linspace(start, stop, math.ceil((stop - start) / self.length) + 1).astype(int)
            found += [Window(a, b, stretch) for a, b in itertools.pairwise(cuts)]
        return found

    def first_guess(self, window: Window) -> np.ndarray:
        """The state at rest, but for what is held or read directly."""
        state, held = self.rest.copy(), self.restraints.held[window.stretch]
        for entry, place in self.reads.items():
            own = self.readings[window.start : window.stop, entry]
            state[place] = next(iter(own[np.isfinite(own)]), state[place])
        return np.where(np.isnan(held), state, held)

    def shifts(self, values: np.ndarray) -> np.ndarray:
        """By how many whole rows each reading is later than the earliest."""
        rig = self.rig.replace(dict(zip(self._free, values, strict=True)))
        late = [
            lateness(rig, name, 0.5) - lateness(rig, self.earliest, 0.5) for name in self.entries
        ]
        return np.round(np.array(late) / self.intervals[0]).astype(int)

    def shifted(self, rows: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """The readings that are of the state at these rows."""
        taken = rows[..., None] + shifts
        within = taken.clip(0, len(self.time) - 1)
        there = (taken == within) & (self.stretch_of[within] == self.stretch_of[rows][..., None])
        return np.where(there, self.readings[within, np.arange(len(shifts))], np.nan)

    def batch(self, rows: np.ndarray, live: np.ndarray, shifts: np.ndarray) -> Batch:
        """`rows` has an axis of lanes and one of rows. Those not `live` are padding."""
        readings = np.where(live[..., None], self.shifted(rows, shifts), np.nan)
        restraint = Restraint(*(part[self.stretch_of[rows]] for part in self.restraints))
        moved = shifts * self.intervals[rows[:, :1]]
        return Batch(readings, *self.inputs.at(rows), self.ticks[rows], restraint, moved)

    def rows_of(self, windows: Sequence[Window]) -> tuple[np.ndarray, np.ndarray]:
        """For a batch: each lane's rows, and which of them are live."""
        starts, stops, _ = np.array(
            [*windows, *[windows[0]._replace(stop=0)] * (self.lanes - len(windows))]
        ).T
        rows = starts[:, None] + np.arange(self.length)
        return np.minimum(rows, np.maximum(stops - 1, starts)[:, None]), rows < stops[:, None]
