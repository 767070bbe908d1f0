"""What a rig's own equations do under given commands, with no noise and no disturbance."""

import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from poise.core import effects
from poise.core.actuation import driven
from poise.core.compiling import compiled
from poise.core.random import Seed, episode_seeds
from poise.core.sensing import lateness
from poise.core.simulator import Simulator

_STARTS = 256


@compiled
def _starts(simulator: Simulator, seeds: Seed) -> tuple[Any, Any]:
    def one(seed: Seed) -> tuple[Any, Any]:
        world = simulator.begin(seed, 0)
        rig, _ = simulator.parts(world.drawn, 0)
        plain = [name for name, sensor in rig.sensors.items() if not sensor.image]
        readings = {name: rig.read(name, world.state) for name in plain}
        return vars(world.state), readings | simulator.reference(world)

    return jax.vmap(one)(seeds)


def starts(simulator: Simulator) -> tuple[dict[str, Any], dict[str, Any]]:
    """The state variables, and the signals other than pictures, at many starts."""
    return jax.device_get(_starts(simulator, episode_seeds(0, "starts", _STARTS)))


def calm_state(simulator: Simulator) -> dict[str, Any]:
    """The start, with all that is random about it at rest."""
    return {
        name: np.where(np.ptp(values, axis=0) > 1e-7, simulator.rest.state[name], values[0])
        for name, values in starts(simulator)[0].items()
    }


@functools.partial(compiled, static_argnums=0)
def _responses(sensors: tuple[str, ...], simulator: Simulator, states: Any, commands: Any) -> Any:
    seed = jnp.uint32(0), jnp.uint32(0)

    def trial(given: Any, commands: Any) -> Any:
        world = simulator.begin(seed, 0, given)
        rig, _ = simulator.parts(world.drawn, 0)

        def decision(carried: Any, command: Any) -> Any:
            def tick(index: Any, carried: Any) -> Any:
                state, drives = driven(rig, carried[0], carried[1], command, index == 0)
                return state, drives, jax.tree.map(effects.pushed, carried[2], state)

            def read(name: str) -> Any:
                late = lateness(rig, name, 0.5) / rig.period
                return rig.read(name, jax.tree.map(lambda x: effects.delayed(x, late), carried[2]))

            readings = {name: read(name) for name in sensors}
            return jax.lax.fori_loop(0, simulator.stride, tick, carried), readings

        return jax.lax.scan(decision, (world.state, world.drives, world.past), commands)[1]

    return jax.vmap(trial)(states, commands)


def responses(
    simulator: Simulator, sensors: list[str], commands: Mapping[str, Any], given: Mapping[str, Any]
) -> dict[str, np.ndarray]:
    """The reading before each command. Arrays have an axis of trials, and then one of decisions.

    A trial starts calm, but for the state variables that are `given` for each.
    """
    trials = len(next(iter(commands.values())))
    states = {n: np.repeat(x[None], trials, 0) for n, x in calm_state(simulator).items()}
    arrays = jax.tree.map(np.float32, (states | dict(given), dict(commands)))
    return dict(jax.device_get(_responses(tuple(sensors), simulator, *arrays)))
