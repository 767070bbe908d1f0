"""From true state to what a sensor reports."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from poise.core import effects
from poise.core.random import Random, Seed
from poise.core.rig import Rig
from poise.core.state import State, wrap


def lateness(rig: Rig, sensor: str, jitter_share: Any) -> Any:
    """Seconds by which a reading is late when it is taken, with that share of its jitter."""
    given = rig.effects(sensor)
    late = rig.delay if given.delay is None else rig.delay + given.delay
    return late if given.jitter is None else late + jitter_share * given.jitter


def holds(rig: Rig, sensor: str) -> bool:
    """Whether a sensor's last reading is ever given again."""
    given = rig.effects(sensor)
    return any(
        one is not None for one in (given.period, given.dropout, rig.sensors[sensor].detector)
    )


def detected(detector: Any, frame: Any, shape: tuple[int, ...]) -> Any:
    """What a detector finds in a frame. It runs on the host, called from compiled code."""

    def on_host(detectors: Any, frames: Any) -> np.ndarray:
        numbers, structure = jax.tree.flatten(jax.tree.map(np.asarray, detectors))
        frames = np.asarray(frames)
        found = [
            jax.tree.unflatten(structure, [each[index] for each in numbers]).find(frames[index])
            for index in np.ndindex(frames.shape[:-3])
        ]
        return np.array(found, np.float32).reshape(frames.shape[:-3] + shape)

    frame = jnp.round(jnp.clip(frame, 0, 1) * 255).astype(jnp.uint8)
    result = jax.ShapeDtypeStruct(shape, jnp.float32)
    return jax.pure_callback(on_host, result, detector, frame, vmap_method="broadcast_all")


def measure(
    rig: Rig,
    sensor: str,
    past: State,
    held: Any,
    seed: Seed,
    tick: Any,
    stride: int,
    source: Callable[[], Any] | None = None,
) -> Any:
    """The reading that a controller gets at `tick`, when it decides every `stride` ticks.

    `past` holds the latest states, newest first. Only the newest sample before a decision is
    worked out, so a camera renders once a decision however fast the rig ticks. A `source`, such
    as a twin or a detector, gives the sample in place of the rig's equations, already delayed.
    """
    declared, given = rig.sensors[sensor], rig.effects(sensor)
    age = 0 if given.period is None else tick % jnp.round(given.period / rig.period).astype(int)

    def random(purpose: str) -> Random:
        return Random(seed, f"{sensor} {purpose}", tick - age)

    def delayed() -> Any:
        ticks = age + lateness(rig, sensor, random("jitter").uniform()) / rig.period
        return rig.read(sensor, jax.tree.map(lambda line: effects.delayed(line, ticks), past))

    def sample() -> Any:
        value = (source or delayed)()
        if given.noise is not None:
            noise = random("noise").grain if declared.image else random("noise").normal
            value = value + given.noise * noise(value.shape)
        if declared.spoil is not None:
            value = declared.spoil(rig, value, random("spoil"))
        if given.resolution is not None:
            value = effects.quantise(value, given.resolution)
        if rig.wraps(sensor):
            value = wrap(value)
        if given.low is not None or given.high is not None:
            value = jnp.clip(value, given.low, given.high)
        if declared.detector is not None:
            value = jnp.where(jnp.isfinite(value), value, held)
        if given.dropout is not None:
            value = jnp.where(random("dropout").chance(given.dropout) & (tick > 0), held, value)
        return value

    return sample() if given.period is None else jax.lax.cond(age < stride, sample, lambda: held)
