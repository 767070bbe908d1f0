"""`poise calibrate`: find out how a rig differs from its model, and store the correction."""

import dataclasses
import json
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from .bundle import BundleError, load
from .calibration import Calibration, View, Wiring, read_calibration, write_keeping
from .identifying import Response, match
from .loop import Clock, Fault
from .probing import Prober, detector_colour
from .session import Ask, Session, ask_terminal
from .sitting import Sitting, clock_for, described
from .status import Say

# Smaller errors are within what is measured, and correcting them would only blur the picture.
_LEAST_TURN, _LEAST_ZOOM = 3.0, 0.06
_GOOD_MATCH = 0.25


@dataclass(frozen=True)
class Calibrated:
    """What was found, and where it is stored. After a `fault`, nothing is."""

    fault: str | None
    message: str | None
    log: Path | None
    calibration: Path | None = None
    config: Path | None = None
    found: dict[str, Any] = field(default_factory=dict)
    findings: list[str] = field(default_factory=list)
    """The same, in words."""

    def as_json(self) -> dict[str, Any]:
        return {key: str(x) if isinstance(x, Path) else x for key, x in vars(self).items()}

    def summary(self) -> list[str]:
        lines = list(self.findings)
        if self.calibration:
            lines.append(f"Stored in {self.calibration}; runs with this hardware file use it.")
        if self.config:
            lines.append(f"To train for this rig, add --config {self.config} to poise train.")
        if self.log:
            lines.append(f"The log is in {self.log}.")
        return lines + [f"Fault {self.fault}: {self.message}"] * bool(self.fault)


def _corrected(
    prober: Prober, found: Response, manifest: Mapping[str, Any], thinking: float
) -> Calibration:
    probe, fit = manifest["bench"]["probe"], match(found, prober.expected)
    if fit.misfit > _GOOD_MATCH:
        raise Fault(
            f"no order or signs of the motors explain the ball's motion; the best is "
            f"{fit.misfit:.0%} off. Check that they have the same microsteps, and do not slip.",
            "calibration",
        )
    square = 90.0 * round(fit.turn / 90)
    view = View(
        square if abs(fit.turn - square) < _LEAST_TURN else round(fit.turn, 1),
        1.0 if abs(math.log(fit.zoom)) < _LEAST_ZOOM else round(fit.zoom, 3),
    )
    to_model = Wiring(fit.order, fit.signs, [0.0] * len(fit.order)).to_model
    wiring = Wiring(fit.order, fit.signs, to_model(prober.drive.rest - found.level).tolist())
    measured = {
        "order": fit.order,
        "signs": fit.signs,
        "camera_turn": -fit.turn,
        "camera_zoom": 1 / fit.zoom,
        "level": to_model(found.level).tolist(),
        "strength": fit.strength,
        "delay": max(found.lag - prober.expected.lag, 0.0) + thinking,
        "delay_margin": manifest["delay_margin"],
        "hue": prober.hue,
        "saturation": prober.saturation,
        "placings": prober.placings,
    }
    return Calibration(
        manifest["rig"],
        {probe["actuator"]: wiring},
        {manifest["detectors"][probe["detector"]]["camera"]: view},
        {probe["detector"]: detector_colour(prober.hue, prober.saturation)},
        measured=measured,
    )


def _in_words(found: Mapping[str, Any], unit: str) -> list[str]:
    def listed(values: Any, form: str = "") -> str:
        return ", ".join(format(value, form) for value in values) or "none"

    order, delay, margin = np.add(found["order"], 1), found["delay"], found["delay_margin"]
    level, unit = (
        (np.degrees(found["level"]), "degrees") if unit == "rad" else (found["level"], unit)
    )
    if margin is None:
        verdict = "Take care: this controller often fails in simulation even with none."
    elif delay <= margin:
        verdict = f"The controller bears {1e3 * margin:.0f} ms."
    else:
        verdict = f"Take care: the controller bears only {1e3 * margin:.0f} ms. Train it for this."
    strange = "" if 0.75 < found["strength"] < 1.33 else " Check steps_per_turn and the lengths."
    return [
        f"Order: the model's motors are {listed(order)} here.",
        f"Reversed: {listed(sorted(order[np.less(found['signs'], 0)]))}.",
        f"Camera: its picture is turned {found['camera_turn']:.0f} degrees clockwise, and is "
        f"{found['camera_zoom']:.2f} times the size.",
        f"Level: the model's motors at {listed(level, '+.3g')} {unit} from where they were jogged.",
        f"Strength: the ball is pulled {found['strength']:.2f} times as hard as modelled.{strange}",
        f"Ball: hue {found['hue']:.0f} degrees, saturation {found['saturation']:.2f}.",
        f"Delay: {1e3 * delay:.0f} ms. {verdict}",
    ]


def _config_text(found: Mapping[str, Any], parameters: Mapping[str, str]) -> str:
    """The rig's parameters as measured, each with a range to train over."""
    delay, hue, vivid = found["delay"], (found["hue"] + 180) % 360 - 180, found["saturation"]
    spread = max(0.01, 0.2 * delay)
    values = {
        "delay": (delay, max(delay - spread, 0.0), delay + spread),
        "hue": (hue, hue - 12, hue + 12),
        "saturation": (vivid, 0.8 * vivid, min(1.15 * vivid, 1.0)),
    }
    named = {name: values[what] for what, name in parameters.items()}
    lines = ["# What poise calibrate measured, for --config.", "version = 1"]
    lines += [f"{name} = {one[0]:.4f}" for name, one in named.items()] + ["", "[vary]"]
    lines += [f"{name} = [{one[1]:.4f}, {one[2]:.4f}]" for name, one in named.items()]
    return "\n".join(lines) + "\n"


