"""The demo's compiled programs. Whatever a control on the page changes is data to them."""

import math
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp

from poise.core.compiling import compiled
from poise.core.controller import Controller, Signals
from poise.core.layout import Layout, joined, size_of
from poise.core.random import Seed
from poise.core.rollout import Slot, open_slot, rollout, seen_by
from poise.core.simulator import Simulator, World

MOST_DECISIONS = 256
"""In one call."""
ENDINGS = (None, "diverged", "failed", "finished", "timed out")
_MOST_TICKS = 2**30
"""In an episode with no time limit, whose ticks must still be counted in 32 bits."""


class Plant(Simulator):
    """A simulator whose references can be held, and which says what to record."""

    held: Signals = eqx.field(default_factory=dict)
    """Values for references. Where one is NaN, the task decides."""
    timed: Any = False
    """Whether an episode ends when its time is up."""
    channels: Layout = eqx.field(static=True, default=())
    """Each is `signal NAME`, `state NAME`, `command NAME`, `error GOAL` or `reward`, with how
    many of its numbers to keep."""
    cameras: Layout = eqx.field(static=True, default=())

    def reference(self, world: World) -> Signals:
        given = super().reference(world)
        return given | {n: jnp.where(jnp.isnan(x), given[n], x) for n, x in self.held.items()}

    def present(self, world: World) -> World:
        """The world with the parameters as they are now, and not as its episode began."""
        return world._replace(drawn={name: low for name, (low, _) in self.ranges.items()})


class Stretch(NamedTuple):
    """Some decisions in a row, which stop early if the episode ends."""

    count: Any
    ending: Any
    """An index into `ENDINGS`."""
    rows: Any
    """The plant's channels at each decision."""
    frames: Signals
    """What the cameras gave at the last."""


@compiled
def begun(plant: Plant, seed: Seed) -> World:
    return open_slot(plant, (), seed, 0).world


@compiled
def sensed(plant: Plant, world: World) -> Signals:
    """The signals that the next decision will get."""
    return plant.sense(plant.present(world))[1]


@compiled
def inset(plant: Plant, world: World) -> Any:
    return plant.parts({}, 0)[0].inset(world.state)


@compiled
def stretch(
    plant: Plant, controller: Controller, world: World, memory: Any, count: Any
) -> tuple[World, Any, Stretch]:
    """Up to `count` decisions of the rollout that training and evaluation use."""

    def decide(memory: Any, signals: Signals, world: World) -> tuple[Any, Signals, None]:
        signals = seen_by(controller, plant, signals, world)
        return *controller.step(memory, signals, world.applied), None

    def one(carried: tuple[Slot, Stretch]) -> tuple[Slot, Stretch]:
        slot, trace, _ = rollout(plant, decide, carried[0], 1)
        so_far, trace = carried[1], jax.tree.map(lambda values: values[0], trace)
        step, values = trace.steps, {"reward": trace.reward}
        kinds = {"signal": trace.signals, "state": vars(step.before), "command": step.command}
        for kind, named in (kinds | {"error": step.errors}).items():
            values |= {f"{kind} {name}": value for name, value in named.items()}
        row = joined(values[name].ravel()[: math.prod(shape)] for name, shape in plant.channels)
        ended = jnp.stack([~slot.done, trace.diverged, step.failed, step.finished, slot.done])
        return slot, Stretch(
            so_far.count + 1,
            jnp.argmax(ended).astype(jnp.int32),
            so_far.rows.at[so_far.count].set(row),
            {name: trace.signals[name] for name, _ in plant.cameras},
        )

    world = plant.present(world)
    allowed = jnp.where(plant.timed, plant.decisions_allowed(world), _MOST_TICKS // plant.stride)
    slot = Slot(world, memory, allowed - world.tick // plant.stride, jnp.zeros((), bool))
    rows = jnp.zeros((MOST_DECISIONS, size_of(plant.channels)))
    blank = Stretch(jnp.int32(0), jnp.int32(0), rows, {n: jnp.zeros(s) for n, s in plant.cameras})
    slot, done = jax.lax.while_loop(
        lambda carried: (carried[1].count < count) & ~carried[0].done, one, (slot, blank)
    )
    return slot.world, slot.memory, done
