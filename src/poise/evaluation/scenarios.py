"""Suites of scenarios: changes to the plant that the controllers were not designed for."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from poise.control.problem import Problem
from poise.core.compiling import compiled
from poise.core.errors import InputError, Problems
from poise.core.parameters import Range
from poise.core.random import episode_seeds
from poise.core.rig import Rig
from poise.core.settings import configure, folded
from poise.core.simulator import Simulator, depth_needed, ticks_in
from poise.core.task import Task
from poise.core.verify import verify_values

MAX_SCENARIOS = 1_000


@dataclass(frozen=True)
class Suite:
    """One scenario for each combination of the values in `sweep`, all with `settings`.

    With `cases`, there is such a set for each: a name, and further settings.

    With `vary`, each episode draws the other parameters from their ranges, as in training; with
    "task" it draws only the task's, such as a goal's target. Otherwise they stay at their set
    values. A value may be relative, such as "0.7x".
    """

    settings: Mapping[str, Any] = field(default_factory=dict)
    sweep: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    vary: bool | Literal["task"] = False
    cases: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)


class Scenario(NamedTuple):
    name: str
    swept: dict[str, Any]
    rig: Rig
    task: Task
    ranges: dict[str, Range]


def suites_of(task: Task) -> Mapping[str, Suite]:
    """The task's own suites, or else the two that any task has."""
    return task.suites or {"varied": Suite(vary=True), "nominal": Suite(vary="task")}


def axes(sweep: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Each key's values as a list. Text is split at commas."""
    found = {}
    for key, given in sweep.items():
        if isinstance(given, str):
            given = [value.strip() for value in given.split(",") if value.strip()]
        found[key] = list(dict.fromkeys(given)) if isinstance(given, Iterable) else [given]
        if not found[key]:
            raise InputError(f"The sweep over {key} has no values. Write {key}=A,B,C.")
    return found


def scenario(problem: Problem, suite: Suite, swept: Mapping[str, Any], name: str = "") -> Scenario:
    rig, task, ranges = problem.rig, problem.task, problem.ranges
    fixed = (
        {} if suite.vary is True else rig.values if suite.vary else {**rig.values, **task.values}
    )
    ranges = {key: (fixed[key],) * 2 if key in fixed else span for key, span in ranges.items()}
    swept_keys = {folded(key) for key in swept}
    settings = {k: v for k, v in suite.settings.items() if folded(k) not in swept_keys} | dict(
        swept
    )
    with Problems() as problems:
        rig, task, ranges = configure(rig, task, ranges, settings, problems, pin=True)
        if (rig.period, rig.control_period) != (problem.rig.period, problem.rig.control_period):
            raise InputError(
                "A controller is made for one period, so use --set for it, not a sweep."
            )
        verify_values(rig, task, problems)
    label = " ".join(f"{key}={value}" for key, value in swept.items())
    return Scenario(label or name, dict(swept), rig, task, ranges)


def scenarios(
    problem: Problem, name: str, suite: Suite, sweep: Mapping[str, Any]
) -> list[Scenario]:
    """The suite's scenarios, crossed with a further `sweep`, which wins where both have a key."""
    extra = axes(sweep)
    taken = {folded(key) for key in extra}
    swept = {key: values for key, values in axes(suite.sweep).items() if folded(key) not in taken}
    swept |= extra
    cases = suite.cases or {"": {}}
    count = len(cases) * math.prod(len(values) for values in swept.values())
    if count > MAX_SCENARIOS:
        raise InputError(f"That sweep is {count:,} scenarios; the limit is {MAX_SCENARIOS:,}.")
    found = []
    with Problems() as problems:
        for case, *values in itertools.product(cases, *swept.values()):
            own = Suite({**suite.settings, **cases[case]}, vary=suite.vary)
            with problems.noted():
                one = scenario(problem, own, dict(zip(swept, values, strict=True)), case or name)
                found.append(one._replace(name=f"{case} {one.name}") if case and swept else one)
    return found


def plants(problem: Problem, chosen: Sequence[Scenario], depth: int = 1) -> list[Simulator]:
    """A simulator for each scenario, with delay lines of one length so that they compile once."""
    stride = ticks_in(problem.rig.decision_period, problem.rig.period, "control_period")
    depth = max(depth, *(depth_needed(one.rig, one.ranges, stride) for one in chosen))
    base = problem.simulator
    return [
        dataclasses.replace(
            base,
            rig=one.rig.replace({"substeps": one.rig.substeps or base.rig.substeps}),
            task=one.task,
            ranges=one.ranges,
            depth=depth,
            detects=True,
        )
        for one in chosen
    ]


def first_episode(problem: Problem, chosen: Scenario, seed: int) -> tuple[Rig, Task]:
    """The rig and the task, with their parameters and tables, in an evaluation's first episode."""
    simulator, seeds = plants(problem, [chosen])[0], episode_seeds(seed, "evaluation", 1)
    simulator = dataclasses.replace(simulator, pool=simulator.tables_for(seeds))
    drawn = compiled(lambda plant: plant.begin((seeds[0][0], seeds[1][0]), 0).drawn)(simulator)
    return simulator.parts({name: float(value) for name, value in drawn.items()}, 0)
