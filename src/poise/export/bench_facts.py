"""What the runtime must know of the model, to run a controller on a rig and to calibrate that."""

import base64
import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from poise.control.problem import Problem
from poise.core.restraints import holdable
from poise.core.rig import Rig
from poise.core.simulator import Simulator
from poise.evaluation.responses import responses, starts
from poise.evaluation.scenarios import Suite, plants, scenario
from poise.runtime.detectors import BallDetector, blobs, mapped
from poise.runtime.identifying import Response, Trial, dither, heaving, identify

_UNBOUNDED = 1e30
_TRIALS, _TRIAL_SECONDS = 24, 2.0
_MOST_PROBED = 4


def _as_bytes(frames: Any) -> np.ndarray:
    return np.round(np.clip(frames, 0, 1) * 255).astype(np.uint8)


def _start_range(rig: Rig, name: str, values: np.ndarray) -> list[Any] | None:
    """With a tenth to spare. What the task does not spread, such as a coil's current at its
    operating point, could never be matched by hand, so it is left free."""
    low, high, noise = values.min(axis=0), values.max(axis=0), rig.effects(name).noise or 0.0
    spread, spare = high - low > 1e-6 * np.maximum(-low, high), (high - low) / 10 + 3 * noise
    if not np.any(spread):
        return None
    ends = np.where(spread, low - spare, -_UNBOUNDED), np.where(spread, high + spare, _UNBOUNDED)
    return [end.tolist() for end in ends]


def _actuator(rig: Rig, name: str) -> dict[str, Any]:
    given, travel = rig.effects(name), rig.actuators[name].travel
    limits = {
        key: getattr(given, key) for key in ("resolution", "rate_limit", "acceleration_limit")
    }
    return limits | {"travel": np.clip(travel, -_UNBOUNDED, _UNBOUNDED).tolist()}


def _probed(
    plant: Simulator, probe: Mapping[str, Any], heave: np.ndarray
) -> tuple[Response | None, np.ndarray]:
    """The fit that `calibrate` makes, to the model's own answer; and a frame from that."""
    name, period = probe["actuator"], plant.period
    detector, steps = plant.rig.detectors[probe["detector"]], math.ceil(_TRIAL_SECONDS / period)
    wobbles = dither(np.random.default_rng(0), len(heave), period)
    ups = probe["heave"] * np.outer(list(itertools.islice(heaving(period), steps)), heave)
    positions = np.array(
        [
            [0.7 * probe["step"] * next(wobbles) + (-1) ** k * up for up in ups]
            for k in range(_TRIALS)
        ]
    )
    reach = period if plant.rig.actuators[name].mode == "rate" else 1.0
    commands = {name: np.diff(positions, axis=1, prepend=0) / reach}
    seen = responses(plant, [detector.camera, probe["detector"]], commands, {})
    frames, back = _as_bytes(seen[detector.camera]), np.linalg.inv(detector.homography)
    trials = []
    for pictures, balls, moved in zip(frames, seen[probe["detector"]], positions, strict=True):
        found = [blobs(picture, detector.colour) for picture in pictures]
        shares = (
            np.array([one[0].pixels if one else np.nan for one in found])
            / frames[0, 0, ..., 0].size
        )
        places = np.array([mapped(back, ball) for ball in balls]) + 0 * shares[:, None]
        trials.append(Trial(period * np.arange(steps), places, shares, moved))
    return identify(trials), frames[0, 0]


def _probe(plant: Simulator) -> tuple[dict[str, Any] | None, dict[str, np.ndarray]]:
    """Only for a ball that a camera sees, on a plate that one array of actuators positions."""
    rig = plant.rig
    balls = [
        name
        for name, one in rig.detectors.items()
        if type(one) is BallDetector and one.camera in rig.sensors
    ]
    (name, actuator), *others = rig.actuators.items()
    count, room = math.prod(actuator.shape), min(-actuator.travel[0], actuator.travel[1])
    positions = actuator.mode != "absolute" and 0 < room < math.inf and len(actuator.shape) == 1
    if len(balls) != 1 or others or not positions or not 2 <= count <= _MOST_PROBED:
        return None, {}
    stride = rig.limits(name)[1] * (plant.period if actuator.mode == "rate" else 1.0)
    looks = {what: f"{balls[0]}_{what}" for what in ("hue", "saturation")}
    probe = {
        "actuator": name,
        "detector": balls[0],
        "step": min(0.4 * stride, 0.1 * room),
        "heave": 0.4 * room,
        "parameters": {"delay": "delay"} | {k: x for k, x in looks.items() if x in rig.parameters},
    }
    rough, frame = _probed(plant, probe, np.zeros(count))
    expected = rough and _probed(plant, probe, rough.heave)[0]
    frames = {rig.detectors[balls[0]].camera: frame}
    return expected and probe | {"expected": expected.as_json()}, frames


def bench_facts(problem: Problem, signals: Iterable[str]) -> dict[str, Any]:
    """The manifest's section "bench", for a controller that reads `signals`."""
    rig, signals = problem.rig, list(signals)
    chosen = [scenario(problem, Suite(vary=vary), {"delay": 0.0}) for vary in (False, "task")]
    nominal, varied = plants(problem, chosen)
    usual, begun = starts(nominal)[1], starts(varied)[1]
    sensors = [name for name in rig.sensors if name in signals or name in rig.detectors]
    watched = {one.camera for one in rig.detectors.values()}.union(signals)
    cameras = [name for name, one in rig.sensors.items() if one.image and name in watched]
    probe, frames = _probe(nominal)
    if missing := [name for name in cameras if name not in frames]:
        still = {name: np.asarray(x)[None, None] for name, x in nominal.rest.command.items()}
        frames |= {n: _as_bytes(x[0, 0]) for n, x in responses(nominal, missing, still, {}).items()}
    ranges = {name: _start_range(rig, name, begun[name]) for name in sensors if name in begun}
    effects = {name: rig.effects(name) for name in sensors}
    return {
        "references": {n: usual[n][0].tolist() for n in signals if n not in rig.sensors},
        "starts": {name: ends for name, ends in ranges.items() if ends},
        "noisy": [name for name, x in effects.items() if (x.noise or 0) > (x.resolution or 0)],
        "periods": {name: x.period for name, x in effects.items() if x.period},
        "actuators": {name: _actuator(rig, name) for name in rig.actuators},
        "cameras": {
            name: {"shape": frame.shape, "example": base64.b64encode(frame.tobytes()).decode()}
            for name, frame in frames.items()
        },
        "sizes": {probe["detector"]: probe["expected"]["size"]} if probe else {},
        "probe": probe,
        "experiments": {name: one.as_table() for name, one in rig.experiments.items()},
        "variables": holdable(rig.State),
    }
