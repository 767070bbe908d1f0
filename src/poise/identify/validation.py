"""How well a model simulates logs that it was not fitted to."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from poise.identify.evidence import Window
from poise.identify.predictor import followed
from poise.identify.solving import Solver

WELL, PARTLY = 0.9, 0.6
"""The shares of a reading's motion that a model explains."""
WARM_UP = 50
"""The most rows from which the state is estimated before the model is first left to itself."""
_GROWTH = 2.0
"""An unstable model runs for this many of its time constants."""
_CHUNK = 4096

Grade = Literal["well", "partly", "badly", "still"]


class Score(NamedTuple):
    rmse: float
    motion: float
    """The error of a model that has the reading stay as it is: at its mean, or at its start."""
    explained: float | None
    """The share of the motion's variance, with the noise set aside. None if it is still."""

    @property
    def grade(self) -> Grade:
        if self.explained is None:
            return "still"
        return (
            "well" if self.explained >= WELL else "partly" if self.explained >= PARTLY else "badly"
        )


@dataclass(frozen=True)
class Validation:
    scores: dict[str, Score]
    horizon: float | None
    """Seconds for which the model ran by itself each time; None if for each whole run."""
    rows: np.ndarray
    """Of the evidence."""
    simulated: np.ndarray
    """The model's readings at those rows. NaN where it was not on its own."""
    jolts: int

    def as_json(self) -> dict[str, object]:
        sensors = {name: one._asdict() | {"grade": one.grade} for name, one in self.scores.items()}
        return {
            "rows": len(self.rows),
            "horizon": self.horizon,
            "jolts": self.jolts,
            "sensors": sensors,
        }


def _simulated(
    solver: Solver, rows: np.ndarray, placed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    evidence, values = solver.evidence, solver.unknowns.values(solver.point)
    evidence.inputs.prepare(values)
    size = _CHUNK * 2 ** max(math.ceil(math.log2(len(rows) / _CHUNK)), 0)
    live = np.arange(size) < len(rows)
    batch = evidence.batch(np.resize(rows, size)[None], live[None], evidence.shifts(values))
    placed = np.resize(placed, (size, placed.shape[1]))[None]
    found = followed(solver.model, values, placed[:, 0], batch, None, placed)
    return found[0][0, live], found[1][0, live]


def validate(fitted: Solver, spans: Sequence[Window], longest: float) -> Validation:
    """From states that the filter estimates, the model runs on the commands alone.

    One that does not forget its start is put back on the log every `longest` seconds, or sooner
    if it is unstable. A run ends early at a jolt.
    """
    solver, evidence, growth = fitted.fork(fitted.point), fitted.evidence, fitted.growth()
    whole = not fitted.tuner.disturbed or fitted.forgets(spans)
    interval = float(np.median(evidence.intervals))
    horizon = max(round(min(_GROWTH / max(growth, 1e-9), longest / interval)), 2)
    runs = spans if whole else evidence.windows(spans)
    firsts = [
        x.start + min(WARM_UP - 1, (x.stop - x.start) // 4, evidence.length - 1) for x in runs
    ]
    solver.starts = {}
    solver.use([x._replace(stop=k + 1) if whole else x for x, k in zip(runs, firsts, strict=True)])
    solver.linearise()
    states, jolted = solver.estimates()
    parts, anchored = [], np.zeros(len(states), bool)
    for first, (start, stop, _) in zip(firsts, runs, strict=True):
        anchored[start:first], jolted[start:first] = True, False
        anchored[first : stop : stop if whole else horizon + 1] = True
        parts.append(np.arange(start, stop))
    rows = np.concatenate(parts)
    anchored, jolted = anchored[rows], jolted[rows] & (not whole)
    expected, errors = _simulated(solver, rows, np.where(anchored[:, None], states[rows], np.nan))
    begun = np.maximum.accumulate(np.where(anchored, np.arange(len(rows)), 0))
    knocks = np.cumsum(jolted)
    alone = ~anchored & (knocks == (knocks - jolted)[begun])
    readings = evidence.shifted(rows, evidence.shifts(solver.unknowns.values(solver.point)))
    # A model that has blown up is as wrong as can be, and a saturated sensor agrees exactly.
    errors = np.where(np.isfinite(expected), np.nan_to_num(errors), 1e12) + 0 * readings
    # The state that it starts from has some of the noise in it, which grows with the model.
    grown = 1 + max(math.expm1(2 * min(growth * horizon, 20)), 0) / horizon * (not whole)
    floors = solver.tuner.of_sensors
    scores = {}
    for name, _ in evidence.sensors:
        own = np.array(evidence.entries) == name
        counted = alone[:, None] & own & np.isfinite(readings)
        if counted.any():
            level = np.nanmean(readings[:, own], axis=0) if whole else expected[begun][:, own]
            moved = np.zeros(readings.shape)
            moved[:, own] = readings[:, own] - level
            if evidence.rig.wraps(name):
                moved = np.angle(np.exp(1j * np.nan_to_num(moved)))
            miss, motion = (
                float(np.mean(x[counted].clip(-1e12, 1e12) ** 2)) for x in (errors, moved)
            )
            scores[name] = _score(miss, motion, float(floors[own].mean()), grown)
    shown = np.where(alone[:, None], expected, np.nan)
    return Validation(scores, None if whole else horizon * interval, rows, shown, int(jolted.sum()))


def _score(miss: float, motion: float, noise: float, grown: float) -> Score:
    real, excess = motion - noise, max(miss - grown * noise, 0.0)
    still = real <= 2 * noise + 1e-24 and excess <= 2 * noise + 1e-24
    explained = None if still else 1 - excess / max(real, noise, 1e-24)
    return Score(math.sqrt(miss), math.sqrt(motion), explained)
