"""Controllers side by side on the same episodes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from poise.control.problem import Problem
from poise.core.compiling import side_by_side
from poise.core.controller import Controller
from poise.core.errors import InputError
from poise.core.random import episode_seeds
from poise.core.scoring import Scores, run_episodes
from poise.core.trace import Trace
from poise.evaluation.margins import Margin, deepest, margin, margin_parameters
from poise.evaluation.scenarios import Scenario, plants
from poise.evaluation.statistics import summary, wilson

MAX_EPISODES = 1_000_000
MAX_TICKS = 5e10
_TICKS_A_SECOND = 1e7


@dataclass(frozen=True)
class Result:
    """One controller in one scenario. A metric is None where no episode counts for it."""

    controller: str
    scenario: str
    episodes: int
    successes: int
    interval: tuple[float, float]
    metrics: dict[str, float | None]
    error: str | None = None
    """What went wrong, if the controller raised or the numbers stopped being finite."""


@dataclass(frozen=True)
class Comparison:
    """Results in the order of the controllers, then of the scenarios."""

    results: list[Result]
    units: dict[str, str]
    """The unit of each metric."""
    margins: list[Margin] = field(default_factory=list)
    traces: dict[str, Trace] = field(default_factory=dict, repr=False)
    """Each controller's first episode of the first scenario."""

    @property
    def best(self) -> str | None:
        """The controller with the most successes, and then the highest return, if any succeeded."""
        totals: dict[str, Any] = {}
        for result in self.results:
            score = np.array([result.successes, result.metrics.get("return") or 0.0])
            totals[result.controller] = totals.get(result.controller, 0) + score
        name = max(totals, key=lambda name: tuple(totals[name]))
        return name if totals[name][0] else None

    def as_json(self) -> dict[str, Any]:
        return {
            "results": [asdict(result) for result in self.results],
            "best": self.best,
            "units": self.units,
            "margins": [asdict(found) for found in self.margins],
        }


def require_feasible(chosen: Sequence[Scenario], controllers: int, episodes: int) -> None:
    if not 1 <= episodes <= MAX_EPISODES:
        raise InputError(f"episodes must be from 1 to {MAX_EPISODES:,}, not {episodes:,}.")
    ticks = controllers * episodes * sum(one.task.duration / one.rig.period for one in chosen)
    if ticks > MAX_TICKS:
        raise InputError(
            f"That evaluation is {ticks:.2g} ticks, about {ticks / _TICKS_A_SECOND / 3600:.1f} "
            f"hours; the limit is {MAX_TICKS:.0g}. Use fewer episodes, scenarios or controllers."
        )


def _result(name: str, scenario: str, scores: Scores) -> Result:
    episodes, successes = len(scores.succeeded), int(np.sum(scores.succeeded))
    metrics = {key: summary(metric, scores.failed) for key, metric in scores.metrics.items()}
    error = None
    if diverged := int(np.sum(scores.diverged)):
        error = f"a command or the state was NaN or infinite in {diverged:,} episodes"
    return Result(name, scenario, episodes, successes, wilson(successes, episodes), metrics, error)


def compare(
    problem: Problem,
    controllers: Mapping[str, Controller],
    chosen: Sequence[Scenario],
    *,
    episodes: int,
    seed: int,
    margins: bool = False,
    progress: Callable[[str], None] = lambda message: None,
) -> Comparison:
    """Run every controller through the same starts, noise and disturbances of every scenario."""
    require_feasible(chosen, len(controllers), episodes)
    seeds = episode_seeds(seed, "evaluation", episodes)
    simulators = plants(problem, chosen, deepest(problem) if margins else 1)
    units: dict[str, str] = {}
    traces: dict[str, Trace] = {}

    def judged(job: tuple[int, str]) -> Result:
        index, name = job
        scores, trace = run_episodes(simulators[index], controllers[name], seeds)
        units.update({key: metric.unit for key, metric in scores.metrics.items()})
        if index == 0:
            traces[name] = trace
        return _result(name, chosen[index].name, scores)

    progress(f"Evaluating {', '.join(controllers)} on {episodes:,} episodes a scenario")
    # Scenario by scenario, so that threads begin by compiling different controllers.
    jobs = [(index, name) for index in range(len(chosen)) for name in controllers]
    done = dict(zip(jobs, side_by_side(judged, jobs), strict=True))
    results = [done[index, name] for name in controllers for index in range(len(chosen))]
    found: list[Margin] = []
    if margins:
        names = margin_parameters(problem)
        progress(f"Finding the margins of {', '.join(names)}")
        searches = [(label, name) for label in controllers for name in names]
        found = side_by_side(
            lambda job: margin(problem, job[0], controllers[job[0]], job[1], seed), searches
        )
    return Comparison(results, units, found, {name: traces[name] for name in controllers})
