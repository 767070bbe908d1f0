"""Declarations of a rig's sensors and actuators."""

import inspect
import math
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any, Literal, Self

from poise.core.errors import InputError, caller, unknown
from poise.core.parameters import ABOVE_ZERO, Parameter

Setting = float | None


class Signal:
    """What sensors and actuators share. Each effect becomes a parameter, such as `gap.noise`."""

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        known = list(inspect.signature(cls.__init__).parameters)[1:]
        for name in options.keys() - set(known):
            raise InputError(unknown(cls.__name__, "setting", name, known))
        return super().__new__(cls)

    def __init__(self, unit: str, effects: dict[str, Any]) -> None:
        if not isinstance(unit, str):
            raise InputError(f'the unit comes first, as text such as "m", not {unit!r}.')
        self.unit, self.effects, self.place = unit, effects, caller()
        self.name = ""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, rig: object, owner: type) -> Self:
        if rig is None:
            return self
        raise InputError(
            f"self.{self.name} is a declaration, not a number. A state variable is "
            f"state.{self.name}, and an actuator's value is an argument of the function."
        )

    def parameters(self) -> dict[str, Parameter]:
        """The parameter behind each effect: a new one, or the rig's own if one was passed in."""
        found = {}
        for effect, given in self.effects.items():
            unit = _UNITS.get(effect, "{}").format(self.unit)
            low, high = _BOUNDS.get(effect, (0.0, math.inf))
            name = f"{self.name}.{effect}"
            if not isinstance(given, Parameter):
                found[effect] = Parameter(given, unit, low, high, name=name, place=self.place)
            elif given.name:
                found[effect] = given
            else:
                found[effect] = replace(given, name=name, unit=unit, low=low, high=high)
        return found


_UNITS = dict.fromkeys(("delay", "jitter", "period", "lag"), "s")
_UNITS |= {"dropout": "", "rate_limit": "{}/s", "acceleration_limit": "{}/s^2"}
_BOUNDS = dict.fromkeys(("low", "high"), (-math.inf, math.inf)) | {"dropout": (0.0, 1.0)}
_BOUNDS |= dict.fromkeys(
    ("limit", "period", "rate_limit", "acceleration_limit"), (ABOVE_ZERO, math.inf)
)


class Sensor(Signal):
    """A measurement. It reads the state variable of its name, or decorates a method of the state.

    Args:
        noise: Standard deviation of white noise.
        resolution: The step between readings.
        low, high: The reading saturates here.
        delay: Seconds by which the reading is late; need not be whole ticks.
        jitter: Up to this much more delay, drawn anew for each reading.
        dropout: The chance that a reading is lost, so that the previous one is held.
        period: Seconds between readings, a multiple of the rig's period.
        wraps: The reading is an angle from -pi to pi. An `angle` variable's sensor always is.
        measures: The state variable of which a decorated reading is a curve. `lqg` and `pid` then
            undo that curve.
        image: The reading is a picture of shape (height, width, channels), from 0 to 1.
        detector: A function of the rig that gives the `poise.runtime.Detector` that finds this
            reading in a camera's frames. The decorated method stands in for it in training.
        spoil: A function of the rig, the reading and a `Random`, for faults of your own.
    """

    def __init__(
        self,
        unit: str = "",
        *,
        noise: Setting = None,
        resolution: Setting = None,
        low: Setting = None,
        high: Setting = None,
        delay: Setting = None,
        jitter: Setting = None,
        dropout: Setting = None,
        period: Setting = None,
        wraps: bool = False,
        measures: str | None = None,
        image: bool = False,
        detector: Callable[..., Any] | None = None,
        spoil: Callable[..., Any] | None = None,
    ) -> None:
        amplitude = {"noise": noise, "resolution": resolution, "low": low, "high": high}
        timing = {"delay": delay, "jitter": jitter, "dropout": dropout, "period": period}
        super().__init__(unit, amplitude | timing)
        self.wraps, self.image, self.detector, self.spoil = wraps, image, detector, spoil
        self.measures = measures
        self.reads: Callable[..., Any] | None = None

    @property
    def optical(self) -> bool:
        """Whether it is a camera or a detector. Only those that a controller reads are run."""
        return self.image or self.detector is not None

    def __call__(self, reads: Callable[..., Any]) -> Self:
        self.reads = reads
        return self


class Actuator(Signal):
    """A command. Its effects act in the order below, and the equations get the result.

    Args:
        low, high: The command is clipped here. `limit` gives -limit to limit.
        safe: The command after a fault, or "hold" to keep the last one. By default 0.
        resolution: The step between commands, or between positions if the `mode` moves one.
        delay: Seconds until a command takes effect; need not be whole ticks.
        mode: A "rate" (per second) or an "increment" (per decision) moves a position, kept
            within `travel`, and the equations get that position.
        rate_limit: The fastest change, per second.
        acceleration_limit: The output speeds up and brakes at this rate, as a stepper's ramp.
        dead_band: Values this close to zero do nothing.
        stiction: The output sticks until the value is this far from it.
        backlash: The total free play.
        lag: The time constant of a first-order lag, in seconds.
    """

    def __init__(
        self,
        unit: str = "",
        *,
        low: Setting = None,
        high: Setting = None,
        limit: Setting = None,
        safe: float | Literal["hold"] = 0.0,
        resolution: Setting = None,
        delay: Setting = None,
        mode: Literal["absolute", "rate", "increment"] = "absolute",
        travel: tuple[float, float] = (-math.inf, math.inf),
        rate_limit: Setting = None,
        acceleration_limit: Setting = None,
        dead_band: Setting = None,
        stiction: Setting = None,
        backlash: Setting = None,
        lag: Setting = None,
        shape: tuple[int, ...] = (),
    ) -> None:
        if (low is None, high is None) != (limit is not None,) * 2:
            raise InputError("an actuator needs its limits: either low= and high=, or limit=.")
        if mode not in (modes := ("absolute", "rate", "increment")):
            raise InputError(unknown("An actuator", "mode", mode, modes))
        if safe != "hold" and not isinstance(safe, Real):
            raise InputError(f'safe must be a number or "hold", not {safe!r}.')
        limits = {"low": low, "high": high} if limit is None else {"limit": limit}
        effects = {"resolution": resolution, "delay": delay, "rate_limit": rate_limit}
        effects |= {"dead_band": dead_band, "stiction": stiction, "backlash": backlash, "lag": lag}
        super().__init__(unit, limits | effects | {"acceleration_limit": acceleration_limit})
        self.mode, self.travel, self.shape = mode, travel, shape
        self.safe = 0.0 if safe == "hold" and mode != "absolute" else safe
