"""How much delay or drift a controller survives."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from poise.control.problem import Problem
from poise.core.controller import Controller
from poise.core.errors import InputError, unknown
from poise.core.random import episode_seeds
from poise.core.scoring import LANES, run_episodes
from poise.evaluation.scenarios import Suite, plants, scenario, suites_of

SURVIVES = 0.95
"""The share of episodes that must succeed."""
_HALVINGS = 5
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


def _furthest(survives: Callable[[float], bool], value_at: Callable[[float], float]) -> float:
    """The share of the way, from 0 to 1, up to which it survives, by bisection."""
    good, bad = 0.0, 1.0
    for _ in range(_HALVINGS):
        middle = (good + bad) / 2
        good, bad = (middle, bad) if survives(value_at(middle)) else (good, middle)
    return 1.0 if bad == 1.0 and survives(value_at(1.0)) else good


def margin(problem: Problem, label: str, controller: Controller, name: str, seed: int) -> Margin:
    """Search `delay` up to the rig's longest, and any other from a quarter to fourfold."""
    declared = (problem.rig.parameters | problem.task.parameters)[name]
    nominal = {**problem.rig.values, **problem.task.values}[name]
    seeds, depth = episode_seeds(seed, "evaluation", LANES), deepest(problem)
    first = next(iter(suites_of(problem.task).values()))
    suite = Suite(first.settings, vary="task" if first.vary else False)

    def survives(value: float) -> bool:
        try:
            plant = plants(problem, [scenario(problem, suite, {name: value})], depth)[0]
        except InputError:  # not a possible value
            return False
        return run_episodes(plant, controller, seeds)[0].success_rate >= SURVIVES

    def end(value_at: Callable[[float], float]) -> tuple[float, bool]:
        share = _furthest(survives, value_at)
        return value_at(share), share == 1.0

    if not survives(nominal):
        return Margin(label, name, declared.unit, nominal, None, None)
    if name == "delay":
        low, low_open = nominal, False
        high, high_open = end(lambda share: nominal + share * (problem.rig.longest_delay - nominal))
    else:
        low, low_open = end(lambda share: nominal * math.pow(_WIDEST_FACTOR, -share))
        high, high_open = end(lambda share: nominal * math.pow(_WIDEST_FACTOR, share))
    return Margin(label, name, declared.unit, nominal, low, high, low_open, high_open)
