import dataclasses
import json
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import onnx
import onnxruntime
import plates
import pytest
from hypothesis import given
from hypothesis import strategies as st
from libraries import quickly_exported
from twins import SEED, needs_gl, plant_of, started_twin

import poise
from poise.api.controllers import pretrained_of
from poise.api.loading import describe
from poise.core.saving import load_controller
from poise.evaluation.twins import episode_of
from poise.export.bench_facts import bench_facts
from poise.rigs.balancer import Balancer, twin
from poise.rigs.balancer.linkage import BEARINGS
from poise.runtime.identifying import Response, match

pytestmark = pytest.mark.usefixtures("unoptimised")

LINKAGE = Balancer().linkage
pose, angles = jax.jit(LINKAGE.pose), jax.jit(LINKAGE.angles)
SHORT = {"duration": 0.8}


@pytest.fixture(scope="module")
def problem():
    return poise.load_problem("balancer")


def shipped(problem, name="default"):
    return load_controller(pretrained_of(describe("balancer"))[name], problem.interface)[0]


@given(st.tuples(*[st.floats(-0.6, 0.6)] * 3))
def test_the_kinematics_undo_each_other(cranks):
    centre, normal = pose(np.float32(cranks))
    assert np.allclose(angles(-normal[:2] / normal[2], centre[2]), cranks, atol=2e-3)


def test_small_angles_give_the_published_plane():
    cranks = np.float32([0.01, -0.004, 0.002])
    lifts, normal = 0.045 * np.sin(cranks), pose(cranks)[1]
    slope = 2 / (3 * 0.079) * np.array([lifts @ np.cos(BEARINGS), lifts @ np.sin(BEARINGS)])
    assert -normal[:2] / normal[2] == pytest.approx(slope, rel=0.01)


def test_the_reward_is_as_published(problem):
    def reward(ball, speed, failed=False):
        given = {"ball": [ball, 0], "velocity": [0, speed, 0], "cranks": [0.1, 0.2, 0]}
        step = SimpleNamespace(
            state=Balancer.State.filled(given), failed=failed, command={"crank_angles": np.ones(3)}
        )
        return float(problem.task.reward(problem.rig, step))

    assert reward(0.004, 0.01) == pytest.approx(1 + 0.3 - 10 * 0.004**2 - 0.01**2 - 0.1 * 0.05)
    assert reward(0.05, 0.2) == pytest.approx(1 - 0.025 - 0.04 - 0.02 * 0.05)
    assert reward(0.05, 0.2, failed=True) == -20


def test_starts_and_kicks_are_as_published(problem):
    episodes = [episode_of(problem.simulator, (np.uint32(k), SEED[1]))[0] for k in range(200)]
    balls, velocities = (
        np.array([one.state[name][:2] for one in episodes]) for name in ("ball", "velocity")
    )
    speeds = np.linalg.norm(velocities, axis=1)
    assert 0.048 < np.abs(balls).max() <= 0.05
    assert 0.57 < speeds.max() <= 0.6
    assert np.min(-np.sum(balls * velocities, 1) / np.linalg.norm(balls, axis=1) / speeds) > 0.865
    calms = np.concatenate([np.diff([0, *(time for time, _ in one.kicks)]) for one in episodes])
    pushes = [np.linalg.norm(kick["velocity"]) for one in episodes for _, kick in one.kicks]
    assert (calms.min(), calms.max()) == pytest.approx((2, 8), abs=0.15)
    assert (np.mean(pushes), max(pushes)) == pytest.approx((0.3, 0.6), abs=0.02)


def test_every_look_is_outside_the_ranges_of_training(problem):
    for case in problem.task.suites["looks"].cases.values():
        for key, (low, high) in case.items():
            least, most = problem.ranges[key.removeprefix("vary.")]
            assert low > most or high < least


@pytest.mark.parametrize("recipe", ["default", "published"])
def test_the_network_is_the_published_one_and_sees_four_frames_newest_first(problem, recipe):
    policy = problem.task.recipes[recipe][-1].policy.build(problem, None, np.random.default_rng(0))
    assert sum(leaf.size for leaf in jax.tree.leaves(policy.network)) == 357_539
    assert problem.ignored_by(policy) == {"ball"}
    act, memory, brightest = jax.jit(lambda *given: policy.act(*given)[0]), policy.reset(), []
    for column in (10, 20):
        image = np.float32(np.indices((64, 64, 3))[1] == column)
        memory = act(memory, {"image": image}, problem.simulator.rest.command)
        brightest.append(memory["frames"][:, 0, :, 0].argmax(axis=1).tolist())
    assert brightest == [[10] * 4, [20, 10, 10, 10]]


def test_pd_holds_the_ball_that_opencv_finds_in_rendered_frames():
    (result,) = poise.evaluate("balancer", "pd", episodes=8, settings={"duration": 4}).results
    assert (result.successes, result.detector) == (8, "opencv")
    assert result.metrics["median_error"] < 0.004


def test_the_small_policies_read_the_detector_or_the_truth(problem):
    assert problem.ignored_by(shipped(problem, "detector")) == {"image"}
    assert shipped(problem, "teacher").needs_truth