class _Calibrator:
    def __init__(
        self, sitting: Sitting, bundle: Path, ask: Ask, *, armed: bool, overlay: bool
    ) -> None:
        self._sitting, self._bench, self._ask = sitting, sitting.bench, ask
        self._bundle, self._armed, self._overlay = bundle, armed, overlay
        self._probe, self._thinking = self._bench.manifest["bench"].get("probe"), 0.0
        self.result: Calibration | None = None

    def prepare(self) -> None:
        devices = self._bench.devices
        self._hooks = {name: x.calibrate for name, x in devices.items() if hasattr(x, "calibrate")}
        if not (self._probe or (self._hooks and not self._overlay)):
            raise Fault(
                "There is nothing to probe here: that takes a camera that sees a ball on a plate, "
                "or a device with a calibrate of its own.",
                "setup",
            )
        if self._probe and not self._sitting.clock.simulated:
            self._thinking = self._step_time()
        moving = [x for x in devices.values() if hasattr(x, "write")]
        if not (self._armed or all(getattr(one, "simulated", False) for one in moving)):
            self._sitting.status.flush()
            if self._ask("This moves the rig. Stand clear, and type arm:").strip().lower() != "arm":
                raise Fault("It was not armed, so nothing moved. Type arm, or give --arm.", "setup")

    def _step_time(self) -> float:
        """What the controller itself adds to the loop's delay."""
        try:
            bundle = load(self._bundle)
        except BundleError as error:
            raise Fault(str(error), "setup") from None
        signals = {n: np.float32(x[0]) for n, x in bundle.manifest["self_test"]["signals"].items()}
        times = [time.perf_counter()]
        for _ in range(9):
            bundle.step(**signals)
            times.append(time.perf_counter())
        return float(np.median(np.diff(times)))

    def work(self) -> None:
        session, manifest = Session(self._sitting, self._ask), self._bench.manifest
        if self._overlay:
            colour = self._bench.sight.detectors[self._probe["detector"]].colour
            Prober(session, self._probe, list(colour)).doublets()
            return
        own = {name: dict(hook(session) or {}) for name, hook in self._hooks.items()}
        result = Calibration(manifest["rig"])
        if not self._hooks:
            prober = Prober(session, self._probe)
            prober.jog()
            result = _corrected(prober, prober.measure(), manifest, self._thinking)
        for name, device in self._bench.devices.items():
            if hasattr(device, "identity"):
                own.setdefault(name, {})["identity"] = device.identity
        self.result = dataclasses.replace(result, devices=own)


def _earlier(path: Path, rig: str) -> Calibration:
    """Only what the devices stored for themselves, since all else is to be measured afresh."""
    try:
        devices = read_calibration(path, rig).devices
    except Fault:
        return Calibration()
    kept = {
        n: {key: x for key, x in own.items() if key != "identity"} for n, own in devices.items()
    }
    return Calibration(devices=kept)


def calibrate(
    bundle: str | Path,
    *,
    hardware: str | Path,
    arm: bool = False,
    overlay: bool = False,
    clock: str | Clock | None = None,
    out: str | Path | None = None,
    ask: Ask = ask_terminal,
    progress: Say | None = None,
    scripts: Callable[..., Any] | None = None,
) -> Calibrated:
    """As `poise.api.calibrate`, but bad input is a `Fault` named "setup", and nothing is drawn."""
    manifest, planned = described(bundle, hardware)
    path, chosen = planned.calibration, clock_for(planned, clock)
    if not path.parent.is_dir():
        raise Fault(f"There is no folder {path.parent} for the calibration.", "setup")
    known = (read_calibration if overlay else _earlier)(path, manifest["rig"])
    if overlay and not known.wirings:
        raise Fault(f"--overlay needs {path}. Calibrate without it first.", "setup")
    # Which way is up is not known yet, so it counts from wherever the devices home.
    unmoved = {name: dataclasses.replace(x, rest=0.0) for name, x in planned.actuators.items()}
    planned = dataclasses.replace(planned, actuators=unmoved)
    sitting = Sitting(
        manifest, planned, known, chosen, armed=True, progress=progress, scripts=scripts
    )
    calibrator = _Calibrator(sitting, Path(bundle), ask, armed=arm, overlay=overlay)
    sitting.carry_out(calibrator.prepare, calibrator.work, out)
    log, result = sitting.recorder.folder if sitting.recorder else None, calibrator.result
    if sitting.fault:
        return Calibrated(sitting.fault.name, str(sitting.fault), log)
    if sitting.stopped:
        return Calibrated("stopped", "it was interrupted, so nothing was stored.", log)
    if result is None:
        return Calibrated(None, None, log)
    texts = {path: json.dumps(result.as_json(), indent=2, default=lambda x: x.tolist()) + "\n"}
    findings, config = [], None
    if result.measured:
        probe, config = manifest["bench"]["probe"], planned.file.with_suffix(".config.toml")
        findings = _in_words(result.measured, manifest["commands"][probe["actuator"]]["unit"])
        texts[config] = _config_text(result.measured, probe["parameters"])
    for file, text in texts.items():
        if kept := write_keeping(file, text):
            findings.append(f"The earlier {file.name} is now {kept.name}.")
    return Calibrated(None, None, log, path, config, result.measured or result.devices, findings)
