from pathlib import Path

import numpy as np
import pytest
from benches import Scripted, make_bundle, plate_bundle, run_with

import poise

TIME = np.arange(200) * 0.01
GAP = 0.3 * np.sin(9 * TIME)


def bundle(folder="bundle", gains=(-1.0, -2.0, 0.0)):
    signal = {"unit": "m", "shape": [], "image": False, "reference": False, "possible": None}
    make_bundle(folder, gains=gains, signals={"gap": signal | {"seen": [-0.4, 0.4]}}, int8=False)


def replayed(time=TIME, gap=GAP, change=lambda push: push):
    bundle()
    push = change(-gap - 2 * np.diff(gap, prepend=gap[0]))
    np.savetxt("log.csv", np.c_[time, gap, push], "%.5f", ",", header="time,gap,push")
    return poise.api.replay("bundle", "log.csv")


def test_a_sound_log_passes_and_a_users_rig_is_not_run_unless_named():
    Path("toy.py").write_text("raise SystemExit")
    done = replayed()
    assert [one.sound for one in done.answers.values()] == [True, True, True, None]
    assert "--rig toy.py" in done.answers["plant"].text


@pytest.mark.parametrize(
    ("change", "words"),
    [(np.negative, "-1 times the controller's"), (lambda x: np.roll(x, 2), "2 step(s) earlier")],
)
def test_commands_with_the_wrong_sign_or_late_are_named(change, words):
    done = replayed(change=change)
    assert words in done.answers["commands"].text
    assert "not this controller's" in done.verdict


@pytest.mark.parametrize(
    ("time", "words"),
    [
        (2 * TIME, "every 20 ms, and the controller was made for 10 ms"),
        (TIME + 0.03 * (TIME // 0.5), "9 of 208 steps are missing"),
    ],
)
def test_a_wrong_rate_and_missed_steps_are_named(time, words):
    answer = replayed(time).answers["timing"]
    assert (answer.sound, words in answer.text) == (False, True)


def test_inputs_beyond_the_trained_range_are_named_with_their_first_time():
    answer = replayed(gap=GAP + 0.2 * (TIME > 1.5)).answers["inputs"]
    assert (answer.sound, "first at 1.510 s" in answer.text) == (False, True)


def test_a_recorded_run_is_matched_exactly_through_limits_and_another_bundle_is_not():
    bundle(gains=(-1, -2, -0.1))
    ran = run_with(
        Scripted(lambda t: 0.3 * np.sin(9 * t)), tables="[actuators.push]\nhigh = 0.1", seconds=1
    )
    answer = poise.api.replay("bundle", ran.log / "steps.csv").answers["commands"]
    assert (answer.sound, answer.figures["compared"], "limits" in answer.text) == (True, 99, True)
    bundle("other")
    answer = poise.api.replay("other", ran.log).answers["commands"]
    assert (answer.sound, "another bundle" in answer.text) == (False, True)


def test_a_ball_that_was_lost_is_bridged_as_it_was_in_the_run():
    signal = {"unit": "m", "shape": [2], "image": False, "reference": False, "possible": None}
    plate_bundle(signals={"ball": signal | {"seen": [-0.1, 0.1]}}, int8=False)
    device = Scripted(lambda t: np.full(2, np.nan if 1.05 < t < 1.25 else 0.01 * t), "ball")
    device.detects = ["ball"]
    answers = poise.api.replay("bundle", run_with(device, seconds=3).log).answers
    assert answers["commands"].sound
    assert "ball was lost from view" in answers["inputs"].text
