import json
import math
import os
import signal
import threading
from pathlib import Path

import numpy as np
import pytest
from benches import Scripted, hardware_with, make_bundle, plate_bundle, run_with

from poise.runtime import Fault
from poise.runtime.recorder import read_log
from poise.runtime.running import run


def phases(ran):
    table = read_log(ran.log).table()
    changes = np.flatnonzero(np.r_[True, table["phase"][1:] != table["phase"][:-1]])
    return [(table["phase"][k], round(table["time"][k], 6)) for k in changes]


def test_without_arm_it_computes_and_records_but_touches_nothing():
    make_bundle(gains=(-1, 0, 5))
    device = Scripted(lambda time: 0.25 + time)
    ran = run_with(device, arm=False, seconds=0.05)
    assert device.events == ["close"]
    table = read_log(ran.log).table()
    # The third gain would show if the controller were told that its commands were carried out.
    assert table["push.wanted"] == pytest.approx(-0.25 - 0.01 * np.arange(5))
    assert not table["push"].any()
    assert "--arm" in ran.summary()[-1]


def test_limits_hold_outside_the_controller_which_is_told_what_was_applied():
    make_bundle(gains=(-1, 0, -1), mode="increment")
    device = Scripted(lambda time: -9.0 if time < 0.055 else 0.0)
    tables = "[actuators.push]\nlow = -0.25\nhigh = 0.5\ntravel = [-1, 1.2]"
    run_with(device, tables=tables, seconds=0.13)
    assert device.written == pytest.approx(
        [0, 0.5, 0.5, 0.2, 0, 0, *[-0.25] * 4, -0.2, 0, 0], abs=1e-6
    )
    assert (device.events[0], device.events[-2:]) == ("arm", ["safe", "close"])


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ("[actuators.push]\nrest = -30", "rest = -30 is far beyond its travel of -0.6 to 0.6"),
        ("[actuators.push]\ntravel = [-35, 35]", "travel can only narrow"),
    ],
)
def test_degrees_in_place_of_radians_move_nothing(tables, message):
    make_bundle(mode="increment", bench={"actuators": {"push": {"travel": [-0.6, 0.6]}}})
    device = Scripted(math.sin)
    with pytest.raises(Fault, match=message):
        run_with(device, tables=tables, seconds=1)
    assert not device.events


def test_a_missing_calibration_is_mentioned_or_if_it_was_named_refused():
    make_bundle(bench={"probe": {"actuator": "push"}})
    file, said = hardware_with(Scripted(math.sin)), []
    run("bundle", hardware=file, seconds=0.1, progress=said.append)
    assert any("There is no rig.calibration.json" in line for line in said)
    Path(file).write_text(f'calibration = "typo.json"\n{Path(file).read_text()}')
    with pytest.raises(Fault, match=r"typo\.json, which is not there"):
        run("bundle", hardware=file, seconds=0.1)


def test_it_homes_centres_waits_for_a_start_and_settles_before_it_engages():
    make_bundle(mode="increment", limit=0.3, bench={"starts": {"gap": [-0.1, 0.1]}})
    device = Scripted(lambda time: 0.5 if time < 0.095 or 0.105 < time < 0.115 else 0.05)
    device.home = lambda: device.setup.clock.now() > 0.025
    tables = "[safety]\nsettle = 0.03\n[actuators.push]\nrest = -0.25"
    ran = run_with(device, tables=tables, seconds=0.17)
    assert phases(ran) == [("homing", 0), ("centring", 0.03), ("waiting", 0.06), ("engaged", 0.15)]
    assert device.written == pytest.approx([0.1, 0.1, 0.05, *[0] * 9, -0.05, -0.05])


