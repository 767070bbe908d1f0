"""From a log's times to unbroken stretches of rows."""

from typing import NamedTuple

import numpy as np

from poise.identify.sheets import Tally

LONGEST_BRIDGE = 5
"""Usual steps of time. A longer gap ends a stretch."""
FEWEST_ROWS = 5
_WRAPS = (*(2.0**bits * tick for bits in (16, 24, 31, 32) for tick in (1, 1e-3, 1e-6)), 86_400.0)
_BUFFERED = 0.25
"""Seconds for which a serial monitor may hold lines back."""
_NOTES = 3


class Run(NamedTuple):
    """A row that was lost from a short gap repeats the index before it, and is not `logged`."""

    rows: np.ndarray
    time: np.ndarray
    logged: np.ndarray


def usual_step(time: np.ndarray) -> float:
    steps = np.diff(time)
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else 0.0


class Timeline:
    """Sorts one log's rows into runs, and accounts for those that it leaves out."""

    def __init__(self, time: np.ndarray, lines: np.ndarray, tally: Tally) -> None:
        self._tally, self._lines = tally, lines
        self._time, self._rows = time.astype(float), np.arange(len(time))
        self._said = 0

    def _drop(self, reason: str, unwanted: np.ndarray) -> None:
        self._tally.reject(reason, self._lines[self._rows[unwanted]])
        self._time, self._rows = self._time[~unwanted], self._rows[~unwanted]

    def _note(self, index: int, text: str) -> None:
        self._said += 1
        if self._said <= _NOTES:
            line = self._lines[self._rows[index]]
            self._tally.notes.append(f"{self._tally.source}, line {line}: {text}")

    def _unwrap(self, step: float) -> None:
        added = np.zeros(len(self._time))
        for index in np.flatnonzero(np.diff(self._time) < 0):
            back = self._time[index] - self._time[index + 1]
            for wrap in _WRAPS:
                if wrap > 200 * step and -0.1 * step < wrap - back <= LONGEST_BRIDGE * step:
                    self._note(index + 1, f"the clock wraps round after {wrap:g} s; unwrapped.")
                    added[index + 1] = wrap
                    break
        self._time = self._time + np.cumsum(added)

    def _drop_strays(self, step: float) -> None:
        """A time that was cut or garbled lies outside those of its neighbours, which agree."""
        before, own, after = self._time[:-2], self._time[1:-1], self._time[2:]
        agree = (after > before) & (after - before <= LONGEST_BRIDGE * step)
        stray = np.zeros(len(self._time), bool)
        stray[1:-1] = agree & ((own < before) | (own > after))
        self._drop("with a stray time", stray)

    def runs(
        self, unusable: dict[str, np.ndarray], parts: np.ndarray, *, rough: bool = False
    ) -> list[Run]:
        """`unusable` marks rows by reason. No run has two `parts`. Times that are `rough` give
        only the mean rate, so the rows are taken to be evenly spaced."""
        self._drop("without a time", np.isnan(self._time))
        if np.mean(np.append(np.diff(self._time), 0) < 0) > 0.5:  # the newest row comes first
            self._time, self._rows = self._time[::-1], self._rows[::-1]
        step = usual_step(self._time)
        self._unwrap(step)
        self._drop_strays(step)
        repeated = np.diff(self._time, prepend=np.nan) == 0
        rough = rough or repeated.sum() > max(0.2 * len(repeated), 2)
        if not rough:
            self._drop("with a repeated time", repeated)
        steps = np.diff(self._time, prepend=self._time[:1])
        longest = (LONGEST_BRIDGE + 0.5) * step + _BUFFERED * rough
        changed = np.diff(parts[self._rows], prepend=np.nan) != 0
        for index in np.flatnonzero((steps < 0) | ((steps > longest) & ~changed))[: _NOTES + 1]:
            before, after = self._time[index - 1 : index + 1]
            self._note(
                index,
                f"time goes back from {before:g} to {after:g} s; read as a reboot, so a new run."
                if after < before
                else f"{after - before:g} s are missing, so a new run begins.",
            )
        starts = np.flatnonzero(changed | (steps < 0) | (steps > longest))[1:]
        found = []
        for rows, time in zip(
            *(np.split(x, starts) for x in (self._rows, self._time)), strict=True
        ):
            if rough and len(rows) > 1:
                time = np.polyval(np.polyfit(np.arange(len(rows)), time, 1), np.arange(len(rows)))
            found += self._usable(rows, time, unusable, usual_step(time) if rough else step)
        if self._said > _NOTES:
            self._tally.notes.append(f"{self._tally.source}: and more breaks like those.")
        return found

    def _usable(
        self, rows: np.ndarray, time: np.ndarray, unusable: dict[str, np.ndarray], step: float
    ) -> list[Run]:
        for reason, marked in unusable.items():
            self._tally.reject(reason, self._lines[rows[marked[rows]]])
            rows, time = rows[~marked[rows]], time[~marked[rows]]
        starts = np.flatnonzero(np.diff(time) > (LONGEST_BRIDGE + 0.5) * step) + 1
        found = []
        for own, times in zip(np.split(rows, starts), np.split(time, starts), strict=True):
            if len(own) < FEWEST_ROWS or not step > 1e-9:
                self._tally.reject("in runs too short to use", self._lines[own])
                continue
            counts = np.append(np.maximum(np.floor(np.diff(times) / step + 0.4), 1), 1).astype(int)
            places = np.cumsum(counts) - counts
            logged = np.zeros(counts.sum(), bool)
            logged[places] = True
            filled = np.interp(np.arange(len(logged)), places, times)
            found.append(Run(np.repeat(own, counts), filled, logged))
        return found
