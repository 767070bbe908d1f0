"""The whole path: frames in from a twin in another process, and edges out to it."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from benches import plate_bundle
from twins import needs_gl

import poise
from poise.runtime.recorder import read_log

pytestmark = needs_gl


def test_a_miswired_balancer_is_calibrated_and_then_holds_its_ball(root, cli):
    problem = poise.load_problem("balancer")
    detectors = {name: one.as_json() for name, one in problem.rig.detectors.items()}
    plate_bundle(rig="balancer", detectors=detectors)
    text = (root / "examples/hardware/balancer-twin.toml").read_text()
    text = re.sub(r"# (reversed|camera_turn|tilt) =", r"\1 =", text)
    text = text.replace("[19, 20, 6]", "[20, 19, 6]", 1).replace("[26, 21, 13]", "[21, 26, 13]", 1)
    gentle = "set = { delay = 0.02, duration = 3, kick_speed = 0.1, start_speed = 0.1 }"
    Path("rig.toml").write_text(text.replace("seed = 0", gentle))

    def command(*words):
        status, output, errors = cli(
            words[0], "bundle", "--hardware", "rig.toml", "--json", *words[1:]
        )
        assert status == 0, errors
        return json.loads(output)

    found = command("calibrate")["found"]
    assert (found["order"], found["signs"]) == ([1, 0, 2], [1, 1, -1])
    assert found["camera_turn"] == pytest.approx(90, abs=3)
    normal = problem.rig.linkage.pose(np.float32(found["level"]))[1]
    assert np.degrees(-normal[:2]) == pytest.approx([1, 0], abs=0.1)
    assert (found["camera_zoom"], found["strength"]) == pytest.approx((1, 1), abs=0.1)
    # This bundle's model has no ramp, so half of a probe's move counts as delay too.
    ramp = np.sqrt(0.084 / problem.rig.effects("crank_angles").acceleration_limit)
    assert found["delay"] == pytest.approx(0.02 + ramp, abs=0.008)
    tuned = poise.load_problem("balancer", config="rig.config.toml")
    assert tuned.ranges["delay"][0] < tuned.rig.delay == pytest.approx(found["delay"], abs=1e-4)
    assert tuned.rig.ball_hue == pytest.approx(28, abs=3)

    ran = command("run", "--episodes", 2, "--arm")
    assert ran["episodes"] == ["lasted"] * 2
    table = read_log(ran["log"]).table()
    # Each step's count is that of the target before it, on the motor that it is wired to.
    counted = table["crank_angles.position"][1:, [1, 0, 2]] * [1, 1, -1] - found["level"]
    assert np.abs(counted - table["crank_angles.target"][:-1]).max() < 2 * np.pi / 3200
