"""Controllers side by side on the same episodes."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from poise.control.problem import Problem
from poise.core.compiling import side_by_side
from poise.core.controller import Controller
from poise.core.errors import InputError
from poise.core.random import Seed, episode_seeds
from poise.core.scoring import run_episodes
from poise.core.simulator import Simulator
from poise.core.trace import Trace
from poise.evaluation.hosted import Hosted, run_hosted
from poise.evaluation.margins import Margin, deepest, margin, margin_parameters
from poise.evaluation.misses import misses_in_words
from poise.evaluation.scenarios import Scenario, plants
from poise.evaluation.statistics import clearly_higher, paired_difference, summary, wilson
from poise.evaluation.twins import TwinDevice, on_host
from poise.runtime import Twin

MAX_EPISODES = 1_000_000
MAX_TICKS = 5e10
_TICKS_A_SECOND = 1e7


@dataclass(frozen=True)
class Broken:
    """A controller that could not be made. It keeps its rows, as failures."""

    error: str


Entrant = Controller | Hosted | Broken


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
    misses: str | None = None
    """How the episodes that did not succeed ended, and what sets them apart."""
    difference: tuple[float, float, float] | None = None
    """Its success rate less the first controller's, paired, and the ends of the 95% interval."""
    detector: str | None = None
    """For a controller that reads one: "opencv" on rendered frames, or the "stand-in"."""


