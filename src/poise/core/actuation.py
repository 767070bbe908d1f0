"""From a command to what the equations get."""

from typing import Any

import jax.numpy as jnp

from poise.core import effects
from poise.core.rig import Rig
from poise.core.state import State

Drive = dict[str, Any]
"""One actuator's own state: a value for each of its effects that has memory."""


def resting_drive(rig: Rig, actuator: str, command: Any, value: Any, depth: int) -> Drive:
    """An actuator that has long had `command`, and gives the equations `value`."""
    given = rig.effects(actuator)
    with_memory = ("rate_limit", "stiction", "backlash", "lag")
    drive = {effect: value for effect in with_memory if getattr(given, effect) is not None}
    if rig.actuators[actuator].mode != "absolute":
        drive["position"] = value
    if given.acceleration_limit is not None:
        drive |= {"rate_limit": value, "speed": jnp.zeros_like(value)}
    if given.delay is not None:
        drive["delay"] = jnp.broadcast_to(command, (depth, *jnp.shape(command)))
    return drive


def actuate(rig: Rig, actuator: str, old: Drive, value: Any, decided: Any) -> tuple[Drive, Any]:
    """One tick of an actuator. `decided` says whether the command `value` is new at this tick."""
    declared, given = rig.actuators[actuator], rig.effects(actuator)
    new: Drive = {}
    if given.resolution is not None and declared.mode == "absolute":
        value = jnp.clip(effects.quantise(value, given.resolution), *rig.limits(actuator))
    if declared.mode == "increment":
        value = jnp.where(decided, value, 0.0)
    if given.delay is not None:
        new["delay"] = effects.pushed(old["delay"], value)
        value = effects.delayed(new["delay"], given.delay / rig.period)
    if declared.mode != "absolute":
        moved = old["position"] + value * (rig.period if declared.mode == "rate" else 1.0)
        new["position"] = value = jnp.clip(moved, *declared.travel)
        if given.resolution is not None:
            value = effects.quantise(value, given.resolution)
    if given.acceleration_limit is not None:
        limits = jnp.inf if given.rate_limit is None else given.rate_limit, given.acceleration_limit
        new["speed"] = effects.ramp(value - old["rate_limit"], old["speed"], *limits, rig.period)
        new["rate_limit"] = value = old["rate_limit"] + new["speed"] * rig.period
    elif given.rate_limit is not None:
        reach = given.rate_limit * rig.period
        new["rate_limit"] = value = effects.rate_limit(old["rate_limit"], value, reach)
    if given.dead_band is not None:
        value = effects.dead_band(value, given.dead_band)
    if given.stiction is not None:
        new["stiction"] = value = effects.stiction(old["stiction"], value, given.stiction)
    if given.backlash is not None:
        new["backlash"] = value = effects.backlash(old["backlash"], value, given.backlash)
    if given.lag is not None:
        new["lag"], value = effects.lag(old["lag"], value, given.lag, rig.period)
    return new, value


def driven(
    rig: Rig, state: State, drives: dict[str, Drive], command: dict[str, Any], decided: Any
) -> tuple[State, dict[str, Drive]]:
    """The rig and its actuators one tick later."""
    after = {name: actuate(rig, name, drives[name], command[name], decided) for name in drives}
    state = rig.step(state, **{name: value for name, (_, value) in after.items()})
    state = state.filled(vars(state)).clipped(only_clamped=True)
    return state, {name: drive for name, (drive, _) in after.items()}