def test_an_export_tells_the_runtime_the_starts_and_the_answer_to_its_probes(problem):
    bench = bench_facts(problem, ["image"])
    assert np.abs(bench["starts"]["ball"]) == pytest.approx(0.06, abs=0.002)
    found = match(*map(Response.from_json, (plates.EXPECTED, bench["probe"]["expected"])))
    assert (found.order, found.signs, round(found.turn)) == ([0, 1, 2], [1, 1, 1], 0)
    assert (found.zoom, found.strength) == pytest.approx((1, 1), abs=0.05)


def test_the_hailo_folder_has_a_plain_network_and_its_script_runs_on_a_fake_chip(monkeypatch, cli):
    monkeypatch.setattr("poise.export.vectors.Recording.success_rate", lambda self: None)
    monkeypatch.setattr("poise.export.vectors.LANES", 16)
    monkeypatch.setattr("poise.api.exporting._PARITY_STEPS", 200)
    exported = quickly_exported("balancer", "pretrained", to="hailo", out="chip", settings=SHORT)
    manifest = json.loads(Path("chip/manifest.json").read_text())
    assert (list(manifest["signals"]), exported.error < 6e-5) == (["image"], True)
    assert manifest["detectors"]["ball"]["kind"] == "BallDetector"
    assert {node.op_type for node in onnx.load("chip/network.onnx").graph.node} == {
        "Conv",
        "Elu",
        "Flatten",
        "Gemm",
    }
    assert np.load("chip/calibration.npy").shape == (1024, 64, 64, 12)
    shifts, scales = json.loads(f"[{Path('chip/network.alls').read_text().split('(')[1][:-2]}]")
    session = onnxruntime.InferenceSession("chip/network.onnx")

    class Chip:
        """Every object of HailoRT's at once."""

        shape, FLOAT32, create_params = (3,), 0, dict

        def __init__(self, *given):
            self.buffers = []

        def __getattr__(self, name):
            assert name in (
                "create_infer_model",
                "output",
                "input",
                "set_format_type",
                "configure",
                "create_bindings",
            )
            return lambda *given: self

        __enter__, __exit__ = (lambda self: self), (lambda *given: None)

        def set_buffer(self, buffer):
            self.buffers.append(buffer)

        def run(self, bindings, timeout):
            frames = np.float32((self.buffers[0] - np.array(shifts)) / scales).transpose(2, 0, 1)
            self.buffers[1][:] = session.run(None, {"frames": frames[None]})[0][0]

    monkeypatch.setitem(
        sys.modules, "hailo_platform", SimpleNamespace(VDevice=Chip, FormatType=Chip)
    )
    with pytest.raises(SystemExit, match="0"):
        runpy.run_path("chip/check_on_chip.py")
    status, _, errors = cli("export", "balancer", "pd", "--to", "hailo", "--out", "none")
    assert (status, "convolutional network" in errors) == (2, True)


@needs_gl
def test_the_twin_and_the_model_agree_on_the_plate_the_ball_and_the_picture(problem):
    simulator = plant_of(problem, "published")
    simulator = dataclasses.replace(simulator, task=simulator.task.replace({"start_speed": 0.1}))
    model, world = started_twin(simulator), simulator.begin(SEED)
    advance = jax.jit(lambda world, command: simulator.advance(world, command)[0])
    for command in np.float32([[0.1, -0.05, 0], [0, 0, 0.08], [-0.15, 0.1, -0.1], [0, 0, 0]]):
        model.write({"crank_angles": command})
        model.advance(0.1)
        world = advance(world, {"crank_angles": command})
    world = jax.device_get(world)
    truth, plate = model.truth(), model.data.body("plate")
    centre, normal = pose(truth["cranks"])
    assert truth["cranks"] == pytest.approx(world.state.cranks, abs=1e-3)
    assert plate.xpos == pytest.approx(np.array(centre), abs=1e-4)
    assert plate.xmat[2::3] == pytest.approx(np.array(normal), abs=1e-3)
    assert truth["ball"] == pytest.approx(world.state.ball, abs=2e-3)
    found = problem.rig.detectors["ball"].find(model.read()["image"])
    assert found == pytest.approx(np.array(problem.rig.read("ball", world.state)), abs=2.5e-3)
    model.close()


@needs_gl
def test_the_pixel_policy_holds_a_twin_from_ones_own_model_file(problem, cli, short_films):
    text = twin.model(SimpleNamespace(**problem.rig.values))
    Path("mine.xml").write_text(text.replace('mass="0.15"', 'mass="0.25"'))
    words = ["evaluate", "balancer", "pretrained", "--twin", "--episodes", 2, "--set", "duration=3"]
    status, output, _ = cli(*words, "--set", "mjcf=mine.xml", "--json", "--out", "report")
    assert (status, json.loads(output)["results"][0]["successes"]) == (0, 2)
    assert Path("report/twin.gif").exists()
    Path("mine.xml").write_text(text.replace('name="camera"', 'name="eye"'))
    status, _, errors = cli(*words, "--set", "mjcf=mine.xml")
    assert (status, "needs a camera named 'camera'" in errors) == (2, True)


def test_no_twin_imports_jax():
    imports = "; ".join(f"import poise.rigs.{rig}.twin" for rig in ("balancer", "maze", "arms"))
    subprocess.run(
        [sys.executable, "-c", f"import sys; {imports}; assert 'jax' not in sys.modules"],
        check=True,
    )
