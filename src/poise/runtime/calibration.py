"""What `calibrate` found out about one rig, stored apart from any controller."""

import itertools
import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from .loop import Fault

FORMAT, VERSION = "poise-calibration", 1


@dataclass(frozen=True)
class Wiring:
    """The model's actuator k is the device's `order[k]`, turned `signs[k]` ways."""

    order: list[int]
    signs: list[int]
    rest: list[float]
    """Where the model's actuators are once the device has homed."""

    def __post_init__(self) -> None:
        if (
            sorted(self.order) != list(range(len(self.order)))
            or not len(self.order) == len(self.signs) == len(self.rest)
            or set(self.signs) - {-1, 1}
            or not np.isfinite(self.rest).all()
        ):
            raise ValueError("its wiring is impossible")

    def to_device(self, values: Any) -> np.ndarray:
        wired = np.empty(len(self.order))
        wired[self.order] = np.multiply(self.signs, values)
        return wired

    def to_model(self, values: Any) -> np.ndarray:
        return np.asarray(values)[self.order] * self.signs


@dataclass(frozen=True)
class View:
    """A camera's picture is turned clockwise by `turn` degrees, and enlarged by `zoom`."""

    turn: float = 0.0
    zoom: float = 1.0

    def __post_init__(self) -> None:
        if not (abs(self.turn) <= 360 and 0.1 < self.zoom < 10):
            raise ValueError("its view is impossible")


@dataclass(frozen=True)
class Calibration:
    rig: str = ""
    wirings: dict[str, Wiring] = field(default_factory=dict)
    views: dict[str, View] = field(default_factory=dict)
    colours: dict[str, list[float]] = field(default_factory=dict)
    """For each detector, as `blobs` takes it."""
    devices: dict[str, Any] = field(default_factory=dict)
    """What each device's own `calibrate` returned."""
    measured: dict[str, Any] = field(default_factory=dict)
    """Figures that correct nothing, such as the loop's delay."""

    def as_json(self) -> dict[str, Any]:
        return {"format": FORMAT, "version": VERSION, **asdict(self)}


def read_stamped(path: Path, name: str, version: int) -> dict[str, Any]:
    """A JSON file of the format `name`, less its stamp."""
    try:
        stored = json.loads(path.read_bytes())
        if not isinstance(stored, dict) or stored.pop("format", None) != name:
            raise ValueError(f"its format is not {name}")
        if (found := stored.pop("version", None)) != version:
            message = f"{path} has format version {found}, and this Poise reads version {version}."
            raise Fault(message, "setup")
    except OSError as error:
        raise Fault(f"Cannot read {path}: {error.strerror}.", "setup") from None
    except ValueError as error:
        raise Fault(f"{path} is damaged: {error}.", "setup") from None
    return stored


def read_calibration(path: Path, rig: str) -> Calibration:
    """A blank one if there is no such file."""
    if not path.exists():
        return Calibration()
    stored = read_stamped(path, FORMAT, VERSION)
    try:
        stored["wirings"] = {name: Wiring(**one) for name, one in stored["wirings"].items()}
        stored["views"] = {name: View(**one) for name, one in stored["views"].items()}
        calibration = Calibration(**stored)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise Fault(f"{path} is damaged: {error}. Calibrate again.", "setup") from None
    if calibration.rig != rig:
        message = f"{path} was measured on the rig {calibration.rig}, and this bundle is for {rig}."
        raise Fault(message, "setup")
    return calibration


def write_keeping(path: Path, text: str) -> Path | None:
    """Write a file whole. One that was there stays under a numbered name, which is returned."""
    partial, kept = path.with_name(f"{path.name}.partial"), None
    try:
        with partial.open("w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            names = (path.with_suffix(f".old{n}{path.suffix}") for n in itertools.count(1))
            kept = next(name for name in names if not name.exists())
            kept.write_bytes(path.read_bytes())
        partial.replace(path)
    except OSError as error:
        raise Fault(f"Cannot write {path}: {error.strerror}.", "disk") from None
    return kept
