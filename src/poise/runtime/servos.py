"""Hobby servos as a device: from a command, through a table of angles, to pulse widths."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .hardware import Setup
from .loop import Fault
from .options import meant

SHORTEST, LONGEST = 500, 2500


class PulseTable(NamedTuple):
    """For each entry of a command: which servo it is, and the angle at several pulse widths."""

    channels: Sequence[int]
    pulses: Sequence[Sequence[float]]
    angles: Sequence[Sequence[float]]

    def checked(self, count: int) -> "PulseTable":
        """The same with rising angles. A `ValueError` says what is wrong with it."""
        if sorted(self.channels) != list(range(count)):
            raise ValueError(f"channels must have each of 0 to {count - 1} once")
        if not len(self.pulses) == len(self.angles) == count:
            raise ValueError(f"pulses and angles must have {count} lists each, one for each servo")
        rows = []
        for pulses, angles in zip(self.pulses, self.angles, strict=True):
            if not 2 <= len(pulses) == len(angles):
                raise ValueError("each servo needs as many angles as pulses, and at least two")
            if not all(SHORTEST <= pulse <= LONGEST for pulse in pulses):
                raise ValueError(f"pulses are in microseconds, from {SHORTEST} to {LONGEST}")
            if not np.max(np.abs(angles)) <= 2 * np.pi:
                raise ValueError("angles are in radians")
            row = np.array([pulses, angles], float)[:, np.argsort(angles)]
            if abs(np.sign(np.diff(row).prod(0)).sum()) != len(pulses) - 1:
                raise ValueError("a servo's angles must rise or fall all the way with its pulses")
            rows.append(row.tolist())
        return PulseTable(self.channels, *zip(*rows, strict=True))

    def pulses_for(self, angles: Any) -> np.ndarray:
        """By channel. Beyond its table, a servo stays at the table's end."""
        found = np.empty(len(self.channels))
        for angle, channel, pulses, known in zip(np.ravel(angles), *self, strict=True):
            found[channel] = np.interp(angle, known, pulses)
        return found


class Servos:
    """Carries out one of the controller's commands by giving `pulses` and `ramp` to `output`.

    `signal` names a signal that is the commanded angle. A stored calibration replaces the table.
    """

    def __init__(
        self,
        setup: Setup,
        output: str,
        pulses: list[list[float]],
        angles: list[list[float]],
        channels: list[int] | None = None,
        command: str | None = None,
        signal: str | None = None,
    ) -> None:
        self._output, self._signal = setup.device(output, having="write"), signal
        self.simulated = getattr(self._output, "simulated", False)
        known = setup.manifest["commands"]
        try:
            self._name = meant(command or ", ".join(known), known, "command")
        except ValueError as error:
            raise Fault(f"{error} Give one as `command`.", "setup") from None
        self.commands, declared = (self._name,), known[self._name]
        self._reach = {"rate": setup.period, "increment": 1.0}.get(declared["mode"])
        # A rate is spread over the period, as in the model. Any other command is a step.
        self._ramp = setup.period if declared["mode"] == "rate" else 0.0
        self.position = np.zeros(declared["shape"])
        count = self.position.size
        given = PulseTable(list(range(count)) if channels is None else channels, pulses, angles)
        try:
            self.table = self._given = given.checked(count)
        except ValueError as error:
            raise Fault(f"{error}.", "setup") from None
        try:
            if setup.calibration:
                self.table = PulseTable(**setup.calibration).checked(count)
        except (TypeError, ValueError) as error:
            raise Fault(f"its calibration is unusable ({error}). Delete it.", "setup") from None

    def read(self) -> dict[str, Any]:
        names = [f"{self._name}.position"] * bool(self._reach) + [self._signal] * bool(self._signal)
        return {str(name): self.position for name in names} | {"pulses": self._pulses()}

    def _pulses(self) -> np.ndarray:
        return self.table.pulses_for(self.position)

    def write(self, commands: Mapping[str, Any]) -> None:
        command = np.asarray(commands[self._name], float)
        self.position = self.position + self._reach * command if self._reach else command
        self._output.write({"pulses": self._pulses(), "ramp": self._ramp})

    def safe(self) -> None:
        self._output.safe()