def test_a_lost_ball_is_bridged_with_no_spike_then_it_goes_safe_and_begins_afresh():
    make_bundle(gains=(0, 10, 0), period=0.1)
    gone = lambda time: 0.45 < time < 0.65 or 0.95 < time < 1.75  # noqa: E731
    device = Scripted(lambda time: math.nan if gone(time) else 0.2 * time)
    device.detects = ["gap"]
    ran = run_with(device, seconds=2.05)
    assert (ran.fault, ran.episodes) == (None, ["lost"])
    assert phases(ran)[1:] == [
        ("engaged", 0.1),
        ("safe", 1.2),
        ("centring", 1.3),
        ("waiting", 1.4),
        ("engaged", 1.8),
    ]
    first = device.events.index("safe")
    assert device.events[3:first] == pytest.approx([0.2] * 10, abs=1e-5)
    assert device.events[first + 1] == "arm"
    # With memory of the ball before it was lost, the first of these would be 1.4.
    assert device.written[-3:] == pytest.approx([0, 0.2, 0.2], abs=1e-5)


def test_a_hand_in_view_is_not_taken_for_the_ball():
    plate_bundle()

    def frame(time):
        picture = np.full((64, 64, 3), 190, np.uint8)
        picture[28:36, 28:36] = 255, 125, 12
        if time > 0.45:
            picture[:30, 34:] = 230, 140, 100
        return picture

    device = Scripted(frame, "image")
    ran = run_with(device, episodes=1, seconds=5)
    assert ran.episodes == ["lost"]
    assert np.abs(device.written).max() < 1e-6
    assert (ran.log / "image.png").read_bytes().startswith(b"\x89PNG")


def wavering(time):
    return 0.01 * math.sin(50 * time)


@pytest.mark.parametrize(
    ("dead", "name", "within"),
    [
        (lambda time: math.nan, "nan-sensor", 0.01),
        (lambda time: 12.0, "sensor-range", 0.01),
        (lambda time: {"gap": wavering(time), "gap.time": 1.0}, "stale-sensor", 0.52),
        (lambda time: {}, "stale-sensor", 0.01),
        (lambda time: 0.001, "frozen-sensor", 2.02),
        (lambda time: 1 / 0, "device", 0.01),
    ],
)
def test_a_dead_sensor_trips_a_named_fault_in_bounded_time(dead, name, within):
    make_bundle(possible=[-1, 1], bench={"noisy": ["gap"]})
    device = Scripted(lambda time: wavering(time) if time < 1 else dead(time))
    ran = run_with(device, seconds=9)
    assert ran.fault == read_log(ran.log).about["summary"]["fault"] == name
    assert 100 <= ran.steps <= 100 + 100 * within
    assert device.events[-2:] == ["safe", "close"]
    assert np.isfinite(device.written).all()


@pytest.mark.parametrize(
    ("reading", "tables", "fault"),
    [(0.0, "", None), (0.1, "", "frozen-sensor"), (0.1, "[signals.gap]\nsteady = true", None)],
)
def test_a_quiet_sensor_is_frozen_only_if_the_actuator_has_moved(reading, tables, fault):
    make_bundle(mode="increment")
    assert run_with(Scripted(lambda time: reading), tables=tables, seconds=4).fault == fault


def test_a_hung_sensor_is_interrupted_and_does_not_keep_the_others_from_going_safe():
    make_bundle()
    never, reads = threading.Event(), iter(range(3))
    hung = Scripted(lambda time: time % 1 if next(reads, None) is not None else never.wait())
    hung.commands, motor = [], Scripted(lambda time: {})
    hung.safe = lambda: (made_safe.wait(), never.set())
    motor.safe = (made_safe := threading.Event()).set
    ran = run_with(hung, motor, tables="[safety]\nhung = 0.1", clock="real", seconds=60)
    assert ran.fault == "hung"
    assert made_safe.is_set()


def test_a_hang_that_cannot_be_interrupted_is_made_safe_from_outside():
    make_bundle()
    made_safe, results = threading.Event(), []
    device = Scripted(lambda time: float("arm" in device.events and made_safe.wait(30)))
    device.safe = made_safe.set
    options = {"tables": "[safety]\nhung = 0.1", "clock": "real", "seconds": 60}
    thread = threading.Thread(target=lambda: results.append(run_with(device, **options)))
    thread.start()
    thread.join()
    assert (results[0].fault, results[0].steps) == ("hung", 1)


