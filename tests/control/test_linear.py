import math

import control
import numpy as np
import pytest
from toys import Cart, Park

import poise
from poise.control.riccati import kalman_gain


def by_hand():
    """The levitator's equations for python-control, written apart from the rig's."""

    def rates(time, x, u, parameters):
        return [x[1], 9.81 - 3e-5 / 0.02 * (x[2] / x[0]) ** 2, (u[0] - 2 * x[2]) / 0.05]

    current = 0.01 * math.sqrt(0.02 * 9.81 / 3e-5)
    system = control.nlsys(rates, states=3, inputs=1)
    return control.linearize(system, [0.01, 0, current], [2 * current], eps=1e-9), current


def test_equilibrium_matrices_and_poles_agree_with_python_control(maglev):
    reference, current = by_hand()
    assert maglev.equilibrium.state.current == pytest.approx(current, rel=1e-9)
    assert maglev.equilibrium.command["voltage"] == pytest.approx(1.617, abs=1e-3)
    ours = maglev.linearisation.continuous()
    assert np.allclose(ours.A, reference.A, rtol=1e-5)
    assert np.allclose(ours.B, reference.B, rtol=1e-5)
    assert np.allclose(np.sort(ours.to_control().poles()), [-44.294, -40, 44.294], atol=1e-3)
    assert ours.to_control().state_labels == ["gap", "speed", "current"]
    sampled = control.c2d(reference, 0.001)
    assert np.allclose(maglev.model.A, sampled.A, rtol=1e-5)
    assert np.allclose(maglev.model.B, sampled.B, rtol=1e-5)


def test_gains_agree_with_python_control(maglev):
    sampled = control.c2d(by_hand()[0], 0.001)
    expected, _, _ = control.dlqr(sampled, np.diag([1e6, 100, 1]), 0.1)
    assert np.allclose(maglev.task.baselines["lqr"](maglev).gain, expected[0], rtol=1e-4)
    process, noise, c = np.diag([1e-12, 1e-6, 1e-6]), np.diag([2.5e-5, 2.5e-9]), maglev.model.C
    predictor, _, _ = control.dlqe(sampled.A, np.eye(3), c, process, noise)
    assert np.allclose(sampled.A @ kalman_gain(sampled.A, c, process, noise), predictor, rtol=1e-6)


def test_an_actuators_lag_joins_the_discrete_model():
    model = poise.Problem(Cart().replace({"force.lag": 0.2}), Park()).model
    assert model.states == ["position", "speed", "force.lag"]
    assert model.poles[0] == pytest.approx(math.exp(-0.05 / 0.2))


def test_a_stiff_rig_gets_the_substeps_that_it_needs():
    class Stiff(Cart):
        substeps = None

        def derivative(self, state, force):
            return self.State(position=state.speed, speed=200 * (force - state.speed))

    assert poise.Problem(Stiff(), Park()).simulator.rig.substeps in (8, 16)


class Topples(Cart):
    class State(Cart.State):
        lean = poise.variable("rad")

    def derivative(self, state, force):
        return self.State(position=state.speed, speed=force, lean=2 * state.lean)


class Blind(Topples):
    def derivative(self, state, force):
        return self.State(position=state.speed, speed=force, lean=2 * state.lean + force)


@pytest.mark.parametrize(
    ("rig", "message"),
    [
        (Topples(), r"a mode in 'lean' doubles every 0.347 s, and no actuator acts on it"),
        (Blind(), r"a mode in 'lean' doubles every 0.347 s, and no sensor sees it"),
        (Cart(load=-6.0), r"takes force = 6 N, but force is limited to -4 N .. 4 N"),
    ],
)
def test_a_plant_that_cannot_be_held_has_its_mode_or_limit_named(rig, message, tmp_path):
    with pytest.raises(poise.PoiseError, match=message):
        poise.train(rig, task=Park())
    assert not list(tmp_path.iterdir())
