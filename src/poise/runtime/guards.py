"""Telling a dead sensor from a rig at rest, and a lost object from both."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .drives import Drive
from .hardware import Hardware
from .loop import Fault

_FROZEN_STEPS = 20
_STIRRED = 0.25
"""The share of its range by which an actuator must move before a sensor is expected to."""


class Guard:
    """Watches one signal."""

    def __init__(
        self, name: str, manifest: Mapping[str, Any], hardware: Hardware, *, losable: bool
    ) -> None:
        declared, bench = manifest["signals"].get(name, {}), manifest["bench"]
        given, period = hardware.signals[name], manifest["period"]
        self.name, self.losable, self._image = name, losable, name in bench.get("cameras", {})
        low, high = declared.get("possible") or (-math.inf, math.inf)
        self._low = low if given.low is None else given.low
        self._high = high if given.high is None else given.high
        self._start = given.start or bench.get("starts", {}).get(name)
        self._may_rest = given.steady or losable or declared.get("reference", False)
        self._noisy = name in bench.get("noisy", ())
        self._stamp, self._age = f"{name}.time", f"{name}.age"
        self._stale = hardware.safety.stale + bench.get("periods", {}).get(name, 0.0)
        self._patience = max(round(hardware.safety.frozen / period), _FROZEN_STEPS)
        self._last: Any = None
        self._same, self._stirred, self._then = 0, math.inf, dict[str, Any]()

    def found(self, readings: dict[str, Any], now: float, drives: Iterable[Drive]) -> bool:
        """Whether there is a sound reading. Any other is a fault, unless it may be lost."""
        if self._stamp in readings:
            readings[self._age] = age = now - readings.pop(self._stamp)
            if not age <= self._stale:
                raise Fault(f"the newest {self.name} is {age:.2f} s old.", "stale-sensor")
        if (value := readings.get(self.name)) is None:
            raise Fault(f"{self.name} is no longer read.", "stale-sensor")
        if not self._image and not self._sound(value):
            return False
        if not self._may_rest:
            key = value if type(value) is float else np.asarray(value).tobytes()
            if key == self._last:
                self._require_life(drives)
            else:
                self._last, self._same = key, 0
        return True

    def _sound(self, value: Any) -> bool:
        least, most = (value, value) if type(value) is float else (np.min(value), np.max(value))
        finite = math.isfinite(least) and math.isfinite(most)
        if finite and self._low <= least and most <= self._high:
            return True
        if self.losable:
            return False
        if not finite:
            raise Fault(f"{self.name} reads {value}.", "nan-sensor")
        raise Fault(
            f"{self.name} reads {value}, outside {self._low:g} to {self._high:g}. Is it in SI?",
            "sensor-range",
        )

    def _require_life(self, drives: Iterable[Drive]) -> None:
        """A reading may stay exactly the same only if it has no noise and nothing stirs the rig."""
        self._same += 1
        if self._same == 1:
            self._then, self._stirred = {drive.name: drive.level for drive in drives}, math.inf
        elif self._stirred == math.inf and any(
            np.max(np.abs(one.level - self._then[one.name])) > _STIRRED * one.span for one in drives
        ):
            self._stirred = self._same
        if self._same - (0 if self._noisy else self._stirred) >= self._patience:
            why = "though it has noise" if self._noisy else "though the actuators have moved"
            raise Fault(
                f"{self.name} has not changed in {self._same} steps, {why}.", "frozen-sensor"
            )

    def forget(self) -> None:
        """Begin the watch for a frozen reading anew."""
        self._last = None

    def at_start(self, value: Any) -> bool:
        """Whether a reading is among those that training began with."""
        if self._start is None:
            return True
        (low, high), value = self._start, np.asarray(value)
        return bool(np.all((low <= value) & (value <= high)))


class Bridge:
    """Gives a controller its signals through one episode, also while the ball is lost."""

    def __init__(self, names: Iterable[str], cameras: Iterable[str]) -> None:
        self._names, self._cameras = list(names), list(cameras)
        self._earlier: dict[str, Any] = {}
        self._last: dict[str, Any] = {}

    def signals(self, readings: Mapping[str, Any], lost: list[str]) -> dict[str, Any]:
        """What is lost goes on as it went, so that its return is no jump. A picture is held."""
        signals = {name: readings[name] for name in self._names}
        for name in self._names if lost and self._last else ():
            if name in lost:
                signals[name] = 2 * np.asarray(self._last[name]) - self._earlier[name]
            elif name in self._cameras:
                signals[name] = self._last[name]
        self._earlier, self._last = self._last or signals, signals
        return signals
