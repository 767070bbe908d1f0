import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import poise
import poise.gym


def test_it_matches_pendulum_v1_step_for_step():
    ours, theirs = (
        gymnasium.make("poise/Pendulum-v0", physical_actions=True),
        gymnasium.make("Pendulum-v1"),
    )
    assert ours.action_space == theirs.action_space
    generator, fastest = np.random.default_rng(0), 0
    for seed in range(3):
        expected, _ = theirs.reset(seed=seed)
        found, _ = ours.reset(
            options={"state": dict(zip(("angle", "velocity"), theirs.unwrapped.state, strict=True))}
        )
        assert np.allclose(found, expected, atol=1e-6)
        for _ in range(200):
            # Single and double precision drift apart, so each step starts from our state.
            theirs.unwrapped.state = np.array([np.arctan2(found[1], found[0]), found[2]], float)
            action = np.float32([np.sign(found[2]) * generator.uniform(-1, 3)])
            (found, *outcome, _), (expected, *wanted, _) = ours.step(action), theirs.step(action)
            assert np.allclose(found, expected, atol=2e-5)
            assert outcome == pytest.approx(wanted, abs=1e-4)
            fastest = max(fastest, abs(found[2]))
        assert outcome[-1]
    assert fastest == 8


def test_starts_are_those_of_pendulum_v1():
    starts, _ = gymnasium.make_vec("poise/Pendulum-v0", 4000).reset(seed=0)
    for values, half in ((np.arctan2(starts[:, 1], starts[:, 0]), np.pi), (starts[:, 2], 1)):
        assert np.quantile(values / half, [0, 0.25, 0.5, 1]) == pytest.approx(
            [-1, -0.5, 0, 1], abs=0.05
        )


def test_a_run_of_the_first_release_resumes_with_the_recipe_that_it_began_with(monkeypatch):
    class Begun(Exception):
        pass

    def stop(plan, *others):
        raise Begun(*plan.stages)

    monkeypatch.setattr("poise.api.training._carry_out", stop)
    with pytest.raises(Begun):
        poise.train("pendulum", out="old")
    record = json.loads(Path("old/run.json").read_text())
    stage = record["identity"]["stages"]["ppo"]
    del stage["critic_activation"]
    stage["steps"], stage["policy"]["activation"] = 1_000_000, "tanh"
    Path("old/run.json").write_text(json.dumps(record))
    with pytest.raises(Begun) as begun:
        poise.train("pendulum", out="old", resume=True)
    (stage,) = begun.value.args
    assert (stage.steps, stage.critic_activation, stage.policy.activation) == (1e6, "tanh", "tanh")
    with pytest.raises(poise.InputError, match=r"epochs: was 4, is now 2"):
        poise.train("pendulum", out="old", resume=True, settings=["ppo.epochs=2"])


def test_the_baseline_and_the_shipped_policy_swing_up():
    for result in poise.evaluate("pendulum", "energy", "pretrained").results:
        assert result.successes >= 990
        assert result.metrics["return"] > -160
