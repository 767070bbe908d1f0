import json
import math
import tomllib
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import plates
import pytest
from benches import Scripted, hardware_with, make_bundle, plate_bundle

import poise
from poise.runtime import Fault
from poise.runtime.calibrating import calibrate
from poise.runtime.calibration import Calibration, Wiring, read_calibration
from poise.runtime.identifying import Response, match
from poise.runtime.running import run


def plate_with(**mistakes):
    lines = ['clock = "simulated"', "[devices.plate]", 'kind = "plates:Plate"']
    Path("rig.toml").write_text("\n".join(lines + [f"{k} = {x}" for k, x in mistakes.items()]))
    return "rig.toml"


def test_it_finds_every_mistake_through_drops_and_the_ball_then_stays_on():
    plate_bundle()
    mistakes = {"order": [1, 0, 2], "signs": [1, 1, -1], "turn": 100, "zoom": 1.2, "delay": 0.06}
    hardware = plate_with(**mistakes, tilt=[0.6, 6], colour=[20, 220, 60], drops=2)
    assert run("bundle", hardware=hardware, episodes=2, arm=True).episodes == ["failed"] * 2
    Path("rig.calibration.json").write_text("damaged")
    answers, said = iter(["2 10", "4 1", "2 up", "ALL -2", "3 4", "2 3", ""]), []
    done = calibrate("bundle", hardware=hardware, ask=lambda _: next(answers), progress=said.append)
    assert sum("Type a motor from 1 to 3" in line for line in said) == 2
    assert Path("rig.calibration.old1.json").read_text() == "damaged"
    found = done.found
    assert (done.fault, found["order"], found["signs"]) == (None, [1, 0, 2], [1, 1, -1])
    assert found["placings"] > 2
    assert found["camera_turn"] == pytest.approx(100, abs=1.5)
    assert (found["camera_zoom"], found["strength"]) == pytest.approx((1.2, 1.0), abs=0.06)
    rest = read_calibration(done.calibration, "toy").wirings["crank_angles"].rest
    slope = plates.LEVER * 2 / 3 * plates.LEGS @ rest
    assert np.degrees(slope) == pytest.approx([-0.6, -6], abs=0.05)
    assert (found["delay"], found["hue"]) == pytest.approx((0.06, 132), rel=0.1)
    assert "bears only 50 ms" in done.findings[-2]
    config = tomllib.loads(done.config.read_text())
    assert config["vary"]["delay"][0] < config["delay"] == round(found["delay"], 4)
    assert run("bundle", hardware=hardware, episodes=2, arm=True).episodes == ["lasted"] * 2


class Slab(poise.Rig):
    """The equations of `plates.Plate`."""

    period, substeps = 0.1, 1
    ball = poise.Sensor("m")
    crank_angles = poise.Actuator("rad", limit=0.15, shape=(3,), mode="increment")
    gravity: float = poise.parameter(9.81, "m/s^2")

    class State(poise.State):
        ball = poise.variable("m", shape=(2,))
        speed = poise.variable("m/s", shape=(2,))

    def derivative(self, state, crank_angles):
        pull = -0.4 * self.gravity * plates.LEVER * jnp.dot(plates.LEGS, crank_angles)
        return self.State(ball=state.speed, speed=pull - 0.3 * state.speed)


class Lie(poise.Task):
    duration = 1.0
    centre = poise.Goal("ball", 0.0, within=0.01)


