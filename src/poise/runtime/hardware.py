"""The hardware file: which devices there are, and the limits that hold whatever the controller."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np

from .experiments import Experiment
from .loop import Fault
from .objects import named_object
from .options import Between, Checker, Positive, Seconds, folded, meant, read_toml

VERSION = 1
KINDS = {
    "picamera2": ".cameras:PiCamera",
    "opencv": ".cameras:OpenCvCamera",
    "video": ".cameras:VideoFile",
    "steppers": ".steppers:Steppers",
    "serial": ".link:SerialLink",
    "board": ".board_controller:BoardController",
    "servos": ".servos:Servos",
    "tilt-servos": ".tilt_servos:TiltServos",
    "marked-board": ".marked_board:MarkedBoard",
    "model": ".model_device:ModelDevice",
    "twin": ".twin_device:TwinDevice",
    "wired-twin": ".wired_twin:WiredTwin",
}
Span = tuple[float, float]


@dataclass(frozen=True)
class Setup:
    """What a device is given, if its constructor has a parameter called `setup`."""

    name: str
    manifest: Mapping[str, Any]
    folder: Path
    """That of the hardware file."""
    clock: Any
    armed: bool = False
    """Whether this run may move anything."""
    devices: Mapping[str, Any] = field(default_factory=dict)
    """Those opened before it."""
    calibration: Mapping[str, Any] = field(default_factory=dict)
    """What its `calibrate` last returned."""
    record: Callable[[str, Mapping[str, Any]], None] = lambda table, row: None
    say: Callable[[str], None] = lambda text: None
    scripts: Callable[..., Any] | None = None
    """Draws a rig's episodes for a twin. That needs all of Poise."""

    @property
    def period(self) -> float:
        return float(self.manifest["period"])

    def device(self, name: str, *, having: str) -> Any:
        """An earlier device that has a certain method."""
        fitting = [key for key, one in self.devices.items() if hasattr(one, having)]
        try:
            return self.devices[meant(name, fitting, "suitable earlier device")]
        except ValueError as error:
            raise Fault(str(error), "setup") from None

    def require_real_time(self) -> None:
        if self.clock.simulated:
            raise Fault('this is a real device, so it needs clock = "real".', "setup")


@dataclass(frozen=True)
class Safety:
    """The table [safety]. Times are in seconds."""

    bridge: Seconds = 0.25
    settle: Seconds = 0.0
    stale: Positive = 0.5
    frozen: Positive = 2.0
    hung: Positive = 1.0
    late_steps: Annotated[int, Between(1)] = 10


@dataclass(frozen=True)
class SignalLimits:
    """A table [signals.NAME]."""

    value: float | list[float] | None = None
    low: float | None = None
    high: float | None = None
    start: Span | None = None
    steady: bool = False


@dataclass(frozen=True)
class ActuatorLimits:
    """A table [actuators.NAME]."""

    low: float | None = None
    high: float | None = None
    travel: Span | None = None
    rest: float = 0.0


@dataclass(frozen=True)
class _Top:
    devices: dict[str, Any] = field(default_factory=dict)
    clock: Literal["real", "simulated"] = "real"
    calibration: Path | None = None
    log_frames: bool = True
    safety: dict[str, Any] | None = None
    signals: dict[str, Any] | None = None
    actuators: dict[str, Any] | None = None
    experiments: dict[str, Any] | None = None


class Planned(NamedTuple):
    """A device that is not open yet."""

    maker: Any
    arguments: dict[str, Any]

    def open(self, setup: Setup) -> Any:
        told = "setup" in inspect.signature(self.maker).parameters
        return self.maker(**self.arguments, **({"setup": setup} if told else {}))


@dataclass(frozen=True)
class Hardware:
    file: Path
    devices: dict[str, Planned]
    clock: str
    calibration: Path
    calibration_named: bool
    log_frames: bool
    safety: Safety
    signals: dict[str, SignalLimits]
    actuators: dict[str, ActuatorLimits]
    experiments: dict[str, Experiment]


def _planned(checker: Checker, name: str, table: Any) -> Planned | None:
    where = f"devices.{name}"
    if not isinstance(table, dict):
        checker.note("devices", f"{name} must be a table, headed [devices.NAME].")
        return None
    table = checker.named(where, table, ["kind"], "setting", others=True)
    kind = table.pop("kind", None)
    try:
        if not isinstance(kind, str):
            raise ValueError(f"it needs a kind: {', '.join(KINDS)}, or FILE.py:Class.")
        place = kind.strip() if ":" in kind else f"{__package__}{KINDS[meant(kind, KINDS, 'kind')]}"
        maker = named_object(place, checker.file.parent)
        if not callable(maker):
            raise ValueError(f"{kind} is not a class.")
        return Planned(maker, checker.arguments(where, table, maker))
    except (ValueError, Fault) as error:
        checker.note(where, error)
    except Exception as error:  # from the user's file
        checker.note(where, f"{kind} cannot be loaded: {type(error).__name__}: {error}")
    return None


