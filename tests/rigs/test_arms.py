import dataclasses

import jax
import numpy as np
import pytest
from exports import needs
from libraries import quickly_exported
from toys import Constant
from twins import SEED, needs_gl, plant_of, started_twin

import poise
from poise.rigs.arms import cell, panda
from poise.rigs.arms.paths import TOP_SPEED, path
from poise.rigs.arms.servoing import published_inputs

pytestmark = pytest.mark.usefixtures("unoptimised")

TIME = np.arange(2401) / 120


@pytest.fixture(scope="module")
def problem():
    return poise.load_problem("arms")


def worst(result):
    return max(result.metrics[f"mae_{axis}"] for axis in "xyz")


def test_the_published_path_is_as_published_and_unseen_ones_are_no_faster():
    generator = np.random.default_rng(0)
    published = path("published", TIME, generator)
    assert published[[0, 150, 675]] == pytest.approx(
        np.array([[0, 0, 0], [0.08, 0, 0.125], [0.0566, 0.0884, 0.0625]]), abs=1e-4
    )
    speeds = [
        np.linalg.norm(np.diff(path("unseen", TIME, generator)[48:], axis=0), axis=1).max() * 120
        for _ in range(30)
    ]
    assert 0.9 * TOP_SPEED < np.median(speeds) <= max(speeds) < 1.001 * TOP_SPEED


def test_the_jacobian_is_the_slope_of_the_kinematics():
    joints = np.float32(cell.PANDA_HOME + 0.3)
    slopes = jax.jit(jax.jacfwd(lambda q: panda.forward(q).flange))(joints)
    assert np.allclose(panda.jacobian(panda.forward(joints, np))[:3], slopes, atol=1e-6)


def test_the_published_inputs_are_seventeen(problem):
    signals = {"detection": np.float32([16, -12, 0.5, 200, 1]), "flange_velocity": np.zeros(3)}
    features = published_inputs(problem, None)
    vector = features.step(features.reset(), signals, {"displacement": np.float32([0.02, 0, 0])})[1]
    assert vector.shape == (17,)
    assert vector[np.array([0, 1, 12, 15, 16])] == pytest.approx([0.1, -0.1, 1, 0, 1])


def test_limits_hold_whatever_is_commanded_and_a_lost_cube_stops_the_arm_gently():
    wild = Constant({"displacement": np.float32([9, -9, 9])})
    settings = {"hidden_at": 3.0, "hidden_for": 1.5, "duration": 7}
    found = poise.evaluate(
        "arms", {"wild": wild}, "kalman", "pretrained", episodes=1, settings=settings
    )
    states = found.traces["wild"].steps.state
    moved = (
        np.array([panda.forward(joints, np).flange for joints in states.joints]) - panda.HOME.flange
    )
    assert 0.99 < np.abs(states.joint_speeds).max() <= 1.0 + 1e-6
    assert (moved > cell.WORKSPACE[0] - 0.002).all() and (moved < cell.WORKSPACE[1] + 0.002).all()
    assert moved[-1] == pytest.approx(cell.WORKSPACE[(1, 0, 1), (0, 1, 2)], abs=0.002)
    for name in ("kalman", "pretrained"):
        steps = found.traces[name].steps
        lost, near = (
            (steps.time > 3.8) & (steps.time < 4.5),
            (steps.time > 3.2) & (steps.time < 4.9),
        )
        assert np.abs(steps.state.flange_velocity[lost]).max() < 1e-3
        assert (
            np.abs(steps.command["displacement"] - steps.previous["displacement"])[near].max()
            < 0.005
        )
        assert np.abs(steps.state.error[steps.time > 6]).max() < 0.01
    assert [result.detector for result in found.results] == [None, "stand-in", "stand-in"]


@needs_gl
def test_the_twin_has_the_same_kinematics_has_picked_up_the_cube_and_sees_it_there(problem):
    simulator = plant_of(problem, "published")
    twin = started_twin(simulator)
    assert twin.truth()["target"] == pytest.approx(cell.PATH_CENTRE, abs=1e-3)
    world = dataclasses.replace(simulator, pool=simulator.tables_for(([1], [2]))).begin(SEED, 0)
    found = problem.rig.detectors["detection"].find(twin.read()["wrist"])
    assert found[:3] == pytest.approx(
        np.array(problem.rig.read("detection", world.state)[:3]), rel=0.03
    )
    twin.data.qpos[:6] = cell.UR5_HOME
    for joints in np.random.default_rng(0).uniform(cell.PANDA_LOW, cell.PANDA_HIGH, (50, 7)):
        twin.data.qpos[6:13] = joints
        twin.mujoco.mj_kinematics(twin.model, twin.data)
        assert twin.data.site("flange").xpos == pytest.approx(
            panda.forward(joints, np).flange, abs=1e-6
        )
    assert twin.data.body("tool").xpos == pytest.approx(cell.PATH_CENTRE, abs=1e-3)
    twin.close()


@needs_gl
def test_on_the_twin_the_policy_has_a_fraction_of_the_published_error():
    results = poise.evaluate(
        "arms", "pd", "pretrained", twin=True, episodes=1, settings={"duration": 8}
    ).results
    assert 0.011 < worst(results[0]) < 0.024
    assert worst(results[1]) < 0.005
    assert results[1].detector == "opencv"


@needs("cc")
def test_the_policy_exports(monkeypatch):
    monkeypatch.setattr("poise.export.vectors.LANES", 16)
    exported = quickly_exported("arms", "pretrained", to="c", out="c", settings={"duration": 3})
    assert (exported.checked, exported.success_rate > 0.9) == ("c", True)
