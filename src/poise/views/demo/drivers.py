"""Whoever gives the commands: a compiled controller, one in plain Python, or a person."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from poise.core.controller import BRIEFING, Controller, Signals
from poise.core.errors import PoiseError
from poise.core.simulator import World, whole_briefing
from poise.evaluation.comparison import Broken, Entrant
from poise.evaluation.hosted import Hosted
from poise.learn.policy import Policy
from poise.runtime.loop import limited
from poise.views.demo.plant import MOST_DECISIONS, Plant, Stretch, sensed, stretch


class Manual(Controller):
    """Gives the commands that it was handed."""

    commands: Signals

    def step(self, memory: Any, signals: Signals, applied: Signals) -> tuple[Any, Signals]:
        return memory, self.commands


class Driver:
    """A controller in the compiled loop."""

    most = MOST_DECISIONS
    """Decisions in one call of `run`."""

    def __init__(self, controller: Controller) -> None:
        self.controller, self.period = jax.device_put(controller), controller.period
        self._fresh = jax.tree.map(lambda x: np.array(x, jnp.result_type(x)), controller.reset())
        self.reset()

    def reset(self) -> None:
        self._memory = self._fresh

    def compile(self, plant: Plant, world: World) -> None:
        stretch(plant, self.controller, world, self._fresh, 0)

    def run(self, plant: Plant, world: World, count: int) -> tuple[World, Stretch]:
        world, self._memory, done = stretch(plant, self.controller, world, self._memory, count)
        return world, done

    def image(self) -> np.ndarray | None:
        """The newest picture that a policy's network was given, from 0 to 1."""
        if isinstance(self.controller, Policy) and self.controller.frames:
            return np.asarray(self._memory["frames"])[0] / 255
        return None


class ManualDriver(Driver):
    controller: Manual

    def __init__(self, commands: Signals) -> None:
        super().__init__(Manual({}))
        self.give(commands)

    def give(self, commands: Signals) -> None:
        """Change some of the commands."""
        for name, value in commands.items():  # in place: this may run a thousand times a second
            self.controller.commands[name] = np.asarray(value, np.float32)


def _plain(values: Signals) -> Signals:
    arrays = zip(values, map(np.array, values.values()), strict=True)
    return {name: x if x.ndim else float(x) for name, x in arrays}


class HostDriver(ManualDriver):
    """Plain Python decides, between calls of the program that manual control uses."""

    most = 1

    def __init__(self, hosted: Hosted, resting: Signals) -> None:
        super().__init__(resting)
        self._make, self.period = hosted.make, hosted.period

    def reset(self) -> None:
        super().reset()
        self._host: Any = None

    def compile(self, plant: Plant, world: World) -> None:
        super().compile(plant, world)
        sensed(plant, world)
        whole_briefing(plant, world.seed)

    def run(self, plant: Plant, world: World, count: int) -> tuple[World, Stretch]:
        if self._host is None:
            self._host = self._make()
            if hasattr(self._host, BRIEFING):
                setattr(self._host, BRIEFING, jax.device_get(whole_briefing(plant, world.seed)))
            self._host.reset()
        if hasattr(self._host, "applied"):
            self._host.applied = _plain(world.applied)
        wanted = self._host.step(**_plain(sensed(plant, world)))
        for name, last in self.controller.commands.items():
            finite = limited(name, wanted[name], -np.inf, np.inf)  # the plant has the limits
            self.give({name: np.broadcast_to(finite, last.shape)})
        return super().run(plant, world, count)


def driver_for(entrant: Entrant, resting: Signals) -> Driver:
    if isinstance(entrant, Broken):
        raise PoiseError(entrant.error)
    return HostDriver(entrant, resting) if isinstance(entrant, Hosted) else Driver(entrant)