def _limits(
    checker: Checker, where: str, tables: Any, names: list[str], kind: Any
) -> dict[str, Any]:
    found = checker.named(where, tables or {}, names, where.removesuffix("s"))
    made = {n: kind(**checker.arguments(f"{where}.{n}", found.get(n, {}), kind)) for n in names}
    for name, one in made.items():
        spans = {"low and high": (one.low, one.high)}
        spans |= {key: span for key, span in vars(one).items() if isinstance(span, tuple)}
        for key, (low, high) in spans.items():
            if None not in (low, high) and low >= high:
                checker.note(f"{where}.{name}", f"{key} must rise, not go from {low} to {high}.")
    return made


def _experiments(
    checker: Checker, tables: Mapping[str, Any], manifest: Mapping[str, Any]
) -> dict[str, Experiment]:
    """Those that every rig has, the rig's own, and the file's, which may change either."""
    bench, signals = manifest["bench"], [*manifest["signals"], *manifest["ignored"]]
    known = {"excite": {}} | bench.get("experiments", {})
    spelt = {folded(name): name for name in known}
    given = {spelt.get(folded(name), name): table for name, table in tables.items()}
    found = {}
    for name in known | given:
        where, usual = f"experiments.{name}", known.get(name, {})
        own = checker.arguments(where, given.get(name, {}), Experiment)
        held = usual.get("held", {}) | own.get("held", {})
        found[name] = Experiment(**usual | own | {"held": held})
        for problem in found[name].problems(bench.get("variables"), signals):
            checker.note(where, problem)
    return found


def _require_fit(checker: Checker, hardware: Hardware, manifest: Mapping[str, Any]) -> None:
    for name, signal in hardware.signals.items():
        declared = manifest["signals"].get(name, {})
        if signal.value is None:
            continue
        if not declared.get("reference"):
            checker.note(
                f"signals.{name}", "only a reference that the controller reads has a value."
            )
        elif list(np.shape(signal.value)) != list(declared["shape"]):
            checker.note(f"signals.{name}", f"value must have shape {tuple(declared['shape'])}.")
    for name, given in hardware.actuators.items():
        declared, where = manifest["commands"][name], f"actuators.{name}"
        low = declared["low"] if given.low is None else given.low
        high = declared["high"] if given.high is None else given.high
        # The manifest's numbers may have been through single precision.
        spare = 1e-6 * (declared["high"] - declared["low"])
        if not declared["low"] - spare <= low < high <= declared["high"] + spare:
            span = f"{declared['low']:g} to {declared['high']:g} {declared['unit']}"
            checker.note(where, f"low and high can only narrow the rig's own {span}.")
        elif declared["safe"] != "hold" and not low <= declared["safe"] <= high:
            checker.note(where, f"low and high must allow its safe value, {declared['safe']:g}.")
        if declared["mode"] == "absolute":
            if given.travel or given.rest:
                checker.note(where, "travel and rest are for a rate or an increment.")
        elif not all(a < 0 < b for a, b in [(low, high), given.travel or (-1, 1)]):
            checker.note(where, "its limits and its travel must have 0 between their ends.")
        elif own := manifest["bench"].get("actuators", {}).get(name, {}).get("travel"):
            (first, last), (least, most) = own, given.travel or own
            width, span = last - first, f"{first:g} to {last:g}, in SI units and radians"
            if not first - 1e-6 * width <= least < most <= last + 1e-6 * width:
                checker.note(where, f"travel can only narrow the rig's own {span}.")
            if not first - width <= given.rest <= last + width:
                checker.note(where, f"rest = {given.rest:g} is far beyond its travel of {span}.")


def read_hardware(path: Path, manifest: Mapping[str, Any]) -> Hardware:
    """Check a hardware file against a bundle's manifest. No device is opened."""
    checker = Checker(path)
    top = _Top(**checker.arguments("", read_toml(path, VERSION), _Top))
    if not top.devices and not checker.problems:
        checker.note("", "it needs at least one table [devices.NAME].")
    if len({folded(name) for name in top.devices}) < len(top.devices):
        checker.note("devices", "two have the same name, spelt in two ways.")
    devices = {name: _planned(checker, name, table) for name, table in top.devices.items()}
    signals = [*manifest["signals"], *manifest["ignored"]]
    hardware = Hardware(
        path,
        {name: one for name, one in devices.items() if one},
        top.clock,
        top.calibration or path.with_suffix(".calibration.json"),
        top.calibration is not None,
        top.log_frames,
        Safety(**checker.arguments("safety", top.safety or {}, Safety)),
        _limits(checker, "signals", top.signals, signals, SignalLimits),
        _limits(checker, "actuators", top.actuators, list(manifest["commands"]), ActuatorLimits),
        _experiments(checker, top.experiments or {}, manifest),
    )
    _require_fit(checker, hardware, manifest)
    checker.finish()
    return hardware
