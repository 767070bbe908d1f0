"""The one compiled loop, shared by training and evaluation."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from poise.core.controller import TRUTH, Controller, Signals
from poise.core.random import Random, Seed
from poise.core.simulator import Simulator, World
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
    return Slot(world, memory, jnp.int32(simulator.decisions), jnp.zeros((), bool))


def rollout(
    simulator: Simulator, decide: Decide, slot: Slot, steps: int, fresh_memory: Any = None
) -> tuple[Slot, Trace, Any]:
    """Run one slot for `steps` decisions, and return it with the trace and the notes.

    Given `fresh_memory`, an episode that ends is followed by a new one. In between comes one step
    that is not live, in which `decide` sees the final state: a critic needs that after a time-out.
    Whatever the caller leaves unused is never computed.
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

    slot, (trace, notes) = jax.lax.scan(one, slot, length=steps)
    return slot, trace, notes


def seen_by(
    controller: Controller, simulator: Simulator, signals: Signals, world: World
) -> Signals:
    """The signals, with the true state added only for a teacher that declares its need."""
    return signals | {TRUTH: simulator.truth(world)} if controller.needs_truth else signals


def episode(simulator: Simulator, controller: Controller, seed: Seed, row: Any) -> Trace:
    """One whole episode under a controller."""

    def decide(memory: Any, signals: Signals, world: World) -> tuple[Any, Signals, None]:
        signals = seen_by(controller, simulator, signals, world)
        return *controller.step(memory, signals, world.applied), None

    slot = open_slot(simulator, controller.reset(), seed, row)
    return rollout(simulator, decide, slot, simulator.decisions)[1]
