"""Each effect, seen through a rig that does nothing else."""

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import Constant, Scripted, one_episode

import poise
from poise.core.effects import ramp
from poise.runtime import ramped

pytestmark = pytest.mark.usefixtures("unoptimised")


def wire(sensor=None, actuator=None, seconds=8):
    class Wire(poise.Rig):
        period = 1.0
        clock = poise.Sensor("s", **(sensor or {}))
        push = poise.Actuator("", limit=10, **(actuator or {}))

        class State(poise.State):
            clock = poise.variable("s")
            got = poise.variable()

        def step(self, state, push):
            return self.State(clock=state.clock + 1, got=push)

    class Run(poise.Task):
        duration = seconds

        def reward(self, rig, step):
            return 0.0

    return poise.Problem(Wire(), Run())


@pytest.mark.parametrize(
    ("effect", "commands", "expected"),
    [
        ({}, [3, 99, -99], [3, 10, -10]),
        ({"resolution": 0.5}, [0.2, 0.3, -1.3], [0, 0.5, -1.5]),
        ({"delay": 2.0}, [1, 2, 3, 4], [0, 0, 1, 2]),
        ({"delay": 1.25}, [4, 8, 8, 8], [0, 3, 7, 8]),
        ({"rate_limit": 2.0}, [5, 5, 5, 0], [2, 4, 5, 3]),
        ({"dead_band": 1.0}, [0.5, 3, -3, -1], [0, 2, -2, 0]),
        ({"backlash": 2.0}, [0.5, 3, 2, 1, -1], [0, 2, 2, 2, 0]),
        ({"stiction": 1.0}, [0.5, 1.5, 2, 0.6, 0], [0, 1.5, 1.5, 1.5, 0]),
        ({"lag": 1.0}, [1, 1, 1], 1 - (1 - np.exp(-1)) * np.exp(-np.arange(3))),
        ({"mode": "rate", "travel": (-3, 3)}, [2, 2, -1], [2, 3, 2]),
        ({"mode": "increment"}, [1, 1, -3], [1, 2, -1]),
        ({"mode": "increment", "resolution": 1.0}, [0.4] * 4, [0, 1, 1, 2]),
        ({"acceleration_limit": 1.0, "rate_limit": 2.0}, [8], [1, 3, 5, 7, 8, 8]),
    ],
)
def test_actuator_effects(effect, commands, expected):
    trace = one_episode(wire(actuator=effect), Scripted("push", jnp.array(commands, float)))
    assert np.allclose(trace.steps.state.got[: len(expected)], expected, atol=1e-6)


def test_an_increment_acts_once_a_decision_and_a_rate_all_through_it():
    slow = Constant({"push": 1.0}, period=2.0)
    assert list(one_episode(wire(actuator={"mode": "increment"}), slow).steps.state.got) == [
        1,
        2,
        3,
        4,
    ]
    assert list(one_episode(wire(actuator={"mode": "rate"}), slow).steps.state.got) == [2, 4, 6, 8]


@pytest.mark.parametrize(
    ("effect", "period", "expected"),
    [
        ({"delay": 1.5}, None, [0, 0, 0.5, 1.5, 2.5]),
        ({"period": 3.0}, None, [0, 0, 0, 3, 3, 3, 6]),
        ({"period": 3.0}, 2.0, [0, 0, 3, 6]),
        ({"period": 2.0, "delay": 1.0}, 3.0, [0, 1, 5]),
        ({"resolution": 2.5, "high": 4.0}, None, [0, 0, 2.5, 2.5, 4]),
        ({"wraps": True}, None, [0, 1, 2, 3, 4 - 2 * np.pi]),
    ],
)
def test_sensor_effects(effect, period, expected):
    trace = one_episode(wire(sensor=effect), Constant({"push": 0.0}, period=period))
    assert np.allclose(trace.signals["clock"][: len(expected)], expected, atol=1e-6)


def lateness(**effect):
    trace = one_episode(wire(sensor=effect, seconds=4000), Constant({"push": 0.0}))
    return (np.arange(4000) - trace.signals["clock"])[10:]


def test_noise_jitter_and_dropout_have_their_stated_sizes():
    assert lateness(noise=0.5).std() == pytest.approx(0.5, rel=0.05)
    late = lateness(delay=1.0, jitter=2.0)
    assert (late.min(), late.mean(), late.max()) == pytest.approx((1, 2, 3), abs=0.05)
    assert np.mean(lateness(dropout=0.3) > 0) == pytest.approx(0.3, abs=0.03)


def test_noise_depends_on_the_tick_and_not_on_the_controller():
    problem = wire(sensor={"noise": 1.0})
    fast = one_episode(problem, Constant({"push": 0.0})).signals["clock"]
    slow = one_episode(problem, Constant({"push": 1.0}, period=2.0)).signals["clock"]
    assert np.allclose(fast[::2], slow, atol=1e-6)


def test_dry_friction_peaks_near_breakaway_and_falls_to_sliding():
    force = np.asarray(poise.friction(np.linspace(0, 1, 1001), 1.0, 2.0))
    assert (force[0], force.max(), force[-1]) == pytest.approx((0, 2, 1), abs=0.08)
    assert poise.friction(-1.0, 1.0) == pytest.approx(-1)


@given(st.floats(-50, 50), st.floats(-3, 3))
def test_the_simulator_and_the_runtime_ramp_alike(distance, speed):
    assert ramp(distance, speed, 3.0, 2.0, 0.1) == pytest.approx(
        ramped(distance, speed, 3.0, 2.0, 0.1), abs=1e-4
    )
