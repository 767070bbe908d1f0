"""The imperfections of real sensors and actuators, each as a pure function."""

from typing import Any

import jax.numpy as jnp


def quantise(value: Any, resolution: Any) -> Any:
    """The nearest multiple of `resolution`; the value itself where that is zero."""
    step = jnp.where(resolution > 0, resolution, 1.0)
    return jnp.where(resolution > 0, jnp.round(value / step) * step, value)


def dead_band(value: Any, width: Any) -> Any:
    """Zero within `width` of zero, and that much smaller beyond it."""
    return value - jnp.clip(value, -width, width)


def backlash(output: Any, value: Any, width: Any) -> Any:
    """Where a part ends up that `value` drags along, with total free play `width`."""
    return output + dead_band(value - output, width / 2)


def stiction(output: Any, value: Any, width: Any) -> Any:
    """A part that stays put until `value` is more than `width` away, then jumps there."""
    return jnp.where(jnp.abs(value - output) > width, value, output)


def rate_limit(output: Any, value: Any, step: Any) -> Any:
    """Move towards `value` by at most `step`."""
    return output + jnp.clip(value - output, -step, step)


def ramp(distance: Any, speed: Any, top_speed: Any, acceleration: Any, period: float) -> Any:
    """The next speed of a part that covers `distance` as fast as it can, and stops there."""
    change, far = acceleration * period, jnp.abs(distance)
    stoppable = jnp.sqrt(change**2 / 4 + 2 * acceleration * far) - change / 2
    wanted = jnp.sign(distance) * jnp.minimum(jnp.minimum(stoppable, far / period), top_speed)
    return rate_limit(speed, wanted, change)


def lag(output: Any, value: Any, time_constant: Any, period: float) -> tuple[Any, Any]:
    """A first-order lag over one period, exactly: where it ends, and its mean on the way."""
    ratio = period / jnp.maximum(time_constant, 1e-6 * period)
    covered = -jnp.expm1(-ratio)
    return output + covered * (value - output), value + (output - value) * covered / ratio


def friction(speed: Any, sliding: Any, breakaway: Any = None, *, creep: Any = 1e-2) -> Any:
    """Dry friction, with the sign of `speed`, to subtract from a force or torque.

    It rises smoothly to about `breakaway` at the speed `creep`, and falls to `sliding` beyond.
    A stuck part therefore creeps, at less than that speed.
    """
    extra = 0.0 if breakaway is None else breakaway - sliding
    return (sliding + extra * jnp.exp(-((speed / (4 * creep)) ** 2))) * jnp.tanh(3 * speed / creep)


def pushed(line: Any, value: Any) -> Any:
    """A delay line, newest first, after taking in one more value."""
    return jnp.concatenate([value[None], line[:-1]])


def delayed(line: Any, ticks: Any) -> Any:
    """What a delay line held `ticks` ago, interpolated between whole ticks."""
    if len(line) == 1:
        return line[0]
    whole = jnp.clip(jnp.floor(ticks).astype(jnp.int32), 0, len(line) - 2)
    newer, older = (line.at[whole + k].get(mode="promise_in_bounds") for k in (0, 1))
    return newer + (ticks - whole) * (older - newer)
