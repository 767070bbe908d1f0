import math

import jax.numpy as jnp
import numpy as np
import pytest
from toys import Cart, Park, one_episode, quick_lqg

import poise

pytestmark = pytest.mark.usefixtures("unoptimised")


def test_a_steady_load_leaves_no_offset():
    result = poise.evaluate(Cart(), "lqg", task=Park(), sweep={"load": [1.5]}, episodes=64).results[
        0
    ]
    assert result.successes == 64
    assert result.metrics["rms_error"] < 0.005


def test_a_known_delay_is_predicted_across():
    late = {"delay": 0.22, "force.delay": 0.1}
    options = {"task": Park(duration=12.0), "episodes": 64, "suite": "nominal"}
    known = poise.evaluate(Cart(), "lqg", settings=late, **options)
    unknown = poise.evaluate(Cart(), "lqg", sweep={k: [v] for k, v in late.items()}, **options)
    assert (known.results[0].successes, unknown.results[0].successes) == (64, 0)


def test_long_saturation_does_not_wind_up():
    class Stuck(Park):
        duration = 20

        def disturb(self, rig, state, time, random):
            held = time < 8
            return state.replace(
                position=jnp.where(held, 1.5, state.position), speed=~held * state.speed
            )

    class Damped(Cart):
        def derivative(self, state, force):
            return self.State(position=state.speed, speed=force - 5 * state.speed)

    problem = poise.Problem(Damped(), Stuck())
    for controller in (quick_lqg(problem), poise.pid(problem, kp=10, ki=5)):
        trace = one_episode(problem, controller)
        assert np.all(trace.steps.command["force"][40:160] == -4)
        assert trace.steps.errors["target"].min() > -0.3
        assert abs(trace.steps.errors["target"][-1]) < 0.02


class Wheel(poise.Rig):
    period = 0.05
    heading = poise.Sensor("rad")
    torque = poise.Actuator("N m", limit=10)

    class State(poise.State):
        heading = poise.angle()
        spin = poise.variable("rad/s")

    def derivative(self, state, torque):
        return self.State(heading=state.spin, spin=torque)


class Turn(poise.Task):
    duration = 6
    target = poise.Goal("heading", 3.0, within=0.05)
    starts = {"heading": -3.0}


def test_angles_go_the_short_way_round_without_a_spike():
    problem = poise.Problem(Wheel(), Turn())
    for controller in (quick_lqg(problem), poise.pid(problem, kp=8, kd=4)):
        trace = one_episode(problem, controller)
        assert abs(trace.steps.state.heading[-1] - (3 - 2 * math.pi)) < 0.01
        crossing = np.argmax(trace.signals["heading"] > 0)
        assert abs(np.diff(trace.steps.command["torque"])[crossing - 1]) < 0.5


def test_a_nonlinear_sensor_is_followed_across_the_goals_range():
    class Bent(Cart):
        @poise.Sensor("V")
        def position(self, state):
            return jnp.exp(state.position)

    class Near(Park):
        duration = 12
        starts = {"position": (-0.3, 0.3)}

    result = poise.evaluate(Bent(), "lqg", task=Near(), episodes=64).results[0]
    assert result.metrics["rms_error"] < 0.005


def test_pid_matches_its_formula():
    problem = poise.Problem(Cart(), Park())
    controller = poise.pid(problem, 1.0, 0.3, 1.0, filter=0.0)
    trace = one_episode(problem, controller)
    reading, error = trace.signals["position"], trace.signals["target"] - trace.signals["position"]
    expected = error + 0.3 * np.cumsum(error) * 0.05 - np.diff(reading, prepend=reading[0]) / 0.05
    assert np.allclose(trace.steps.command["force"], expected, atol=1e-4)
