"""One episode of a rig doing a task, as pure functions: begin, sense, advance."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from poise.core import effects
from poise.core.actuation import Drive, driven, resting_drive
from poise.core.compiling import compiled
from poise.core.controller import Signals
from poise.core.errors import InputError
from poise.core.layout import joined
from poise.core.parameters import Range
from poise.core.random import Random, Seed
from poise.core.rig import Rig
from poise.core.sensing import detected, holds, lateness, measure
from poise.core.state import State
from poise.core.tables import Table, Tables
from poise.core.task import Task
from poise.core.trace import Step

MAX_DELAY_TICKS = 2_000


class Rest(NamedTuple):
    """Where an episode starts unless the task says otherwise."""

    state: State
    inputs: dict[str, Any]
    """What the equations get from each actuator."""
    command: dict[str, Any]


class World(NamedTuple):
    """All that is true of one episode at one tick."""

    seed: Seed
    drawn: dict[str, Any]
    """This episode's values of the parameters that vary."""
    row: Any
    """Its row in the pool of tables."""
    tick: Any
    state: State
    past: State
    drives: dict[str, Drive]
    readings: Signals
    """The last of each sensor that may give it again."""
    applied: Signals


class Outcome(NamedTuple):
    step: Step
    reward: Any
    diverged: Any
    """The state, command or reward stopped being finite. That is also a failure."""


def ticks_in(seconds: float, period: float, what: str) -> int:
    ticks = round(seconds / period)
    if ticks < 1 or not math.isclose(ticks * period, seconds, rel_tol=1e-4):
        raise InputError(
            f"{what} ({seconds:g} s) must be a whole multiple of the rig's period ({period:g} s)."
        )
    return ticks


def depth_needed(rig: Rig, ranges: Mapping[str, Range], stride: int) -> int:
    """How many ticks the delay lines must hold, at the worst of the ranges."""
    worst = rig.replace({name: np.max(high) for name, (_, high) in ranges.items()})
    delays = [worst.effects(name).delay or 0.0 for name in rig.actuators]
    for name in rig.sensors:
        every = round((worst.effects(name).period or rig.period) / rig.period)
        stale = 0 if stride % every == 0 else min(every, stride) - 1
        delays.append(lateness(worst, name, 1.0) + stale * rig.period)
    ticks = math.ceil(max(delays, default=0.0) / rig.period - 1e-6)
    if ticks > MAX_DELAY_TICKS:
        raise InputError(
            f"A delay of {max(delays):g} s is {ticks:,} ticks; the limit is {MAX_DELAY_TICKS:,}. "
            "Delays are in seconds. If this one is right, use a longer period."
        )
    return ticks + 1


@compiled
def whole_briefing(simulator: "Simulator", seed: Seed) -> dict[str, Any]:
    """An episode's briefing as plain arrays, from the pool's first row."""
    told = simulator.briefing(simulator.begin(seed, 0)).items()
    return {name: x[...] if isinstance(x, Table) else jnp.asarray(x) for name, x in told}


def _all_finite(tree: Any) -> Any:
    checks = [jnp.all(jnp.isfinite(leaf)) for leaf in jax.tree.leaves(tree)]
    return jax.tree.reduce(jnp.logical_and, checks)


