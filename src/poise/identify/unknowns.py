"""The parameters that a fit may change, their bounds, and the scale on which it moves each."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from poise.core.errors import InputError, Problems
from poise.core.parameters import Range
from poise.core.rig import Rig
from poise.core.settings import find, value_for
from poise.core.simulator import MAX_DELAY_TICKS

MAX_FREE = 40
_FITTED_EFFECTS = ("delay", "lag", "dead_band", "backlash", "rate_limit", "acceleration_limit")
_FURTHEST = np.log(1e4)
"""No positive parameter moves by more than this factor."""


@dataclass(frozen=True)
class Unknowns:
    """A `point` has an entry for each: 0 as given, and 1 for a large change.

    That is a factor of e for a `positive` parameter, and otherwise its `scale`.
    """

    names: tuple[str, ...]
    given: np.ndarray
    low: np.ndarray
    high: np.ndarray
    positive: np.ndarray
    scale: np.ndarray
    """NaN where nothing declared gives one, and the logs must."""
    is_delay: np.ndarray

    def values(self, point: np.ndarray) -> np.ndarray:
        grown = self.given * np.exp(np.where(self.positive, point.clip(-50, 50), 0.0))
        moved = np.where(self.positive, grown, self.given + np.nan_to_num(self.scale) * point)
        return moved.clip(self.low, self.high)

    def slopes(self, point: np.ndarray) -> np.ndarray:
        return np.where(self.positive, self.values(point), np.nan_to_num(self.scale, nan=1.0))

    def point(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            ratio = np.log(np.maximum(values / self.given, 0)).clip(-_FURTHEST, _FURTHEST)
            return np.where(
                self.positive, ratio, (values - self.given) / self.slopes(0 * self.given)
            )

    def scaled_by(self, scale: np.ndarray) -> "Unknowns":
        return dataclasses.replace(self, scale=np.where(np.isnan(self.scale), scale, self.scale))


def _effects(rig: Rig) -> dict[str, tuple[str, str]]:
    """For each parameter of a sensor or an actuator: that signal, and the effect."""
    signals = (*rig.sensors, *rig.actuators)
    return {key: (x, effect) for x in signals for effect, key in rig.effect_names(x).items()}


def _in_equations(rig: Rig, names: list[str], sensors: list[str]) -> set[str]:
    """Those of the parameters that the equations or these sensors' curves use."""

    def outputs(values: list[Any]) -> Any:
        own = rig.replace(dict(zip(names, values, strict=True)))
        state = own.State.filled({})
        inputs = {name: jnp.zeros(one.shape) for name, one in own.actuators.items()}
        return own.step(state, **inputs), [own.read(name, state) for name in sensors]

    traced = jax.make_jaxpr(outputs)([float(rig.values[name]) for name in names]).jaxpr
    used = {id(x) for x in (*traced.outvars, *(x for one in traced.eqns for x in one.invars))}
    return {name for name, x in zip(names, traced.invars, strict=True) if id(x) in used}


def _usually_free(rig: Rig, ranges: Mapping[str, Range], sensors: list[str]) -> list[str]:
    """What is declared to vary, or else all that the equations use; an actuator's lag and
    free play; and the delay."""
    effects = _effects(rig)
    numbers = [
        n for n, one in rig.parameters.items() if not one.static and rig.values[n] is not None
    ]
    used = _in_equations(rig, numbers, sensors)
    used |= {n for n in numbers if n in effects and effects[n][1] in _FITTED_EFFECTS[1:]}
    varied = [n for n in numbers if n in used and n in ranges and ranges[n][0] < ranges[n][1]]
    slack = [n for n in numbers if n in effects and effects[n][1] in _FITTED_EFFECTS[1:4]]
    return [*(varied or [n for n in numbers if n in used and n not in effects]), *slack, "delay"]


def _refusal(rig: Rig, name: str) -> str | None:
    effect = _effects(rig).get(name, ("", ""))[1]
    if rig.parameters[name].static:
        return f"{name} is part of the structure, and cannot be fitted."
    if effect == "noise":
        return f"{name} need not be freed: every fit measures the noise."
    if "." in name and effect not in _FITTED_EFFECTS:
        return f"{name} cannot be fitted. Of the effects, these can: {', '.join(_FITTED_EFFECTS)}."
    if rig.values[name] is None and effect not in _FITTED_EFFECTS[:4]:
        return f"{name} is unset. Give it a first guess with --set."
    return None


def unknowns_of(
    rig: Rig,
    ranges: Mapping[str, Range],
    sensors: list[str],
    free: Iterable[str] | None,
    bounds: Mapping[str, Any],
    interval: float,
) -> Unknowns:
    """`sensors` are those in the logs, whose rows are `interval` seconds apart."""
    owner, effects = type(rig).__name__.lower(), _effects(rig)
    names: list[str] = []
    spans: dict[str, Range] = {}
    with Problems() as problems:
        for key in _usually_free(rig, ranges, sensors) if free is None else free:
            with problems.noted("--free: "):
                if refusal := _refusal(rig, name := find(key, rig.parameters, owner, "parameter")):
                    raise InputError(refusal)
                names += [name] * (name not in names)
        for key, given in bounds.items():
            with problems.noted("--bounds: "):
                name = find(key, names, "this fit", "free parameter")
                declared, ends = (
                    rig.parameters[name],
                    given.split(":") if isinstance(given, str) else given,
                )
                if not isinstance(ends, list | tuple) or len(ends) != 2:
                    raise InputError(f"write {name}=LOW:HIGH, not {given!r}.")
                spans[name] = declared.checked_range(
                    [value_for(declared, x, rig.values[name]) for x in ends]
                )
        if len(names) > MAX_FREE:
            problems.add(f"{len(names)} parameters are free; the limit is {MAX_FREE}. Use --free.")

    def described(name: str) -> tuple[float, float, float, bool, float, bool]:
        declared, (signal, effect) = rig.parameters[name], effects.get(name, ("", ""))
        late, value = name == "delay" or effect == "delay", rig.values[name] or 0.0
        usual = max(rig.longest_delay, 2 * value, 2 * interval)
        longest = min(10 * usual, MAX_DELAY_TICKS * rig.period / 2)
        low, high = spans.get(name, (declared.low, longest if late else declared.high))
        value = min(max(value or interval * (effect == "lag"), low), high)
        span = ranges.get(name, (value, value))
        if late:
            return value, low, high, False, max(min(high, usual) / 4, interval), True
        if effect in ("dead_band", "backlash") and not value:
            return value, low, high, False, np.ptp(rig.limits(signal)) / 10, False
        positive = value > 0 and low >= 0 and span[0] > 0
        scale = max(abs(value), span[1] - span[0]) or (high - low if name in spans else np.nan)
        return value, low, high, positive, scale or np.nan, False

    columns = zip(*map(described, names), strict=True) if names else [()] * 6
    kinds = (float, float, float, bool, float, bool)
    return Unknowns(
        tuple(names), *(np.array(x, kind) for x, kind in zip(columns, kinds, strict=True))
    )