def test_an_overlay_tells_the_right_model_from_a_wrong_one(cli):
    plate_bundle()
    hardware = plate_with(order=[2, 0, 1])
    status, _, errors = cli("calibrate", "bundle", "--hardware", hardware, "--overlay")
    assert (status, "Calibrate without it first" in errors) == (2, True)
    wiring = Wiring([2, 0, 1], [1, 1, 1], [0, 0, 0])
    stored = Calibration("toy", {"crank_angles": wiring}).as_json()
    Path("rig.calibration.json").write_text(json.dumps(stored))
    status, output, _ = cli("calibrate", "bundle", "--hardware", hardware, "--overlay")
    assert (status, "poise overlay toy.py logs/toy-1" in output) == (0, True)
    right, wrong = (
        poise.api.overlay(Slab, "logs/toy-1", task=Lie, settings={"gravity": x}) for x in (9.81, 20)
    )
    assert 2 * right.differences["ball"] < 0.7 * right.motions["ball"] < wrong.differences["ball"]
    assert right.picture != wrong.picture
    assert right.picture.read_bytes().startswith(b"\x89PNG")


def test_only_heaving_tells_reversed_motors_from_a_camera_upside_down():
    expected = Response.from_json(plates.EXPECTED)
    reversed_ = expected._replace(pull=-expected.pull, shift=-expected.shift, swell=-expected.swell)
    upside_down = reversed_._replace(swell=expected.swell)
    renumbered = expected._replace(pull=expected.pull[:, [1, 2, 0]])
    found = [match(one, expected) for one in (reversed_, upside_down, renumbered)]
    assert [(one.order, one.signs, round(abs(one.turn))) for one in found] == [
        ([0, 1, 2], [-1, -1, -1], 0),
        ([0, 1, 2], [1, 1, 1], 180),
        ([2, 0, 1], [1, 1, 1], 0),
    ]


@pytest.mark.parametrize(
    ("mistakes", "name", "message"),
    [
        ({"signs": [1, 0, 1]}, "calibration", "motor 2 does not move"),
        ({"drops": 99}, "calibration", "placed 15 times"),
    ],
)
def test_a_rig_that_cannot_be_calibrated_is_told_why_and_nothing_is_stored(mistakes, name, message):
    plate_bundle()
    done = calibrate("bundle", hardware=plate_with(**mistakes))
    assert (done.fault, message in done.message) == (name, True)
    assert not list(Path().glob("rig.c*"))


def test_a_real_rig_moves_only_once_armed_and_a_device_gets_its_own_result_back(cli):
    make_bundle()

    def device():
        made = Scripted(lambda time: math.sin(time))
        made.calibrate = lambda session: {"offset": session.step({"push": 7.0})["gap"]}
        made.identity = {"port": "a"}
        return made

    status, _, errors = cli("calibrate", "bundle", "--hardware", hardware_with(first := device()))
    assert (status, "not armed" in errors, first.events) == (2, True, ["close"])
    hardware = hardware_with(second := device())
    status, output, _ = cli("calibrate", "bundle", "--hardware", hardware, "--arm", "--json")
    assert (status, second.events) == (0, ["arm", 1.0, "safe", "close"])
    assert json.loads(output)["calibration"] == "rig.calibration.json"
    run("bundle", hardware=hardware_with(third := device()), seconds=0.1)
    assert third.setup.calibration["offset"] == math.sin(0.01)
    (moved := device()).identity = {"port": "b"}
    with pytest.raises(Fault, match=r"calibrated with .*'a'.* Calibrate again"):
        run("bundle", hardware=hardware_with(moved), seconds=0.1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "format version 2"),
        ({"rig": "other"}, "measured on the rig other"),
        ({"wirings": {"push": {"order": [0, 0], "signs": [1, 1], "rest": [0, 0]}}}, "is damaged"),
        (
            {"wirings": {"push": {"order": [1, 0], "signs": [1, 1], "rest": [0, 0]}}},
            "another shape",
        ),
    ],
)
def test_a_calibration_that_does_not_fit_is_refused(change, message):
    make_bundle()
    stored = {"format": "poise-calibration", "version": 1, "rig": "toy", "wirings": {}, "views": {}}
    Path("rig.calibration.json").write_text(json.dumps(stored | change))
    with pytest.raises(Fault, match=message):
        run("bundle", hardware=hardware_with(Scripted(math.sin)), seconds=1)
