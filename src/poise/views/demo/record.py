"""What a demo has done: its latest decisions for the plots, and totals for the summary."""

import collections
import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from poise.control.problem import Problem
from poise.core.layout import Layout, size_of, unpack
from poise.core.units import quantity

_MOST_PARTS = 8
"""Of one array, for plots."""
_MOST_ROWS = 20_000


def channels(problem: Problem) -> Layout:
    rig = problem.rig
    pictures = [name for name, sensor in rig.sensors.items() if sensor.image]
    shapes = {
        "signal": {n: shape for n, shape in problem.signals.items() if n not in pictures},
        "command": {name: one.shape for name, one in rig.actuators.items()},
        "state": {name: one.shape for name, one in rig.State.variables.items()},
    }
    sizes = {
        f"{kind} {name}": min(math.prod(shape), _MOST_PARTS)
        for kind, named in shapes.items()
        for name, shape in named.items()
    }
    for name, goal in problem.task.goals.items():
        sizes[f"error {name}"] = math.prod((problem.signals | shapes["state"])[goal.quantity])
    return (*((name, (size,)) for name, size in sizes.items()), ("reward", (1,)))


@dataclass(frozen=True)
class Summary:
    controller: str | None
    """The last one in charge."""
    steps: int
    simulated_seconds: float
    wall_seconds: float
    """From the first decision on, so without designing and compiling that one's controller."""
    episodes: int
    """Those begun, the last of which may not have ended."""
    endings: dict[str, int]
    mean_reward: float | None
    rms_errors: dict[str, float]
    """For each goal, over all steps."""
    units: dict[str, str]
    error: str | None
    """Why a controller last had to stop."""

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def lines(self) -> list[str]:
        if not self.steps:
            return [self.error or "No step was taken."]
        ended = ", ".join(f"{count:,} {ending}" for ending, count in self.endings.items())
        errors = (f"{n} {quantity(x, self.units[n])}" for n, x in self.rms_errors.items())
        return [
            f"{self.controller}: {self.steps:,} steps, {quantity(self.simulated_seconds, 's')} "
            f"simulated in {quantity(self.wall_seconds, 's')}.",
            f"Episodes: {self.episodes:,} begun, {ended or 'none ended'}.",
            f"Mean reward a step: {quantity(self.mean_reward)}.",
            *[f"RMS error: {', '.join(errors)}."] * bool(self.rms_errors),
            *filter(None, [self.error]),
        ]


class Record:
    def __init__(self, problem: Problem) -> None:
        self.channels, period = channels(problem), problem.rig.decision_period
        self.window = min(problem.task.duration, max(10.0, 150 * period), _MOST_ROWS * period)
        """The seconds that are kept."""
        self.steps, self.seconds = 0, 0.0
        self.endings: collections.Counter[str] = collections.Counter()
        self._kept: collections.deque[tuple[np.ndarray, np.ndarray]] = collections.deque()
        self._counted, self._sums = 0, np.zeros((2, size_of(self.channels)))

    def add(self, rows: np.ndarray, period: float) -> None:
        times = self.seconds + period * np.arange(len(rows))
        self.steps, self.seconds = self.steps + len(rows), self.seconds + period * len(rows)
        finite = np.isfinite(rows).all(axis=1)
        if finite.any():
            rows = rows[finite].astype(float)
            self._kept.append((times[finite], rows))
            self._counted += len(rows)
            self._sums += rows.sum(axis=0), (rows**2).sum(axis=0)
            while self._kept[0][0][-1] < self._kept[-1][0][-1] - self.window:
                self._kept.popleft()

    def recent(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The times of the latest decisions, and each channel with a row for each."""
        if not self._kept:
            return np.zeros(0), unpack(self._sums[:0], self.channels)
        times, rows = map(np.concatenate, zip(*self._kept, strict=True))
        self._kept = collections.deque([(times, rows)])
        inside = times >= times[-1] - self.window
        self._kept[0] = times, rows = times[inside], rows[inside]
        return times, unpack(rows, self.channels)

    def means(self) -> tuple[float | None, dict[str, float]]:
        """Of the reward, and the root of that of each goal's squared error."""
        if not self._counted:
            return None, {}
        means = unpack(self._sums / self._counted, self.channels)
        goals = {name[6:]: x for name, x in means.items() if name.startswith("error ")}
        return float(means["reward"][0, 0]), {n: math.sqrt(x[1].mean()) for n, x in goals.items()}
