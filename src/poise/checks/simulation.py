"""Checks that run the simulator: the step size, and parameters that do nothing."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from poise.checks.findings import Finding
from poise.control.problem import Problem
from poise.control.step_size import TOLERANCE, halving_error, substeps_needed
from poise.core.compiling import compiled
from poise.core.random import Random, Seed, episode_seeds
from poise.core.rig import Rig
from poise.core.rollout import open_slot, rollout
from poise.core.simulator import Simulator, World, depth_needed
from poise.core.task import Task


def check_step_size(problem: Problem) -> Iterator[Finding]:
    simulator = problem.simulator
    if not problem.rig.continuous:
        yield Finding("ok", "step size", "The rig gives its own step, so there is none to halve.")
        return
    substeps = simulator.rig.substeps
    error = halving_error(simulator, substeps)
    size = f"{error:.3%}" if error < 1 else "more than all of it"
    text = f"With substeps = {substeps}, halving the step changes a tick's motion by {size}."
    if error < TOLERANCE:
        yield Finding("ok", "step size", text)
        return
    needed = substeps_needed(simulator)
    advice = f"Set substeps = {needed}, or leave it out."
    if halving_error(simulator, needed) >= TOLERANCE:
        advice = "The equations are stiff or jump. Leave out very fast states, or smooth the jump."
    yield Finding("problem" if error > 0.1 else "note", "step size", f"{text} {advice}")


@compiled
def _shaken(simulator: Simulator, seeds: Seed) -> Any:
    """All that happens in episodes whose commands are random, and at times beyond their limits."""

    def decide(memory: Any, signals: Any, world: World) -> tuple[Any, Any, None]:
        random, rig = (
            Random(world.seed, "shake", world.tick // (4 * simulator.stride)),
            simulator.rig,
        )
        spans = {name: rig.limits(name) for name in rig.actuators}
        commands = {
            name: simulator.rest.command[name]
            + (high - low) * random.uniform(-1, 1, rig.actuators[name].shape)
            for name, (low, high) in spans.items()
        }
        return memory, commands, None

    def one(seed: Seed) -> Any:
        trace = rollout(simulator, decide, open_slot(simulator, (), seed), simulator.decisions)[1]
        sums = jax.tree.map(
            lambda x: jnp.nan_to_num(jnp.float32(x)).reshape(len(x), -1).mean(1), trace
        )
        return jnp.stack(jax.tree.leaves(sums))

    return jax.vmap(one)(seeds)


def check_parameters(problem: Problem) -> Iterator[Finding]:
    base, seeds = problem.simulator, episode_seeds(0, "shake", 4)
    values = {**base.rig.values, **base.task.values}
    declared = {
        name: one
        for name, one in (base.rig.parameters | base.task.parameters).items()
        if not one.static
        and values[name] is not None
        and (
            name in base.ranges
            or ("." not in name and name not in Rig.parameters | Task.parameters)
        )
    }
    ranges = {name: (values[name], values[name]) for name in declared} | base.ranges
    base = dataclasses.replace(
        base, ranges=ranges, depth=depth_needed(base.rig, ranges, base.stride) + 1
    )
    usual, idle = _shaken(base, seeds), []
    for name, one in declared.items():
        low, high = ranges[name]
        others = [(low, low), (high, high)] if low < high else [(0.7 * low or 0.1,) * 2]
        changed = (dataclasses.replace(base, ranges=ranges | {name: other}) for other in others)
        if all(np.array_equal(_shaken(plant, seeds), usual) for plant in changed):
            idle.append(name)
            varied = " So varying it does nothing either." * (low < high)
            text = f"changing {name} changed no state, reading or reward.{varied}"
            yield Finding("note", "parameters", one.place.says(text))
    if not idle:
        yield Finding(
            "ok", "parameters", f"Each of the {len(declared)} parameters changes what happens."
        )
