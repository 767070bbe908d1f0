"""How much delay or drift a controller survives."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from poise.control.problem import Problem
from poise.core.controller import Controller
from poise.core.errors import InputError, unknown
from poise.core.random import Seed, episode_seeds
from poise.core.scoring import LANES, lanes_for, run_episodes
from poise.core.simulator import Simulator
from poise.evaluation.scenarios import Suite, plants, scenario, suites_of

SURVIVES = 0.95
"""The share of episodes that must succeed."""
_STEPS = 32
_WIDEST_FACTOR = 4.0


@dataclass(frozen=True)
class Margin:
    """The values of one parameter that a controller survives, with the rig's others as set.

    Both ends are None if it fails at the set value. An end that is `open` is only as far as the
    search went.
    """

    controller: str
    parameter: str
    unit: str
    nominal: float
    low: float | None
    high: float | None
    low_open: bool = False
    high_open: bool = False


def margin_parameters(problem: Problem) -> tuple[str, ...]:
    rig, task = problem.rig, problem.task
    if task.margins is None:
        varied = (
            n for n in rig.parameters if n in problem.ranges and n != "delay" and rig.values[n]
        )
        return ("delay", *varied)
    known = rig.parameters | task.parameters
    for name in task.margins:
        if name not in known:
            place = task.place.line_with("margins")
            raise InputError(place.says(unknown("The rig", "parameter", name, known)))
    return task.margins


def deepest(problem: Problem) -> int:
    """The length of delay line that the search for a delay margin needs."""
    longest = scenario(problem, Suite(), {"delay": problem.rig.longest_delay})
    return max(plants(problem, [longest])[0].depth, problem.simulator.depth)


class _Trials:
    """The same episodes at any value of a parameter, each run at most once."""

    def __init__(
        self,
        plant_at: Callable[[float], Simulator],
        controller: Controller,
        seeds: Seed,
        lanes: int,
    ) -> None:
        self._plant_at, self._controller, self._seeds = plant_at, controller, seeds
        self._lanes, self.every = lanes, np.arange(len(seeds[0]))
        self._successes: dict[float, np.ndarray] = defaultdict(lambda: self.every * np.nan)

    def misses(self, value: float, among: np.ndarray) -> np.ndarray:
        """The episodes known to miss, once those `among`, and any that fill a batch, have run."""
        successes = self._successes[value]
        waiting = np.flatnonzero(np.isnan(successes))
        wanted = np.isin(waiting, among)
        count = math.ceil(wanted.sum() / self._lanes) * self._lanes
        if len(due := waiting[np.argsort(~wanted, stable=True)][:count]):
            try:
                plant = self._plant_at(value)
            except InputError:  # not a possible value
                return self.every
            seeds = self._seeds[0][due], self._seeds[1][due]
            successes[due] = run_episodes(plant, self._controller, seeds)[0].succeeded
        return np.flatnonzero(successes == 0)

    def survives(self, value: float, among: np.ndarray) -> bool:
        return len(self.misses(value, among)) <= (1 - SURVIVES) * len(self.every)


def _furthest(trials: _Trials, value_at: Callable[[float], float]) -> float | None:
    """The share of the way, from 0 to 1, at which it survives and a step further does not.

    What misses at one value mostly misses further out too. So the bisection tries only the episodes
    that missed at its outer end, and its answer is then confirmed on all.
    """
    good, bad, suspects = 0, _STEPS, trials.every
    while bad - good > 1:
        middle = (good + bad) // 2
        if trials.survives(value_at(middle / _STEPS), suspects):
            good = middle
        else:
            bad, suspects = middle, trials.misses(value_at(middle / _STEPS), suspects)
    inwards = (step / _STEPS for step in range(bad if bad == _STEPS else good, -1, -1))
    return next((x for x in inwards if trials.survives(value_at(x), trials.every)), None)


def margin(problem: Problem, label: str, controller: Controller, name: str, seed: int) -> Margin:
    """Search `delay` up to the rig's longest, and any other from a quarter to fourfold."""
    declared = (problem.rig.parameters | problem.task.parameters)[name]
    nominal = {**problem.rig.values, **problem.task.values}[name]
    depth, detects = deepest(problem), problem.detects_for(controller)
    first = next(iter(suites_of(problem.task).values()))
    suite = Suite(first.settings, vary="task" if first.vary else False)

    def plant_at(value: float) -> Simulator:
        plant = plants(problem, [scenario(problem, suite, {name: value})], depth)[0]
        return replace(plant, detects=detects)

    lanes = lanes_for(replace(problem.simulator, detects=detects), controller)
    trials = _Trials(plant_at, controller, episode_seeds(seed, "evaluation", LANES), lanes)

    def end(value_at: Callable[[float], float]) -> tuple[float | None, bool]:
        share = _furthest(trials, value_at)
        return None if share is None else value_at(share), share == 1.0

    low, low_open, high, high_open = None, False, None, False
    if name != "delay" and trials.survives(nominal, trials.every):
        low, low_open = end(lambda share: nominal * math.pow(_WIDEST_FACTOR, -share))
        high, high_open = end(lambda share: nominal * math.pow(_WIDEST_FACTOR, share))
    elif name == "delay" and trials.survives(nominal, trials.every[:1]):  # a batch is enough here
        high, high_open = end(lambda share: nominal + share * (problem.rig.longest_delay - nominal))
        low = None if high is None else nominal
    return Margin(label, name, declared.unit, nominal, low, high, low_open, high_open)
