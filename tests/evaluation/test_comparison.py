from types import SimpleNamespace

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from toys import Cart, Constant, Park, Scripted, quick_lqg

import poise
from poise.core import scoring
from poise.core.random import episode_seeds
from poise.evaluation import margins
from poise.evaluation.statistics import paired_difference, wilson

pytestmark = pytest.mark.usefixtures("unoptimised")


def judge(*controllers, **options):
    return poise.evaluate(Cart(), *controllers, **{"task": Park(), "episodes": 50, **options})


@given(st.integers(1, 5000).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n))))
def test_wilson_intervals_agree_with_scipy(counts):
    assert wilson(*counts) == pytest.approx(
        binomtest(*counts).proportion_ci(method="wilson"), abs=1e-12
    )


@pytest.mark.parametrize(("won", "lost"), [(0.0, 0.0), (0.02, 0.005), (0.2, 0.3)])
def test_a_paired_interval_covers_the_true_difference(won, lost):
    draws = np.random.default_rng(0).random((1000, 200))
    _, low, high = np.transpose([paired_difference(x < won, x > 1 - lost) for x in draws])
    assert np.mean((low < won - lost) & (won - lost < high)) > 0.935
    assert np.mean(high - low) < 0.03 + 4 * np.sqrt((won + lost) / 200)


def test_episodes_are_the_same_whatever_the_batch_size_or_count():
    problem = poise.Problem(Cart(), Park())

    def returns(count, lanes):
        seeds = episode_seeds(0, "evaluation", count)
        scores, _ = scoring.run_episodes(problem.simulator, quick_lqg(problem), seeds, lanes)
        return scores.metrics["return"].value[:20]

    assert np.allclose(returns(20, 7), returns(300, 128), rtol=1e-4)
    assert len(set(returns(20, 7))) == 20


def test_all_controllers_meet_the_same_start_target_and_noise():
    first, second = judge("lqg", Constant({"force": 0.0})).traces.values()
    assert np.array_equal(first.signals["target"], second.signals["target"])
    noises = [trace.signals["position"] - trace.steps.before.position for trace in (first, second)]
    assert np.allclose(*noises, atol=1e-6)
    assert noises[0].std() > 5e-4


def test_failures_stay_in_the_denominator_and_get_no_error_figure():
    comparison = judge(Constant({"force": 4.0}))
    result = comparison.results[0]
    assert (result.successes, result.episodes, comparison.best) == (0, 50, None)
    assert result.interval == pytest.approx((0, 0.0713), abs=1e-4)
    assert result.metrics["rms_error"] is result.metrics["settling_time"] is None


def test_misses_are_put_down_to_a_limit_and_to_what_sets_them_apart():
    comparison = judge("lqg", settings={"vary.load": "0:4.5", "duration": 20}, episodes=400)
    result = comparison.results[0]
    assert "position rose above 5 m in " in result.misses
    assert result.misses.endswith("Those tend to have high load.")
    assert abs(comparison.first_miss.steps.errors["target"][-1]) > 0.05
    assert judge("lqg").results[0].misses is None


def test_chatter_shows_as_saturation_and_command_rate():
    metrics = judge(Scripted("force", np.tile([4.0, -4.0], 60))).results[0].metrics
    assert metrics["saturation"] == 1
    assert metrics["command_rate"] == pytest.approx(8 / 0.05, rel=0.01)


def test_the_best_is_named_and_a_lead_within_chance_is_said_to_be():
    comparison = judge("pid:kp=1,kd=1", "lqg", "lqg")
    assert (comparison.best, comparison.tied) == ("lqg", ["lqg (2)"])


def test_a_sweep_compiles_once_and_comes_in_order():
    class Counted(Constant):
        traced = []

        def step(self, memory, signals, applied):
            self.traced.append(isinstance(signals["position"], jax.core.Tracer))
            return memory, self.commands

    sweep = {"mass": ["0.5x", 2], "load": "0,1", "delay": [0, 0.1]}
    results = judge(Counted({"force": 0.0}), "lqg", sweep=sweep).results
    assert len(Counted.traced) == 2  # once to see that it fits the rig, and once to run
    assert [r.controller for r in results] == ["Counted"] * 8 + ["lqg"] * 8
    assert [r.scenario for r in results[:2]] == [
        "mass=0.5x load=0 delay=0",
        "mass=0.5x load=0 delay=0.1",
    ]
    assert len({r.metrics["return"] for r in results[8:]}) == 8


def test_a_sweep_changes_only_the_plant_and_a_setting_the_design_too():
    def first_command(**options):
        return judge("lqg", suite="nominal", **options).traces["lqg"].steps.command["force"][0]

    near = {"task": Park(), "seed": 1}
    near["task"] = type("Near", (Park,), {"starts": {"position": 0.0}})()
    near["settings"] = {"target": 0.0}
    usual = first_command(**near)
    assert first_command(**near, sweep={"load": [1]}) == usual
    assert first_command(**near | {"settings": {"target": 0.0, "load": 1}}) == pytest.approx(
        usual - 1, abs=0.05
    )


def test_the_delay_margin_agrees_with_the_closed_form():
    """x' = -k x(t - delay) is stable up to k delay = pi / 2."""

    class Slider(poise.Rig):
        period = 0.01
        max_delay = 0.64
        x = poise.Sensor("m")
        speed = poise.Actuator("m/s", limit=100)

        class State(poise.State):
            x = poise.variable("m", low=-2, high=2)

        def derivative(self, state, speed):
            return self.State(x=speed)

    class Stay(poise.Task):
        duration = 60
        home = poise.Goal("x", 0.0, within=0.5)
        starts = {"x": 1.0}

    (margin,) = poise.evaluate(Slider(), "pid:kp=5", task=Stay(), episodes=1, margins=True).margins
    assert margin.high == pytest.approx(np.pi / 2 / 5 - 0.005, abs=0.02)


@pytest.mark.parametrize("lanes", [32, 128])
@pytest.mark.parametrize("fickle", [0.0, 0.04])
def test_a_margin_holds_on_every_episode_though_the_search_runs_only_some(
    lanes, fickle, monkeypatch
):
    """Each episode bears some delay. `fickle` ones also miss at random, whatever the delay."""
    problem, seeds, ran = poise.Problem(Cart(), Park()), episode_seeds(0, "evaluation", 128), []

    def succeeded(delay, seeds):
        by_chance = (seeds[1] * np.uint32(1 + 64 * delay)) / 2**32 < fickle
        return (delay < 0.3 + seeds[0] / 2**32) & ~by_chance

    def run_episodes(plant, controller, seeds):
        ran.append(len(seeds[0]))
        return [SimpleNamespace(succeeded=succeeded(plant.rig.delay, seeds))]

    monkeypatch.setattr(margins, "run_episodes", run_episodes)
    monkeypatch.setattr(margins, "lanes_for", lambda *_: lanes)
    found = margins.margin(problem, "it", Constant({}), "delay", 0).high
    assert succeeded(found, seeds).mean() >= 0.95 > succeeded(found + 1 / 32, seeds).mean()
    assert fickle or sum(ran) <= 2 * 128 + 4 * lanes


def test_too_large_an_evaluation_is_refused_with_an_estimate():
    with pytest.raises(poise.InputError, match=r"about \d+\.\d hours; the limit"):
        poise.evaluate("maglev", "lqr", "lqg", "lqr", episodes=10**6)
    with pytest.raises(poise.InputError, match="1,600 scenarios; the limit is 1,000"):
        judge("lqg", sweep={"mass": range(1, 41), "load": range(40)})
