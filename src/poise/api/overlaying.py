"""`poise overlay`."""

import itertools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from poise.api.loading import RigLike, TaskLike, load_problem
from poise.api.running import plain_errors
from poise.core.errors import InputError
from poise.core.files import write_whole
from poise.core.settings import Settings
from poise.core.units import quantity
from poise.evaluation.responses import responses
from poise.evaluation.scenarios import Suite, plants, scenario
from poise.runtime.recorder import read_log
from poise.views.overlay import overlay_png

_MOST_STRETCHES = 4
_MOST_STEPS = 100_000


@dataclass(frozen=True)
class Overlay:
    picture: Path
    differences: dict[str, float]
    """For each sensor, the root mean square of the rig's reading less the model's."""
    motions: dict[str, float]
    """The same for the rig's reading less its first."""
    units: dict[str, str]

    def as_json(self) -> dict[str, Any]:
        return {
            "picture": str(self.picture),
            "differences": self.differences,
            "motions": self.motions,
        }

    def summary(self) -> list[str]:
        return [
            f"{name}: rig and model differ by {quantity(self.differences[name], unit)} rms, in a "
            f"motion of {quantity(self.motions[name], unit)}."
            for name, unit in self.units.items()
        ] + [f"Both are drawn in {self.picture}."]


def _stretches(table: dict[str, np.ndarray], steps: int) -> list[np.ndarray]:
    """The first rows of each episode in which the rig was probed or controlled."""
    driven = np.isin(table["phase"], ("probe", "engaged"))
    episodes = np.unique(table["episode"][driven])
    found = (np.flatnonzero(driven & (table["episode"] == one))[:steps] for one in episodes)
    return list(itertools.islice((rows for rows in found if len(rows) > 1), _MOST_STRETCHES))


def overlay(
    rig: RigLike,
    log: str | Path,
    *,
    seconds: float = 2.0,
    task: TaskLike = None,
    settings: Settings = (),
    config: str | Path | None = None,
) -> Overlay:
    """Drive the model with a log's commands, and draw its readings over the rig's.

    The model starts at rest, but for the state variables that a sensor reads directly.

    Args:
        rig, task, settings, config: As in `evaluate`.
        log: The folder of a run or a calibration, into which the picture goes.
        seconds: How much of each episode is drawn.
    """
    with plain_errors():
        opened = read_log(log)
        table, period = opened.table(), opened.about["period"]
    problem = load_problem(rig, task=task, settings=settings, config=config)
    model = problem.rig
    sensors = [name for name, one in model.sensors.items() if name in table and not one.image]
    if not sensors or model.actuators.keys() - table.keys():
        raise InputError(f"{log} does not hold this rig's signals: it is of {opened.about['rig']}.")
    if not period < seconds < math.inf:
        raise InputError(
            f"--seconds must be longer than the period of {period:g} s, not {seconds}."
        )
    stretches = _stretches(table, min(math.ceil(seconds / period), _MOST_STEPS))
    if not stretches:
        raise InputError(f"{log} has no stretch in which the rig was engaged or probed.")
    rows = np.array([np.resize(one, max(map(len, stretches))) for one in stretches])
    plant = plants(problem, [scenario(problem, Suite(), {})])[0].at_period(period)
    direct = [name for name in sensors if name in model.State.variables]
    commands = {name: table[name][rows] for name in model.actuators}
    modelled = responses(plant, sensors, commands, {n: table[n][rows[:, 0]] for n in direct})
    pairs = {
        name: [(table[name][one], modelled[name][k, : len(one)]) for k, one in enumerate(stretches)]
        for name in sensors
    }

    def rms(parts: Any) -> float:
        values = np.concatenate(list(parts), axis=None)
        return float(np.sqrt(np.mean(values[np.isfinite(values)] ** 2)))

    units = {name: model.unit(name) for name in sensors}
    names = (Path(log, f"overlay{f'-{n}' if n > 1 else ''}.png") for n in itertools.count(1))
    picture = next(name for name in names if not name.exists())
    write_whole(picture, overlay_png(pairs, units, period))
    return Overlay(
        picture,
        {name: rms(a - b for a, b in each) for name, each in pairs.items()},
        {name: rms(a - a[0] for a, _ in each) for name, each in pairs.items()},
        units,
    )
