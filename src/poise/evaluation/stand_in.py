"""The simulator standing in for a bench: it takes commands as they come, and can be held."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from poise.core import effects
from poise.core.actuation import driven
from poise.core.compiling import compiled
from poise.core.layout import joined, layout_of, pack, size_of, unpack
from poise.core.random import Random, episode_seeds
from poise.core.restraints import Restraint, restraint_of, state_layout
from poise.core.simulator import Simulator, World

_OUTCOMES = (None, "failed", "finished", "lasted")
_PLACING = 300
"""Decisions for which a hand keeps hold of what it has placed, while the rest settles."""


class StandIn:
    """One episode at a time. `readings` has every sensor but the cameras that are not `read`."""

    def __init__(self, simulator: Simulator, seed: int, read: Sequence[str]) -> None:
        self._simulator, self._seed = dataclasses.replace(simulator, detects=False), seed
        rig, self._variables = simulator.rig, state_layout(simulator.rig.State)
        world, signals = jax.eval_shape(
            lambda: simulator.sense(simulator.begin((jnp.uint32(0), jnp.uint32(0)), 0))
        )
        blank = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), self._floats(world))
        self._unravel = ravel_pytree(blank)[1]
        shown = [name for name, one in rig.sensors.items() if name in read or not one.image]
        self._signals = layout_of({name: signals[name] for name in shown})
        self._commands = layout_of(simulator.rest.command)
        self._start, self._step = compiled(self._started), compiled(self._stepped)
        self._command = np.array(pack(simulator.rest.command, self._commands))
        self.begin(0, {})

    @staticmethod
    def _floats(world: World) -> World:
        return world._replace(seed=(None, None), row=None, tick=None)

    def _shown(self, simulator: Simulator, world: World) -> tuple[Any, Any]:
        """Few arrays cross to Python and back, since each costs as much as the physics."""
        world, signals = simulator.sense(world)
        rig, task = simulator.parts(world.drawn, 0)
        late = world.tick >= simulator.decisions_allowed(world) * simulator.stride
        endings = [task.failed(rig, world.state), task.finished(rig, world.state), late]
        outcome = jnp.select([jnp.asarray(one) for one in endings], [1, 2, 3], 0)
        whole = jnp.stack([*world.seed, world.tick.astype(jnp.uint32)])
        return (whole, ravel_pytree(self._floats(world))[0]), joined(
            [pack(signals, self._signals), outcome]
        )

    def _restrained(self, state: Any, restraint: Restraint) -> Any:
        return state.replace(
            **unpack(restraint.applied(pack(state, self._variables)), self._variables)
        )

    def _started(self, pool: Any, seed: Any, restraint: Restraint) -> tuple[Any, Any]:
        simulator = dataclasses.replace(self._simulator, pool=pool)
        usual = simulator.begin(seed, 0).state
        placed = self._restrained(usual, restraint._replace(leaves=0 * restraint.leaves))
        return self._shown(simulator, simulator.begin(seed, 0, vars(placed)))

    def _stepped(self, pool: Any, carried: Any, given: Any) -> tuple[Any, Any]:
        simulator, (whole, floats) = dataclasses.replace(self._simulator, pool=pool), carried
        tick = whole[2].astype(jnp.int32)
        world = self._unravel(floats)._replace(seed=(whole[0], whole[1]), row=0, tick=tick)
        rig, task = simulator.parts(world.drawn, 0)
        command = unpack(given, self._commands)
        restraint = Restraint(*given[size_of(self._commands) :].reshape(2, -1))

        def one(index: Any, now: World) -> World:
            random = Random(now.seed, "disturb", now.tick)
            kicked = task.disturb(rig, now.state, now.tick * rig.period, random)
            free = jnp.isnan(restraint.held).all()
            state = jax.tree.map(lambda a, b: jnp.where(free, a, b), kicked, now.state)
            state, drives = driven(rig, state, now.drives, command, index == 0)
            state = self._restrained(state, restraint)
            past = jax.tree.map(effects.pushed, now.past, state)
            return now._replace(tick=now.tick + 1, state=state, past=past, drives=drives)

        return self._shown(simulator, jax.lax.fori_loop(0, simulator.stride, one, world))

    def _take(self, carried: Any, results: Any) -> None:
        self._carried, results = carried, np.asarray(results)
        self.outcome = _OUTCOMES[int(results[-1])]
        self.readings: dict[str, Any] = {}
        for name, value in unpack(results, self._signals).items():
            if self._simulator.rig.sensors[name].image:
                value = np.round(255 * value.clip(0, 1)).astype(np.uint8)
            self.readings[name] = value if value.ndim else float(value)

    def begin(self, number: int, held: Mapping[str, float]) -> None:
        """The episode that `evaluate` would run, with variables held as an experiment logs them."""
        seeds = tuple(
            words[number:] for words in episode_seeds(self._seed, "evaluation", number + 1)
        )
        self._pool = jax.device_put(self._simulator.tables_for((seeds[0], seeds[1])))
        self._restraint = jax.tree.map(np.float32, restraint_of(self._simulator.rig.State, held))
        self._take(*self._start(self._pool, (seeds[0][0], seeds[1][0]), self._restraint))
        if not np.isnan(self._restraint.held).all():
            restraint, self._restraint = (
                self._restraint,
                self._restraint._replace(leaves=0 * self._restraint.leaves),
            )
            for _ in range(_PLACING):
                self.step()
            self._restraint = restraint

    def command(self, commands: Mapping[str, Any] | None) -> None:
        """These act from the next step on. None gives the safe ones."""
        for name, view in unpack(self._command, self._commands).items():
            safe = self._simulator.rig.actuators[name].safe
            view[...] = commands[name] if commands else view if safe == "hold" else safe

    def step(self) -> None:
        given = np.concatenate([self._command, *self._restraint])
        self._take(*self._step(self._pool, self._carried, given))
