"""Logs here come from exact solutions in NumPy, which share nothing with the fit."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pytest
import scipy.signal

import poise

pytestmark = pytest.mark.usefixtures("unoptimised")
PERIOD, ROWS = 0.01, 1200
TRUE = {"stiffness": 30.0, "push": 2.0, "delay": 0.013}


class Pole(poise.Rig):
    """Unstable if `stiffness` is positive. Its speed is not measured."""

    stiffness: float = poise.parameter(15.0, "1/s^2", vary=0.2, low=-1000)
    push: float = poise.parameter(4.0, "N", vary=0.2)
    mass: float = poise.parameter(1.0, "kg")
    drag: float = poise.parameter(3.0, "1/s")
    period = PERIOD
    substeps = 1
    position = poise.Sensor("m", noise=1e-3)
    duty = poise.Actuator("duty", limit=10)

    class State(poise.State):
        position = poise.variable("m")
        speed = poise.variable("m/s")

    def derivative(self, state, duty):
        pull = self.stiffness * state.position - self.drag * state.speed
        return self.State(position=state.speed, speed=pull + self.push * duty / self.mass)


class Stand(poise.Task):
    duration = 4
    upright = poise.Goal("position", 0.0, within=0.01)


def logged(name="log.csv", seed=0, *, stir=0.3, wind=0.0, sign=1, times=None, **changes):
    """Under a PD if it is unstable. It is solved exactly, in steps of a millisecond."""
    given, random = TRUE | changes, np.random.default_rng(seed)
    system = [[0, 1], [given["stiffness"], -3]], [[0, 0], [given["push"], 1]], np.eye(2), 0
    a, b, *_ = scipy.signal.cont2discrete(tuple(map(np.array, system)), 1e-3)
    times = np.arange(ROWS) * 10 if times is None else times
    past, rows, last, level = [np.zeros(2)] * 60, [], 0.0, 0.0
    for row, ticks in enumerate(np.diff(times, append=times[-1] + 10)):
        reading = past[-1 - round(given["delay"] * 1e3)][0] + 1e-3 * random.normal()
        level = level if row % 15 else stir * random.choice([-1, 1])
        duty = level - (given["stiffness"] > 0) * (40 * reading + 200 * (reading - last))
        rows.append((times[row] / 1e3, sign * reading, duty))
        last, gust = reading, wind * random.normal()
        for _ in range(ticks):
            past.append(a @ past[-1] + b @ [duty, gust])
    np.savetxt(name, rows, "%.7g", ",", header="time,position,duty", comments="")
    return name


def fit(*logs, **options):
    return poise.fit(Pole, *logs, **{"out": False, "starts": 1} | options)


def covered(found, truth=TRUE):
    return [x.interval[0] <= truth[name] <= x.interval[1] for name, x in found.parameters.items()]


def test_an_unstable_plant_in_a_disturbed_loop_is_fitted_without_bias_and_intervals_cover():
    fits = [fit(logged(seed=seed, wind=1.0)) for seed in range(10)]
    assert {one.method for one in fits} == {"prediction"}
    assert np.sum([covered(one) for one in fits]) >= 26
    for name, value in TRUE.items():
        found = np.array([[x.value, *x.interval] for x in (one.parameters[name] for one in fits)])
        assert abs(found[:, 0].mean() - value) < min(found[:, 0].std(), 0.15 * value)
        assert 2 < np.mean(found[:, 2] - found[:, 1]) / found[:, 0].std() < 10
    assert np.mean([one.noise["position"] for one in fits]) == pytest.approx(1e-3, rel=0.1)


def test_a_stable_plant_without_feedback_is_simulated_whole_even_if_sampled_unevenly():
    times = np.cumsum(np.random.default_rng(1).integers(8, 12, ROWS))
    found = fit(logged(stiffness=-30, times=times), settings={"stiffness": -60})
    assert (found.method, found.validation.horizon) == ("simulation", None)
    values = [one.value for one in found.parameters.values()]
    assert values == pytest.approx([-30, 2, 0.013], rel=0.05)
    assert found.validation.scores["position"].rmse == pytest.approx(1e-3, rel=0.2)


def test_knocks_glitches_and_lost_rows_do_not_bend_the_fit():
    rows = np.loadtxt(logged(), delimiter=",", skiprows=1)
    rows[100::170, 1] += 0.2
    np.savetxt("log.csv", np.delete(rows, [300, *range(500, 530)], 0), header="t position duty")
    found = fit("log.csv")
    assert [one.value for one in found.parameters.values()] == pytest.approx(
        [*TRUE.values()], rel=0.06
    )
    assert "7 lone reading(s) of position leapt away, first at 1 s" in found.verdict


def test_a_wrong_model_is_not_trusted_and_stays_out_of_the_settings():
    found = fit(logged(sign=-1, stiffness=-30), settings={"stiffness": -60}, out="out")
    assert "does not explain position" in found.verdict
    assert "drove push to where nothing happens" in found.verdict
    assert {one.status for one in found.parameters.values()} <= {"doubtful", "unknown"}
    assert tomllib.loads(found.config.read_text()) == {"version": 1, "stiffness": -60}


def test_the_score_is_on_the_held_out_log():
    found = fit(logged(), validate=logged("other.csv", push=4.0, stiffness=-30))
    assert found.parameters["push"].value == pytest.approx(2, rel=0.03)
    assert found.validation.scores["position"].grade == "badly"


def test_without_excitation_nothing_is_changed():
    found = fit(logged(stir=0, stiffness=-30), settings={"stiffness": -60})
    assert "no excitation" in found.verdict
    assert (found.parameters["push"].value, found.parameters["push"].status) == (4, "unknown")


def test_a_value_that_ends_far_from_its_guess_casts_doubt_on_the_units():
    found = fit(logged(stiffness=-30), columns="position=position*100", settings={"stiffness": -60})
    assert found.parameters["push"].value == pytest.approx(200, rel=0.05)
    assert "Check the units" in found.verdict


def test_parameters_that_only_act_together_are_named_and_stay_near_their_guesses():
    found = fit(logged(), free="mass, push,stiffness", settings={"delay": 0.013})
    mass, push, stiffness = found.parameters.values()
    assert "mass and push cannot be told apart" in found.verdict
    assert (mass.with_, stiffness.status) == (("push",), "fitted")
    assert (push.value / mass.value, push.value * mass.value) == pytest.approx((2, 4), rel=0.1)


def test_bounds_hold_and_several_starts_find_a_long_delay():
    found = fit(logged(), bounds="push=2.5:2x")
    assert (found.parameters["push"].value, "bound of push" in found.verdict) == (2.5, True)
    late = fit(logged(stiffness=-300, delay=0.055), settings={"stiffness": -500}, starts=4)
    assert late.parameters["delay"].value == pytest.approx(0.055, abs=0.002)


def test_the_command_writes_a_report_and_settings_that_other_commands_take(cli):
    log = logged("<b>run.csv")
    status, output, _ = cli("fit", __file__, log, "--set", "drag=1x", "--starts", "1", "--json")
    found = json.loads(output)
    assert status == 0
    assert found["parameters"]["push"]["interval"][0] < found["parameters"]["push"]["value"]
    assert "explains position well" in found["verdict"]
    assert found["validation"]["sensors"]["position"]["rmse"] < 3e-3
    page = Path("fits/test_fitting-1/report.html").read_text()
    assert "&lt;b&gt;run.csv" in page and "<b>" not in page and "image/png" in page
    problem = poise.load_problem(Pole, config=found["config"])
    assert (problem.rig.push, problem.rig.drag) == pytest.approx((2, 3), rel=0.03)
    assert problem.ranges["push"] == pytest.approx((1.8, 2.2), rel=0.03)
    assert problem.ranges["delay"] == pytest.approx((0.008, 0.018), abs=1e-3)
    assert cli("fit", __file__, log, "--out", "fits/test_fitting-1")[0] == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"free": "pusj"}, "Did you mean 'push'"),
        ({"validate": "log.csv"}, "cannot also be held out"),
        ({"free": "period"}, "part of the structure"),
        ({"free": "position.noise"}, "every fit measures the noise"),
        ({"free": "duty.resolution"}, "cannot be fitted"),
        ({"bounds": "mass=1:2"}, "no free parameter 'mass'"),
        ({"bounds": "push=3:1"}, "reversed"),
        ({"method": "magic", "starts": 0}, "(?s)no method 'magic'.*starts"),
        ({"columns": "duty=duty*255"}, "commands for duty are beyond its limits"),
    ],
)
def test_bad_choices_are_refused_before_any_fit(options, message):
    with pytest.raises(poise.InputError, match=message):
        fit(logged(times=np.arange(99) * 10), **options)