class Simulator(eqx.Module):
    """A rig, a task and the ranges that parameters are drawn from. All numbers in it are data."""

    rig: Rig
    task: Task
    ranges: dict[str, Range]
    rest: Rest
    pool: dict[str, Any]
    stride: int = eqx.field(static=True)
    """Ticks a decision."""
    depth: int = eqx.field(static=True)
    """Ticks that the delay lines hold."""
    detects: bool = eqx.field(static=True, default=False)
    """Run the real detectors on the rig's own cameras, and not their stand-ins."""

    @property
    def period(self) -> float:
        """Seconds a decision."""
        return float(self.stride * self.rig.period)

    @property
    def decisions(self) -> int:
        """Decisions in a full episode."""
        return max(1, round(self.task.duration / self.period))

    def decisions_allowed(self, world: World) -> Any:
        rig, task = self.parts(world.drawn, world.row)
        return jnp.clip(jnp.round(task.time_allowed(rig) / self.period), 1, self.decisions).astype(
            jnp.int32
        )

    def briefing(self, world: World) -> Mapping[str, Any]:
        rig, task = self.parts(world.drawn, world.row)
        return task.briefing(rig)

    def at_period(self, period: float | None) -> Self:
        """The same for a controller with its own period."""
        if period is None:
            return self
        stride = ticks_in(period, self.rig.period, "The controller's period")
        depth = max(self.depth, depth_needed(self.rig, self.ranges, stride))
        return dataclasses.replace(self, stride=stride, depth=depth)

    def tables_for(self, seeds: Seed) -> dict[str, Any]:
        """A pool with one row of the task's tables for each seed, or one for all."""
        if type(self.task).prepare is Task.prepare:
            return {}
        generators = (np.random.default_rng(seed) for seed in zip(*seeds, strict=True))
        rows = [self.task.prepare(self.rig, generator) for generator in generators]
        rows = rows[:1] if all(row is rows[0] for row in rows) else rows
        return {name: np.stack([row[name] for row in rows]) for name in rows[0]}

    def parts(self, drawn: dict[str, Any], row: Any) -> tuple[Rig, Task]:
        """The rig and the task as they are in one episode."""
        tables = Tables(self.pool, row)
        return self.rig.replace(drawn, tables), self.task.replace(drawn, tables)

    def begin(self, seed: Seed, row: Any = None, given: Mapping[str, Any] | None = None) -> World:
        """A new episode, with the tables in `row` of the pool or else in a random one.

        State variables that are `given` start there, whatever the task says.
        """
        if row is None:
            rows = len(next(iter(self.pool.values()), [None]))
            row = Random(seed, "row").index(rows)

        def end(given: Any) -> Any:  # an array holds one for each of a stage's cases
            return (
                jnp.asarray(given)[Random(seed, "case").index(len(given))]
                if jnp.ndim(given)
                else given
            )

        drawn = {n: Random(seed, n).uniform(*map(end, span)) for n, span in self.ranges.items()}
        rig, task = self.parts(drawn, row)
        start = task.start(rig, Random(seed, "start"))
        start = vars(start) if isinstance(start, State) else dict(start)
        state = rig.State.filled(vars(self.rest.state) | start | dict(given or {}))
        applied = jax.tree.map(lambda value: jnp.asarray(value, jnp.float32), self.rest.command)
        drives = {
            name: resting_drive(rig, name, command, jnp.float32(self.rest.inputs[name]), self.depth)
            for name, command in applied.items()
        }
        past = jax.tree.map(lambda now: jnp.broadcast_to(now, (self.depth, *now.shape)), state)
        holding = [name for name in rig.sensors if holds(rig, name)]
        blank = jax.eval_shape(lambda: {name: rig.read(name, state) for name in holding})
        readings = jax.tree.map(jnp.zeros_like, blank)
        return World(seed, drawn, row, jnp.int32(0), state, past, drives, readings, applied)

    def reference(self, world: World) -> Signals:
        rig, task = self.parts(world.drawn, world.row)
        time, random = world.tick * rig.period, Random(world.seed, "reference")
        given = task.reference(rig, world.state, time, random)
        return {name: jnp.asarray(value, jnp.float32) for name, value in given.items()}

    def sense(self, world: World, samples: Signals | None = None) -> tuple[World, Signals]:
        """Take the readings for a decision. The signals are those and the references.

        `samples` come from a twin, and only get the sensors' faults added.
        """
        rig, _ = self.parts(world.drawn, world.row)
        detectors, readings = rig.detectors, Signals()
        for name in sorted(rig.sensors, key=detectors.__contains__):  # cameras first
            held, source = world.readings.get(name), None
            if samples is not None:
                source = functools.partial(jnp.asarray, samples[name])
            elif self.detects and name in detectors and detectors[name].camera in readings:
                frame = readings[detectors[name].camera]
                source = functools.partial(detected, detectors[name], frame, jnp.shape(held))
            readings[name] = measure(
                rig, name, world.past, held, world.seed, world.tick, self.stride, source
            )
        world = world._replace(readings={name: readings[name] for name in world.readings})
        return world, readings | self.reference(world)

    def advance(
        self, world: World, wanted: Signals, reached: Signals | None = None
    ) -> tuple[World, Outcome]:
        """Carry out commands until the next decision.

        `reached` holds state variables as a twin found them then, which are judged instead.
        """
        rig, task = self.parts(world.drawn, world.row)
        command = {
            name: jnp.clip(jnp.asarray(wanted[name], jnp.float32), *rig.limits(name))
            for name in rig.actuators
        }

        def tick(index: Any, carried: tuple[World, Any, Any]) -> tuple[World, Any, Any]:
            now, failed, finished = carried
            random = Random(now.seed, "disturb", now.tick)
            state = task.disturb(rig, now.state, now.tick * rig.period, random)
            state, drives = driven(rig, state.filled(vars(state)), now.drives, command, index == 0)
            past = jax.tree.map(effects.pushed, now.past, state)
            failed |= task.failed(rig, state) & ~finished
            finished |= task.finished(rig, state) & ~failed
            now = now._replace(tick=now.tick + 1, state=state, past=past, drives=drives)
            return now, failed, finished

        no = jnp.zeros((), bool)
        after, failed, finished = jax.lax.fori_loop(0, self.stride, tick, (world, no, no))
        if reached is not None:
            after = after._replace(state=after.state.replace(**reached))
            failed = jnp.asarray(task.failed(rig, after.state))
            finished = task.finished(rig, after.state) & ~failed
        reference = self.reference(world)
        errors = task.errors(rig, after.state, reference)
        time = after.tick * rig.period
        step = Step(
            time,
            world.state,
            after.state,
            reference,
            errors,
            command,
            world.applied,
            failed,
            finished,
        )
        reward = jnp.asarray(task.reward(rig, step), jnp.float32)
        diverged = ~_all_finite((after.state, wanted, reward))
        step = step._replace(failed=failed | diverged, finished=finished & ~diverged)
        outcome = Outcome(step, jnp.where(diverged, 0.0, reward), diverged)
        return after._replace(applied=command), outcome

    def truth(self, world: World) -> Any:
        """What only critics and teachers may know, as one vector."""
        rig, task = self.parts(world.drawn, world.row)
        reference = self.reference(world)
        parts = [*reference.values(), *world.applied.values()]
        for name, variable in world.state.variables.items():
            value = world.state[name]
            parts += [jnp.sin(value), jnp.cos(value)] if variable.wraps else [value]
        for name, error in task.errors(rig, world.state, reference).items():
            parts.append(jnp.log1p((error / task.tolerance(name)) ** 2))
        for drive in world.drives.values():
            parts += [value for effect, value in drive.items() if effect != "delay"]
        parts += [value for name, value in world.drawn.items() if name in rig.parameters]
        return joined([*parts, *task.hints(rig, world.state).values()])
