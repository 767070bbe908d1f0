"""All the devices of a hardware file, as one."""

import contextlib
import dataclasses
import threading
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .calibration import Calibration
from .drives import Drive
from .guards import Guard
from .hardware import ActuatorLimits, Hardware, Setup
from .loop import Fault
from .options import meant
from .sight import Sight, is_frame

_FIRST_READING = 5.0
"""Seconds that devices have to give every signal."""
_LAST_CALL = 2.0


def as_fault(error: Exception, name: str = "device") -> Fault:
    if isinstance(error, Fault):
        return error
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{Path(frame.filename).name}, line {frame.lineno}"
    return Fault(f"{type(error).__name__}: {error} ({place}).", name)


def _call_all(methods: list[Any], *, side_by_side: bool) -> Fault | None:
    """Call every one, whatever goes wrong, and return the first fault."""
    faults = []

    def call(method: Any) -> None:
        try:
            method()
        except Exception as error:
            faults.append(as_fault(error))

    threads = [threading.Thread(target=call, args=[one], daemon=True) for one in methods]
    for thread in threads:
        (thread.start if side_by_side else thread.run)()
    for thread in threads if side_by_side else ():
        thread.join(_LAST_CALL)
        if thread.is_alive():
            faults.append(Fault("it does not answer."))
    return faults[0] if faults else None


