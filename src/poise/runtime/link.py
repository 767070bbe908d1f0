"""A microcontroller on a serial port as a device, with the controller on the host."""

import abc
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np

from . import packets
from .connection import BAUD, Connection
from .hardware import Setup
from .loop import Fault
from .options import Between

Shapes = Mapping[str, tuple[int, ...]]
Baud = Annotated[int, Between(1200, 20_000_000)]


def named(values: Sequence[float], shapes: Shapes) -> dict[str, Any]:
    found, place = {}, 0
    for name, shape in shapes.items():
        size = math.prod(shape)
        found[name] = np.reshape(values[place : place + size], shape) if shape else values[place]
        place += size
    return found


def flat(values: Mapping[str, Any], shapes: Shapes) -> list[float]:
    for name, shape in shapes.items():
        if name not in values or np.size(values[name]) != math.prod(shape):
            raise Fault(f"the board takes {math.prod(shape)} numbers as '{name}'.", "setup")
    return [float(number) for name in shapes for number in np.ravel(values[name])]


class BoardDevice(abc.ABC):
    """What the two ways of working share."""

    _readings: Shapes
    _allowed = False
    """Whether the next write may arm the board."""

    def __init__(
        self, setup: Setup, port: str, baud: int, calibration: Mapping[str, Any] | None
    ) -> None:
        self._setup = setup
        self.board = Connection(port, baud, setup.clock)
        try:
            self._check(self.board.description)
            if calibration:
                self.board.calibrate(calibration)
        except BaseException:
            self.board.close()
            raise

    @abc.abstractmethod
    def _check(self, description: packets.Description) -> None:
        """Refuse a board that does not fit the bundle."""

    def _require_heartbeat(self, period: float) -> None:
        if 2 * period > self.board.timeout:
            raise Fault(
                f"the board disarms after {self.board.timeout:g} s without orders, and they come "
                f"every {period:g} s. Set job.timeout in its sketch to at least twice that.",
                "setup",
            )

    def self_test(self) -> str:
        values, stored = self.board.calibration
        if self._setup.armed and (missing := [n for n, x in values.items() if math.isnan(x)]):
            raise Fault(f"the board needs a calibration for {', '.join(missing)}.", "setup")
        listed = ", ".join(f"{name} = {value:g}" for name, value in values.items())
        kept = "stored" if stored else "not stored"
        return f"{self.board.name} answers" + f"; its calibration ({kept}): {listed}" * bool(values)

    def read(self) -> dict[str, Any]:
        """The board's newest readings, each with its time."""
        readings = named(self.board.refresh().row, self._readings)
        return readings | {f"{name}.time": self.board.taken for name in readings}

    @property
    def counts(self) -> dict[str, int]:
        return self.board.counts

    def arm(self) -> None:
        """The board itself is armed by the next write, since its watchdog starts then."""
        self._allowed = True

    def safe(self) -> None:
        self._allowed = False
        self.board.disarm()

    def close(self) -> None:
        self.board.close()


class SerialLink(BoardDevice):
    """The host controls. The board's sketch names its readings, and the orders that it takes."""

    def __init__(
        self, setup: Setup, port: str, baud: Baud = BAUD, calibration: dict[str, Any] | None = None
    ) -> None:
        super().__init__(setup, port, baud, calibration)

    def _check(self, description: packets.Description) -> None:
        names, count, manifest = description.names, description.readings, self._setup.manifest
        if description.fingerprint:
            raise Fault('this board runs a controller itself. Use kind = "board".', "setup")
        if len(names) != description.width:
            raise Fault(
                f"the board's sketch has {description.width} readings and orders, and "
                f"{len(names)} names for them.",
                "setup",
            )
        self._readings = _shapes(names[:count], manifest["signals"])
        self._orders = _shapes(names[count:], manifest["commands"])
        # Other orders, such as a servo's pulses, come from a later device.
        self.commands = tuple(name for name in self._orders if name in manifest["commands"])
        self._require_heartbeat(self._setup.period)

    def write(self, commands: Mapping[str, Any]) -> None:
        values = flat(commands, self._orders)
        if self._allowed:
            self._allowed = False
            self.board.arm(0, self.board.description.period)
        self.board.order(values)


def _shapes(names: list[str], known: Mapping[str, Any]) -> Shapes:
    shapes = {}
    for name in dict.fromkeys(names):
        count, first = names.count(name), names.index(name)
        shapes[name] = tuple(known[name]["shape"]) if name in known else (count,) * (count > 1)
        if names[first : first + count] != [name] * math.prod(shapes[name]):
            raise Fault(
                f"the board's sketch must have {math.prod(shapes[name])} of '{name}' in a row, and "
                f"has: {' '.join(names)}.",
                "setup",
            )
    return shapes
