"""The one compiled loop, shared by training and evaluation."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from poise.core.controller import BRIEFING, TRUTH, Controller, Signals
from poise.core.random import Random, Seed
from poise.core.simulator import Simulator, World
from poise.core.task import Task
from poise.core.trace import Trace

Decide = Callable[[Any, Signals, World], tuple[Any, Signals, Any]]
"""From memory, signals and world to the next memory, the commands and any notes to record."""


class Slot(NamedTuple):
    """One lane of a batch: an episode in progress, and its controller's memory."""

    world: World
    memory: Any
    left: Any
    """Decisions until the episode times out."""
    done: Any


def open_slot(simulator: Simulator, memory: Any, seed: Seed, row: Any = None) -> Slot:
    memory = jax.tree.map(lambda value: jnp.array(value, jnp.result_type(value)), memory)
    world = simulator.begin(seed, row)
    return Slot(world, memory, simulator.decisions_allowed(world), jnp.zeros((), bool))


def rollout(
    simulator: Simulator,
    decide: Decide,
    slot: Slot,
    steps: int,
    fresh_memory: Any = None,
    lanes: str | None = None,
) -> tuple[Slot, Trace, Any]:
    """Run one slot for `steps` decisions, and return it with the trace and the notes.

    Given `fresh_memory`, an episode that ends is followed by a new one. In between comes one step
    that is not live, in which `decide` sees the final state: a critic needs that after a time-out.
    Whatever the caller leaves unused is never computed. Given the name of the batch's axis of
    `lanes`, nor are the steps after every episode has ended.
    """

    def one(slot: Slot, _: None) -> tuple[Slot, tuple[Trace, Any]]:
        world, signals = simulator.sense(slot.world)
        memory, command, notes = decide(slot.memory, signals, world)
        world, (step, reward, diverged) = simulator.advance(world, command)
        done = slot.done | step.failed | step.finished | (slot.left <= 1)
        after = Slot(world, memory, slot.left - 1, done)
        if fresh_memory is not None:
            random = Random(world.seed, "next episode")
            fresh = open_slot(simulator, fresh_memory, (random.bits(), random.bits()))
            after = jax.tree.map(lambda new, old: jnp.where(slot.done, new, old), fresh, after)
        return after, (Trace(step, signals, reward, ~slot.done, diverged & ~slot.done), notes)

    def unless_over(slot: Slot, _: None) -> tuple[Slot, tuple[Trace, Any]]:
        blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(one, slot, None)[1])
        running = jax.lax.psum(jnp.int32(~slot.done), lanes) > 0
        return jax.lax.cond(running, lambda: one(slot, None), lambda: (slot, blank))

    ends_early = lanes and type(simulator.task).finished is not Task.finished
    slot, (trace, notes) = jax.lax.scan(unless_over if ends_early else one, slot, length=steps)
    return slot, trace, notes


def seen_by(
    controller: Controller, simulator: Simulator, signals: Signals, world: World
) -> Signals:
    """The signals and the briefing, and the true state only for a teacher that asks for it."""
    signals = signals | {BRIEFING: simulator.briefing(world)}
    return signals | {TRUTH: simulator.truth(world)} if controller.needs_truth else signals


def episode(
    simulator: Simulator, controller: Controller, seed: Seed, row: Any, lanes: str | None = None
) -> Trace:
    """One whole episode under a controller."""

    def decide(memory: Any, signals: Signals, world: World) -> tuple[Any, Signals, None]:
        signals = seen_by(controller, simulator, signals, world)
        return *controller.step(memory, signals, world.applied), None

    slot = open_slot(simulator, controller.reset(), seed, row)
    return rollout(simulator, decide, slot, simulator.decisions, lanes=lanes)[1]
