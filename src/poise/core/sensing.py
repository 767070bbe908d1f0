"""From true state to what a sensor reports."""

from typing import Any

import jax
import jax.numpy as jnp

from poise.core import effects
from poise.core.random import Random, Seed
from poise.core.rig import Rig
from poise.core.state import State, wrap


def lateness(rig: Rig, sensor: str, jitter_share: Any) -> Any:
    """Seconds by which a reading is late when it is taken, with that share of its jitter."""
    given = rig.effects(sensor)
    late = rig.delay if given.delay is None else rig.delay + given.delay
    return late if given.jitter is None else late + jitter_share * given.jitter


def measure(
    rig: Rig, sensor: str, past: State, held: Any, seed: Seed, tick: Any, stride: int
) -> Any:
    """The reading that a controller gets at `tick`, when it decides every `stride` ticks.

    `past` holds the latest states, newest first. Only the newest sample before a decision is
    worked out, so a camera renders once a decision however fast the rig ticks.
    """
    given = rig.effects(sensor)
    age = 0 if given.period is None else tick % jnp.round(given.period / rig.period).astype(int)

    def random(purpose: str) -> Random:
        return Random(seed, f"{sensor} {purpose}", tick - age)

    def sample() -> Any:
        ticks = age + lateness(rig, sensor, random("jitter").uniform()) / rig.period
        value = rig.read(sensor, jax.tree.map(lambda line: effects.delayed(line, ticks), past))
        if given.noise is not None:
            value = value + given.noise * random("noise").normal(value.shape)
        if given.resolution is not None:
            value = effects.quantise(value, given.resolution)
        if rig.wraps(sensor):
            value = wrap(value)
        if given.low is not None or given.high is not None:
            value = jnp.clip(value, given.low, given.high)
        if given.dropout is not None:
            value = jnp.where(random("dropout").chance(given.dropout) & (tick > 0), held, value)
        return value

    return sample() if given.period is None else jax.lax.cond(age < stride, sample, lambda: held)
