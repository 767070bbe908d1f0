"""What the tests of the runtime share: bundles that are made without JAX, and scripted devices."""

import base64
import hashlib
import importlib
import json
import sys
import time
from pathlib import Path

import numpy as np
import onnx.parser
import plates
from onnx import numpy_helper

from poise.runtime import BallDetector, Bundle, running
from poise.runtime.bundle import manifest_digest

_PD = """
<ir_version: 8, opset_import: ["" : 17]>
pd (float{y} {signal}, float{u} "applied.{command}", float[{m}] "memory.last",
    float "memory.started", float[{n}] "memory.position")
=> (float{u} {command}, float[{m}] "next.last", float "next.started", float[{n}] "next.position") {{
    "next.last" = Reshape({signal}, flat)
    "next.started" = Identity(one)
    moved = Reshape("applied.{command}", flat)
    "next.position" = Add("memory.position", moved)
    change = Sub("next.last", "memory.last")
    known = Mul(change, "memory.started")
    terms = Concat<axis = 0>("next.last", known, "next.position")
    sum = MatMul(gains, terms)
    {command} = Reshape(sum, shape)
}}"""


def make_bundle(
    folder="bundle",
    *,
    signal="gap",
    command="push",
    gains=(-1.0, 0.0, 0.0),
    shapes=((), ()),
    period=0.01,
    mode="absolute",
    limit=1.0,
    safe=0.0,
    possible=None,
    bench=None,
    **others,
):
    """A PD without limits of its own. `gains` multiply the signal, its change in a step, and the
    sum of the commands that were applied."""
    (y, u), (m, n) = map(list, shapes), (int(np.prod(shape)) for shape in shapes)
    text = _PD.format(signal=signal, command=command, y=y or "", u=u or "", m=m, n=n)
    model = onnx.parser.parse_model(text)
    constants = {"flat": np.int64([-1]), "shape": np.int64(u), "one": np.float32(1)}
    constants["gains"] = np.float32(gains).reshape(n, 2 * m + n)
    model.graph.initializer.extend(numpy_helper.from_array(x, k) for k, x in constants.items())
    content, zeros = model.SerializeToString(), np.zeros(u).tolist()
    described = {"unit": "m", "shape": y, "image": False, "reference": False, "possible": possible}
    limits = {"low": -limit, "high": limit, "safe": safe, "resting": zeros}
    memory = {"last": [m], "started": [], "position": [n]}
    manifest = {
        "format": "poise-bundle",
        "version": 1,
        **{"rig": "toy", "controller": "pd", "delay_margin": 0.05, "period": period},
        "signals": {signal: described},
        "ignored": [],
        "detectors": {},
        "commands": {command: {"unit": "rad", "shape": u, "mode": mode, **limits}},
        "memory": {k: {"shape": x, "type": "float32", "initial": 0} for k, x in memory.items()},
        "bench": bench or {},
        "model_sha256": hashlib.sha256(content).hexdigest(),
        **others,
    }
    test = {"reset": [True], "signals": {signal: [np.full(y, 0.01).tolist()]}}
    answers = Bundle(manifest, content).replay(test)[command].tolist()
    manifest["self_test"] = test | {"commands": {command: answers}, "tolerance": 1e-4}
    manifest = json.loads(json.dumps(manifest))
    Path(folder).mkdir()
    Path(folder, "controller.onnx").write_bytes(content)
    sealed = manifest | {"sha256": manifest_digest(manifest)}
    Path(folder, "manifest.json").write_text(json.dumps(sealed))
    return manifest


def plate_bundle(folder="bundle", **others):
    """A PD for a ball on three cranks: by default on `plates.Plate`, whose answers are known."""
    legs = plates.LEGS.T / plates.LEVER
    motors = {"travel": [-0.6, 0.6], "resolution": 2 * np.pi / 3200}
    bench = {
        "references": {},
        "starts": {"ball": [[-0.06] * 2, [0.06] * 2]},
        "actuators": {"crank_angles": motors | {"rate_limit": None, "acceleration_limit": None}},
        "cameras": {
            "image": {"shape": [16, 16, 3], "example": base64.b64encode(bytes(768)).decode()}
        },
        "sizes": {"ball": plates.EXPECTED["size"]},
        "probe": {
            **{"actuator": "crank_angles", "detector": "ball", "step": 0.06, "heave": 0.24},
            "parameters": {"delay": "delay", "hue": "ball_hue"},
            "expected": plates.EXPECTED,
        },
    }
    homography = np.diag([*(1 / plates.SCALE), 1.0])
    detectors = {"ball": BallDetector("image", [28.0, 20.0, 0.5, 0.08], homography).as_json()}
    return make_bundle(
        folder,
        signal="ball",
        command="crank_angles",
        gains=np.hstack([2.0 * legs, 9.5 * legs, -1.5 * np.eye(3)]),
        shapes=((2,), (3,)),
        period=0.1,
        mode="increment",
        limit=0.15,
        **{"bench": bench, "detectors": detectors, "ignored": ["image"]} | others,
    )


class Scripted:
    """Reads what a function of the time gives, and notes all that is done to it."""

    def __init__(self, reading, name="gap"):
        self.reading, self.name, self.events = reading, name, []

    @property
    def written(self):
        return np.array([event for event in self.events if not isinstance(event, str)])

    def read(self):
        value = self.reading(self.setup.clock.now())
        return value if isinstance(value, dict) else {self.name: value}

    def write(self, commands):
        self.events += commands.values()

    def arm(self):
        self.events.append("arm")

    def safe(self):
        self.events.append("safe")

    def close(self):
        self.events.append("close")


_GIVEN = {}


def given(setup):
    _GIVEN[setup.name].setup = setup
    return _GIVEN.pop(setup.name)


def hardware_with(*devices, tables=""):
    """A hardware file on a simulated clock, whose devices are these very objects."""
    _GIVEN.update({f"d{k}": device for k, device in enumerate(devices)})
    listed = "".join(f'[devices.d{k}]\nkind = "benches:given"\n' for k in range(len(devices)))
    Path("rig.toml").write_text(f'clock = "simulated"\n{listed}{tables}')
    return "rig.toml"


def run_with(*devices, tables="", arm=True, **options):
    return running.run(
        "bundle", hardware=hardware_with(*devices, tables=tables), arm=arm, **options
    )


FAKES = Path(__file__).with_name("fakes")


def fake(monkeypatch, library):
    """Put a fake in place of a library, for this process and those that it starts."""
    monkeypatch.syspath_prepend(FAKES)
    for name in [name for name in sys.modules if name.partition(".")[0] == library]:
        del sys.modules[name]
    return importlib.import_module(library)


def eventually(condition):
    """Wait for another thread or process, for far longer than it can need."""
    until = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < until
        time.sleep(0.005)
    return found