@dataclass(frozen=True)
class Comparison:
    """Results in the order of the controllers, then of the scenarios."""

    results: list[Result]
    units: dict[str, str]
    """The unit of each metric."""
    best: str | None
    """The controller with the most successes, and then the highest return, if any succeeded."""
    tied: list[str]
    """Those whose paired difference from the best, in successes or else return, may be chance."""
    margins: list[Margin]
    traces: dict[str, Trace] = field(repr=False)
    """Each controller's first episode of the first scenario."""
    first_miss: Trace | None = field(repr=False)
    """The first episode of that scenario in which the best controller did not succeed."""
    twin: bool = False
    """Whether the episodes were on the rig's twin."""

    def as_json(self) -> dict[str, Any]:
        return {
            "results": [asdict(result) for result in self.results],
            "twin": self.twin,
            "best": self.best,
            "tied": self.tied,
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


class _Judged(NamedTuple):
    result: Result
    succeeded: np.ndarray
    returns: np.ndarray
    units: dict[str, str]
    trace: Trace | None


def _judged(
    name: str,
    controller: Entrant,
    scenario: str,
    simulator: Simulator,
    seeds: Seed,
    twin: Twin | None,
) -> _Judged:
    episodes, error = len(seeds[0]), None
    if isinstance(controller, Broken):
        result = Result(name, scenario, episodes, 0, wilson(0, episodes), {}, controller.error)
        return _Judged(result, np.zeros(episodes), np.zeros(episodes), {}, None)
    if twin is not None:
        hosted = controller if isinstance(controller, Hosted) else on_host(simulator, controller)
        device = functools.partial(TwinDevice, twin)
        scores, trace, error = run_hosted(replace(simulator, detects=False), hosted, seeds, device)
    elif isinstance(controller, Hosted):
        scores, trace, error = run_hosted(simulator, controller, seeds)
    else:
        scores, trace = run_episodes(simulator, controller, seeds)
    if not error and (diverged := int(np.sum(scores.diverged))):
        error = f"a command or the state was NaN or infinite in {diverged:,} episodes."
    successes = int(np.sum(scores.succeeded))
    metrics = {key: summary(metric, scores.failed) for key, metric in scores.metrics.items()}
    result = Result(
        name,
        scenario,
        episodes,
        successes,
        wilson(successes, episodes),
        metrics,
        error,
        misses_in_words(scores),
    )
    units = {key: metric.unit for key, metric in scores.metrics.items()}
    return _Judged(result, scores.succeeded, scores.metrics["return"].value, units, trace)


def _ranking(judged: Mapping[str, list[_Judged]]) -> tuple[str | None, list[str]]:
    # Scenarios share their seeds, so an episode's outcomes in all of them are one sample.
    successes = {n: np.sum([one.succeeded for one in own], axis=0) for n, own in judged.items()}
    returns = {
        n: np.sum([one.returns for one in own], axis=0, dtype=float) for n, own in judged.items()
    }
    best = max(judged, key=lambda name: (successes[name].sum(), returns[name].sum()))
    if not successes[best].any():
        return None, []

    def beaten(name: str) -> bool:
        by = returns if successes[name].sum() == successes[best].sum() else successes
        return clearly_higher(by[best], by[name])

    return best, [name for name in judged if name != best and not beaten(name)]


def _detector(problem: Problem, controller: Entrant, twin: bool) -> str | None:
    if isinstance(controller, Broken) or not (detectors := problem.rig.detectors):
        return None
    ignored = (
        controller.ignores if isinstance(controller, Hosted) else problem.ignored_by(controller)
    )
    cameras = [one.camera for name, one in detectors.items() if name not in ignored]
    if not cameras:
        return None
    return "opencv" if twin or problem.rig.sensors.keys() >= set(cameras) else "stand-in"


def compare(
    problem: Problem,
    controllers: Mapping[str, Entrant],
    chosen: Sequence[Scenario],
    *,
    episodes: int,
    seed: int,
    margins: bool = False,
    twin: Twin | None = None,
    progress: Callable[[str], None] = lambda message: None,
) -> Comparison:
    """Run every controller through the same starts, noise and disturbances of every scenario."""
    require_feasible(chosen, len(controllers), episodes)
    seeds = episode_seeds(seed, "evaluation", episodes)
    simulators = plants(problem, chosen, deepest(problem) if margins else 1)
    traced = {name: one for name, one in controllers.items() if isinstance(one, Controller)}
    if twin is not None:
        blind = Broken("it is a teacher that needs the simulator's true state, so not on the twin.")
        controllers = {**controllers, **{n: blind for n, c in traced.items() if c.needs_truth}}
        traced = {}
    # Where it makes no difference, the program without detectors is the one that training compiled.
    detects = {name: problem.detects_for(one) for name, one in traced.items()}

    def plant(index: int, name: str) -> Simulator:
        return replace(simulators[index], detects=detects.get(name, True))

    def judge(job: tuple[int, str]) -> _Judged:
        index, name = job
        scenario = chosen[index].name
        if twin is not None or isinstance(controllers[name], Hosted):
            how = "on the twin" if twin else "plain Python"
            progress(f"{name} in {scenario}: {how}, so one episode at a time")
        found = _judged(name, controllers[name], scenario, plant(index, name), seeds, twin)
        return found._replace(trace=None) if index else found

    progress(f"Evaluating {', '.join(controllers)} on {episodes:,} episodes a scenario")
    # Scenario by scenario, so that threads begin by compiling different controllers.
    jobs = [(index, name) for index in range(len(chosen)) for name in traced]
    done = dict(zip(jobs, side_by_side(judge, jobs), strict=True))
    judged = {
        name: [done.get((index, name)) or judge((index, name)) for index in range(len(chosen))]
        for name in controllers
    }
    found: list[Margin] = []
    if margins:
        names = margin_parameters(problem)
        progress(f"Finding the margins of {', '.join(names)}")
        searches = [(label, name) for label in traced for name in names]
        found = side_by_side(
            lambda job: margin(problem, job[0], traced[job[0]], job[1], seed), searches
        )
    everything = [one for own in judged.values() for one in own]
    units = {key: unit for one in everything for key, unit in one.units.items()}
    results, firsts = [], next(iter(judged.values()))
    for name, own in judged.items():
        detector = _detector(problem, controllers[name], twin is not None)
        for one, first in zip(own, firsts, strict=True):
            paired = None if one is first else paired_difference(one.succeeded, first.succeeded)
            metrics = dict.fromkeys(units) | one.result.metrics
            results.append(
                replace(one.result, metrics=metrics, difference=paired, detector=detector)
            )
    traces = {name: own[0].trace for name, own in judged.items() if own[0].trace is not None}
    (best, tied), first_miss = _ranking(judged), None
    if best in traced and len(missed := np.flatnonzero(~judged[best][0].succeeded)):
        alone = seeds[0][missed[:1]], seeds[1][missed[:1]]
        first_miss = run_episodes(plant(0, best), traced[best], alone)[1]
    return Comparison(results, units, best, tied, found, traces, first_miss, twin is not None)