class Bench:
    """It corrects and checks what is read, and limits and corrects what is written."""

    def __init__(self, hardware: Hardware, calibration: Calibration, setup: Setup) -> None:
        self.hardware, self.manifest, self.clock = hardware, setup.manifest, setup.clock
        self._calibration, self._setup = calibration, setup
        self.sight = Sight(self.manifest, calibration)
        self.drives = {
            name: Drive(name, self.manifest, given, calibration.wirings.get(name))
            for name, given in hardware.actuators.items()
        }
        usual = self.manifest["bench"].get("references", {})
        given = {name: x.value for name, x in hardware.signals.items() if x.value is not None}
        self.references = {
            name: np.array(value) if np.ndim(value) else float(value)
            for name, value in (usual | given).items()
        }
        self.devices: dict[str, Any] = {}
        self.guards: list[Guard] = []
        self.cameras: list[str] = []
        self.board: Any = None
        """The device that runs the controller, if the host does not."""
        self.armed = False
        self.may_hang = False
        """If so, one device's `safe` does not wait for another's."""
        self._takers: list[tuple[Any, list[str]]] = []

    @contextlib.contextmanager
    def _blaming(self, device: str, kind: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            fault = as_fault(error, kind)
            raise Fault(f"{self.hardware.file}, [devices.{device}]: {fault}", fault.name) from error

    def having(self, method: str) -> list[Any]:
        return [getattr(one, method) for one in self.devices.values() if hasattr(one, method)]

    def open(self) -> None:
        for name, planned in self.hardware.devices.items():
            own = self._calibration.devices.get(name, {})
            setup = dataclasses.replace(
                self._setup, name=name, devices=dict(self.devices), calibration=own
            )
            with self._blaming(name, "device"):
                self.devices[name] = device = planned.open(setup)
                self._enlist(device)
                if (now := getattr(device, "identity", None)) != (then := own.get("identity", now)):
                    message = f"it was calibrated with {then}, and now has {now}. Calibrate again."
                    raise Fault(message, "setup")
        self._readers = self.having("read")
        taken = [name for _, names in self._takers for name in names]
        for name in () if self.board else self.drives:
            if taken.count(name) > 1 or (self._setup.armed and name not in taken):
                count = taken.count(name)
                message = f"{self.hardware.file}: {count} devices carry out {name}; one must."
                raise Fault(message, "setup")

    def _enlist(self, device: Any) -> None:
        if not hasattr(device, "write"):
            if not hasattr(device, "read"):
                raise Fault("it has neither read nor write.", "setup")
            return
        if not hasattr(device, "safe"):
            raise Fault("it has write, so it needs safe too.", "setup")
        if getattr(device, "on_board", False):
            if any(one != ActuatorLimits() for one in self.hardware.actuators.values()):
                raise Fault("it runs the controller itself, so [actuators] cannot hold.", "setup")
            self.board = device
            return
        try:
            names = [
                meant(n, self.drives, "command") for n in getattr(device, "commands", self.drives)
            ]
        except ValueError as error:
            raise Fault(str(error), "setup") from None
        if names:
            self._takers.append((device, names))

    def self_test(self) -> None:
        """Have the devices test themselves, and wait until they give every signal."""
        for name, device in self.devices.items():
            with self._blaming(name, "self-test"):
                if hasattr(device, "self_test") and (said := device.self_test()):
                    self._setup.say(f"{name}: {said}")
        until = self.clock.now() + _FIRST_READING
        while True:
            readings = self._gathered()
            known = self.manifest["bench"].get("cameras", {})
            self.cameras = [name for name, x in readings.items() if name in known or is_frame(x)]
            self.sight.look(readings, self.cameras)
            missing = [name for name in self.manifest["signals"] if name not in readings]
            if not missing:
                break
            if self.clock.now() >= until:
                gives = ", ".join(readings) or "nothing"
                message = f"no device gives {', '.join(missing)}. They give {gives}."
                raise Fault(f"{self.hardware.file}: {message}", "setup")
            self.clock.sleep_until(self.clock.now() + 0.02)
        for name, one in self.manifest["signals"].items():
            if (shape := np.shape(readings[name])) != tuple(one["shape"]):
                raise Fault(f"{name} must have shape {tuple(one['shape'])}, not {shape}.", "setup")
        losable = {name for one in self.devices.values() for name in getattr(one, "detects", ())}
        losable |= self.sight.detectors.keys()
        self.guards = [
            Guard(name, self.manifest, self.hardware, losable=name in losable)
            for name in self.hardware.signals
            if name in readings
        ]

    def _gathered(self) -> dict[str, Any]:
        readings = self.references.copy()
        for read in self._readers:
            for name, value in read().items():
                # A device may fill the same array again before the recorder has written it.
                readings[name] = (
                    value.copy() if type(value) is np.ndarray and value.ndim < 3 else value
                )
        return readings

    def read(self) -> tuple[dict[str, Any], list[str]]:
        """All the readings, and the names of those in which nothing was found."""
        readings = self._gathered()
        if self.cameras:
            self.sight.look(readings, [name for name in self.cameras if name in readings])
        if self.board:
            return readings, []
        now, drives = self.clock.now(), self.drives.values()
        return readings, [one.name for one in self.guards if not one.found(readings, now, drives)]

    def arm(self) -> None:
        self.armed = True
        for arm in self.having("arm"):
            arm()

    def home(self) -> bool:
        """Whether every device has found its place."""
        homed = [home() for home in self.having("home")]
        return all(homed)

    def count(self, readings: Mapping[str, Any]) -> None:
        """Take the positions from the devices that count them."""
        for name, drive in self.drives.items():
            if drive.reach and (moved := readings.get(f"{name}.position")) is not None:
                drive.counted(moved)

    @property
    def safe_commands(self) -> dict[str, Any]:
        return {name: drive.safe for name, drive in self.drives.items()}

    def write(self, wanted: Mapping[str, Any]) -> dict[str, Any]:
        """Carry out commands as far as the limits allow, and return them as carried out."""
        drives = self.drives
        applied = {name: drive.carry(wanted[name]) for name, drive in drives.items()}
        for device, names in self._takers:
            device.write({name: drives[name].wired(applied[name]) for name in names})
        return applied

    def safe(self) -> None:
        if self.armed:
            fault = _call_all(self.having("safe"), side_by_side=self.may_hang)
            self.armed = False
            if fault:
                raise Fault(f"a device could not be made safe: {fault}", "unsafe")

    def close(self, *, hung: bool = False) -> None:
        if fault := _call_all(self.having("close")[::-1], side_by_side=hung):
            self._setup.say(f"A device did not close: {fault}")