def test_deadlines_are_absolute_and_a_loop_that_stays_late_is_a_fault():
    make_bundle()

    def slow(time):
        device.setup.clock.sleep_until(
            time + (0.025 if 0.015 < time < 0.025 or time > 0.075 else 0)
        )
        return {"gap": time, "gap.time": time - 0.004}

    device = Scripted(slow)
    ran = run_with(device, tables="[safety]\nlate_steps = 3", seconds=9)
    table = read_log(ran.log).table()
    assert table["time"] == pytest.approx([0, 0.01, 0.02, 0.05, 0.06, 0.07, 0.08, 0.11, 0.14])
    assert table["gap.age"][:3] == pytest.approx([0.004, 0.004, 0.029])
    assert (ran.fault, ran.missed_deadlines) == ("overrun", 8)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_ctrl_c_kill_and_a_lost_connection_end_it_safely_with_its_log(number):
    make_bundle()
    before = signal.signal(number, signal.SIG_DFL)
    device = Scripted(lambda time: time if time < 0.095 else os.kill(os.getpid(), number))
    try:
        ran = run_with(device, seconds=9)
    finally:
        assert signal.signal(number, before) == signal.SIG_DFL
    assert (ran.fault, ran.steps, len(read_log(ran.log).table()["gap"])) == (None, 10, 10)
    assert device.events[-2:] == ["safe", "close"]


def test_a_failed_self_test_cannot_arm():
    make_bundle()
    device = Scripted(wavering)
    device.self_test = lambda: 1 / 0
    assert run_with(device, seconds=1).fault == "self-test"
    Path("bundle/controller.onnx").write_bytes(b"other weights")
    with pytest.raises(Fault, match="not the model of its manifest"):
        run_with(other := Scripted(wavering), seconds=1)
    assert device.events == other.events == ["close"]


def test_one_device_that_cannot_go_safe_is_reported_and_the_next_still_does():
    make_bundle()
    broken, other = Scripted(wavering), Scripted(lambda time: {})
    broken.safe, other.commands = lambda: 1 / 0, []
    assert run_with(broken, other, seconds=0.1).fault == "unsafe"
    assert other.events == ["arm", "safe", "close"]


@pytest.mark.parametrize(
    ("devices", "options", "message"),
    [
        ([lambda time: {"gaps": 0.0}], {}, "no device gives gap. They give gaps"),
        ([lambda time: [0.0, 1.0]], {}, r"gap must have shape \(\), not \(2,\)"),
        ([wavering, wavering], {}, "2 devices carry out push"),
        ([wavering], {"seconds": None}, "give --seconds or --episodes"),
        ([wavering], {"seconds": math.nan}, "--seconds must be above 0"),
        ([wavering], {"clock": "wall"}, "real or simulated"),
        ([wavering], {"out": "bundle"}, "exists and is not empty"),
    ],
)
def test_bad_input_is_refused_before_anything_moves(devices, options, message):
    make_bundle()
    devices = list(map(Scripted, devices))
    with pytest.raises(Fault, match=message) as raised:
        run_with(*devices, **{"seconds": 1} | options)
    assert raised.value.name == "setup"
    assert not any("arm" in device.events for device in devices)


def test_the_command_prints_one_json_object_and_its_status_says_how_it_ended(cli):
    make_bundle()
    for reading, expected in ((wavering, (0, None)), (lambda time: math.inf, (1, "nan-sensor"))):
        hardware = hardware_with(Scripted(lambda time, read=reading: print("noise") or read(time)))
        status, output, _ = cli(
            "run", "bundle", "--hardware", hardware, "--seconds", 1, "--arm", "--json"
        )
        result = json.loads(output)
        assert (status, result["fault"]) == expected
        assert (result["steps"], result["missed_deadlines"]) == (100 - 100 * status, 0)
        assert Path(result["log"]) == Path(f"logs/toy-{status + 1}")
    status, output, errors = cli("run", "bundle", "--hardware", "rigg.toml")
    assert (status, output, errors) == (
        2,
        "",
        "Cannot read rigg.toml: No such file or directory.\n",
    )
