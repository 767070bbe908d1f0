"""Between a command and a device: limits, the actuator's position, and the wiring's correction."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .calibration import Wiring
from .hardware import ActuatorLimits
from .loop import Fault, limited

_GENTLE = 1 / 3
"""The share of its limit at which an actuator goes home."""


class Drive:
    """One actuator. `position` is in the model's terms, and None if its commands are absolute."""

    def __init__(
        self, name: str, manifest: Mapping[str, Any], given: ActuatorLimits, wiring: Wiring | None
    ) -> None:
        declared = manifest["commands"][name]
        self.name, self._wiring, self._shape = name, wiring, tuple(declared["shape"])
        self.low = declared["low"] if given.low is None else given.low
        self.high = declared["high"] if given.high is None else given.high
        if wiring and self._shape != (len(wiring.order),):
            raise Fault(f"the calibration's {name} has another shape. Calibrate again.", "setup")
        self._holds = declared["safe"] == "hold"
        self.safe = self._full(declared["resting"] if self._holds else declared["safe"])
        self.idle = self.safe
        """The safe command before any other was given."""
        self.position: Any = None
        self.reach = {"rate": manifest["period"], "increment": 1.0}.get(declared["mode"], 0.0)
        """How far a command of 1 moves the position in a step."""
        if self.reach:
            own = manifest["bench"].get("actuators", {}).get(name, {}).get("travel")
            self.travel = given.travel or own or (-math.inf, math.inf)
            self.position = self.rest = self._full(wiring.rest if wiring else given.rest)
        self.span = (self.high - self.low) * (self.reach or 1.0)
        """The range of one step's command, in the units of `level`."""
        self.level = self.position if self.reach else self.safe
        """The position, or else the last command."""

    def _full(self, value: Any) -> Any:
        return np.full(self._shape, value, float) if self._shape else float(value)

    def carry(self, wanted: Any) -> Any:
        """The command that is carried out in place of the one that is wanted."""
        command = limited(self.name, wanted, self.low, self.high)
        if self.reach:
            # One that rests beyond its travel may stay there or come in, but not go further.
            low, high = self.travel
            ends = np.minimum(low, self.position), np.maximum(high, self.position)
            reached = np.minimum(np.maximum(self.position + command * self.reach, ends[0]), ends[1])
            command, self.position = (reached - self.position) / self.reach, reached
        if self._holds:
            self.safe = command
        self.level = self.position if self.reach else command
        return command

    def wired(self, command: Any) -> Any:
        return self._wiring.to_device(command) if self._wiring else command

    def counted(self, moved: Any) -> None:
        """Take the position from a device's own count, of the way from where it homed."""
        self.position = self.rest + (self._wiring.to_model(moved) if self._wiring else moved)

    def towards(self, position: Any, pace: float = 1.0) -> Any:
        """The command that goes to a position, at a share of the limits."""
        return np.clip((position - self.position) / self.reach, pace * self.low, pace * self.high)

    def homeward(self) -> Any:
        return self.towards(0.0, _GENTLE) if self.reach else self.safe

    @property
    def at_home(self) -> bool:
        return not self.reach or bool(np.abs(self.position).max() < 1e-9)
