"""What every stage of a recipe has in common."""

import abc
import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax
import numpy as np

from poise.control.problem import Problem
from poise.core.controller import Controller
from poise.core.errors import InputError, Problems
from poise.core.parameters import Described, Range, option, part
from poise.core.random import host_generator
from poise.core.rig import Rig
from poise.core.settings import configure
from poise.core.simulator import Simulator, depth_needed
from poise.core.task import Task
from poise.core.verify import verify_values
from poise.learn.experience import Arena, collect, open_arena
from poise.learn.policy import Policy, PolicyPlan, normaliser_for

MAX_STEPS = 10**10
MAX_BYTES = 4 * 2**30


@dataclass(frozen=True)
class Context:
    """What a stage starts from."""

    problem: Problem
    seed: int
    steps: int
    policy: Policy | None
    """The policy so far."""
    teacher: Controller | None


class Stage(Described):
    """One part of a recipe. Its result gets a row, under its `name`, in the comparison."""

    name: str = option("stage")
    steps: int = option(1_000_000, low=1, high=MAX_STEPS)
    """Decisions to simulate, rounded up to whole updates."""
    environments: int = option(256, low=1, high=1_000_000)
    horizon: int = option(64, low=2, high=100_000)
    """Decisions that each environment takes between updates."""
    minibatch: int = option(1024, low=1)
    epochs: int = option(4, low=1, high=1000)
    sequence: int = option(16, low=1)
    """Decisions that a policy with memory is unrolled over."""
    orthogonal: bool = option(False)
    """Orthogonalise each layer's steps, which pays for itself on images."""
    validations: int = option(10, low=1, high=1000)
    """How often the policy is judged, and kept if it is the best so far."""
    spare_delay: bool = option(False)
    """Train with up to a decision more delay than the rig declares, to leave a margin."""
    policy: PolicyPlan | None = part()
    """Start a new policy. By default, carry on with the one so far."""
    settings: Mapping[str, Any] | None = part()
    """Settings of the rig and the task that hold while this stage trains."""

    cases: Sequence[Mapping[str, Any]] = part(({},))
    """Further settings, of which each episode draws one set. All must set the same keys."""
    only_teaches: bool = option(False)
    """The run never keeps this stage's policy as its own."""

    def trainer(self, context: Context) -> "Trainer":
        raise NotImplementedError

    @property
    def steps_kept(self) -> int:
        """The steps of experience that are in memory at once."""
        return self.environments * self.horizon

    def require_room(self, policy: Policy | None = None) -> None:
        """Refuse a stage whose experience would not fit; without a policy, assume a small one."""
        size = 128 + 4 * self.epochs
        if policy is not None:
            size += 16 * len(policy.normaliser.mean) + 4 * policy.network.memory_size
            size += 0 if policy.frames is None else 2 * math.prod(policy.frames[1:])
        if (needed := size * self.steps_kept) > MAX_BYTES:
            raise InputError(
                f"Stage '{self.name}' would hold {self.steps_kept:,} steps at once, about "
                f"{needed / 2**30:,.0f} GB; the limit is {MAX_BYTES // 2**30} GB. Use fewer "
                "environments or a shorter horizon."
            )

    def plant(self, problem: Problem, period: float | None) -> Simulator:
        """The simulator that this stage trains in."""
        simulator = problem.simulator.at_period(period)
        with Problems() as problems:
            each = [
                configure(
                    simulator.rig,
                    simulator.task,
                    simulator.ranges,
                    {**(self.settings or {}), **case},
                    problems,
                )
                for case in self.cases
            ]
            for rig, task, _ in each:
                verify_values(rig, task, problems)
        rig, task, ranges = _mixed(each)
        if self.spare_delay:
            low, high = ranges.get("delay", (rig.delay, rig.delay))
            ranges["delay"] = low, high + problem.spare_delay
        depth = depth_needed(rig, ranges, simulator.stride)
        return dataclasses.replace(simulator, rig=rig, task=task, ranges=ranges, depth=depth)


def _mixed(cases: list[tuple[Rig, Task, dict[str, Range]]]) -> tuple[Rig, Task, dict[str, Any]]:
    """One rig and task, with ranges whose ends have an entry for each case."""
    rig, task, ranges = cases[0]
    if len(cases) == 1:
        return rig, task, ranges
    mixed = {}
    for name, declared in (rig.parameters | task.parameters).items():
        spans = [own.get(name) or ({**a.values, **b.values}[name],) * 2 for a, b, own in cases]
        if name in ranges or any(span != spans[0] for span in spans):
            if declared.static or (None, None) in spans:
                raise InputError(
                    f"A stage's cases can differ only in numbers that all set, not {name}."
                )
            mixed[name] = tuple(np.float32(spans).T)
    return rig, task, mixed


class Trainer(abc.ABC):
    """A stage at work. All that changes is in the state that `advance` takes and returns, and all
    chance follows from the seed and the update's index, so any update can be resumed from."""

    warm_up = 0
    """The first updates, which leave the policy as it is."""

    def __init__(self, stage: Stage, context: Context, teacher: Controller | None) -> None:
        self._stage, self._seed, self._teacher = stage, context.seed, teacher
        policy = context.policy if stage.policy is None else None
        plan = stage.policy or PolicyPlan()
        self._surveys = policy is None and plan.normalise
        self._first = policy or plan.build(context.problem, teacher, self.generator("weights"))
        stage.require_room(self._first)
        self._plant = stage.plant(context.problem, self._first.period)
        self._simulator = jax.device_put(self._plant)
        self._length = min(stage.sequence, stage.horizon) if self._first.network.memory_size else 1
        self.validations = stage.validations
        self.steps_an_update = stage.environments * stage.horizon
        self.updates = max(-(-context.steps // self.steps_an_update), 1)

    def generator(self, *purpose: object) -> np.random.Generator:
        return host_generator(self._seed, self._stage.name, *purpose)

    def _survey(self, noise: np.ndarray, truth_wanted: bool) -> tuple[Arena, Policy, np.ndarray]:
        """Open the environments, and take the scale of the inputs from their first steps.

        Returns the arena, the policy with that scale if it is new, and the critic's inputs.
        """
        stage, policy, teacher = self._stage, self._first, self._teacher
        arena = open_arena(self._plant, policy, teacher, self._seed, stage.name, stage.environments)
        if not truth_wanted and not (self._surveys and len(policy.normaliser.mean)):
            return arena, policy, np.zeros(0)
        ahead, vectors, truths = arena, [], []
        for _ in range(min(-(-self._simulator.decisions // stage.horizon), 8)):
            ahead, seen, _ = collect(
                self._simulator, policy, teacher, ahead, noise, np.float32(1), stage.horizon
            )
            live = np.asarray(seen.live)
            vectors.append(np.asarray(seen.inputs.vector)[live][:: 1 + live.size // 20_000])
            truths.append(np.asarray(seen.truth)[:-1][live][:: 1 + live.size // 20_000])
        if self._surveys:
            policy = eqx.tree_at(lambda p: p.normaliser, policy, normaliser_for(np.vstack(vectors)))
        return arena, policy, np.vstack(truths)

    @abc.abstractmethod
    def begin(self) -> Any:
        """The state before the first update: arrays, in any nesting."""

    @abc.abstractmethod
    def advance(self, state: Any, index: int) -> tuple[Any, dict[str, Any], dict[str, Any]]:
        """The state after one update, the counts from `collect`, and figures to log."""

    @abc.abstractmethod
    def policy(self, state: Any) -> Policy: ...
