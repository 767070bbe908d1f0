"""Rigs with an image, recurrence and a per-episode table all learn."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import poise
from poise.learn.experience import collect, open_arena, refreshed
from poise.learn.replay import minibatches, replay, rows_of

pytestmark = pytest.mark.usefixtures("no_report")


def successes(rig, task, *stages):
    trained = poise.train(rig, task=task, recipe=stages, episodes=128, margins=False)
    return trained, {result.controller: result.successes for result in trained.results}


class Dot(poise.Rig):
    """A dot that is seen only in a picture, and whose speed takes two pictures to see."""

    period = 0.1
    substeps = 1
    push = poise.Actuator("m/s^2", limit=3)

    class State(poise.State):
        x = poise.variable("m", low=-1.2, high=1.2)
        speed = poise.variable("m/s")

    @poise.Sensor(image=True, delay=0.05)
    def picture(self, state):
        row = jnp.exp(-(((jnp.linspace(-1.2, 1.2, 12) - state.x) / 0.3) ** 2))
        return jnp.broadcast_to(row[None, :, None], (4, 12, 1))

    def derivative(self, state, push):
        return self.State(x=state.speed, speed=push)


class Centre(poise.Task):
    duration = 4
    middle = poise.Goal("x", 0.0, within=0.1)
    starts = {"x": (0.3, 0.7), "speed": (-0.5, 0.3)}


SMALL = {"environments": 64, "horizon": 32, "minibatch": 256, "learning_rate": 3e-3}
PIXELS = {"features": poise.raw_features, "frames": 3, "convolutions": ((8, 4, 2),)}


def test_a_teacher_on_true_state_is_cloned_into_pixels_and_fine_tuned():
    trained, found = successes(
        Dot(),
        Centre(),
        poise.Ppo(
            name="teacher",
            policy=poise.PolicyPlan(features=poise.true_features),
            steps=200_000,
            **SMALL,
        ),
        poise.Clone(name="pupil", policy=poise.PolicyPlan(**PIXELS), steps=30_000, **SMALL),
        poise.Ppo(name="tuned", steps=20_000, noise=0.1, **SMALL | {"learning_rate": 1e-4}),
    )
    assert min(found.values()) >= 120
    assert trained.kept != "teacher"


def test_replay_rebuilds_frame_stacks_and_memory_from_frames_stored_once_as_bytes():
    problem = poise.Problem(Dot(), Centre(duration=0.7))
    policy = poise.PolicyPlan(memory=4, **PIXELS).build(problem, None, np.random.default_rng(0))
    arena = open_arena(problem.simulator, policy, None, 0, "test", 64)
    for _ in range(2):
        arena, seen, _ = collect(problem.simulator, policy, None, arena, np.ones(1), 1.0, 12)
    assert (seen.inputs.images.shape, seen.inputs.images.dtype) == ((14, 64, 4, 12, 1), np.uint8)
    rows = minibatches(np.random.default_rng(0), (12, 64), 4, 10**6, 1)[0]
    again = jax.jit(replay)(policy.network, policy.normaliser, seen.inputs, rows)
    assert np.abs(again - rows_of(seen.mean, rows)).max() < 1e-3 * np.std(seen.mean)


class Cue(poise.Rig):
    """A sign is shown once, at the start, and must be repeated later."""

    period = 1.0
    answer = poise.Actuator(limit=1)

    class State(poise.State):
        sign = poise.variable()
        time = poise.variable()

    @poise.Sensor()
    def cue(self, state):
        return jnp.where(state.time == 0, state.sign, 0.0)

    def step(self, state, answer):
        return state.replace(time=state.time + 1)


class Recall(poise.Task):
    duration = 5

    def start(self, rig, random):
        return {"sign": jnp.where(random.chance(0.5), 1.0, -1.0)}

    def reward(self, rig, step):
        return (step.time > 3) * step.command["answer"] * step.state.sign

    def succeeded(self, rig, trace):
        return trace.reward[-1] > 0.5


def test_a_policy_with_memory_recalls_a_cue():
    """Without memory it could only guess, since the cue is zero from the second step on."""
    plan = poise.PolicyPlan(features=poise.raw_features, memory=8, layers=1, width=16)
    stage = poise.Ppo(policy=plan, steps=60_000, **SMALL)
    assert successes(Cue(), Recall(), stage)[1] == {"ppo": 128}


class Walker(poise.Rig):
    """Walks along a row of tiles, and sees which way the tile that it is on will carry it."""

    period = 1.0
    stride = poise.Actuator(limit=1)

    class State(poise.State):
        place = poise.variable(low=0, high=7, clamp=True)

    @poise.Sensor()
    def arrow(self, state):
        return self.tables["arrows"][state.place.astype(int)]

    def step(self, state, stride):
        return self.State(place=state.place + stride * self.read("arrow", state))


class Cross(poise.Task):
    duration = 10

    def prepare(self, rig, generator):
        return {"arrows": generator.choice(np.float32([-1, 1]), 8)}

    def start(self, rig, random):
        return {"place": 0.0}

    def finished(self, rig, state):
        return state.place >= 7

    def succeeded(self, rig, trace):
        return trace.finished

    def reward(self, rig, step):
        return step.state.place - step.before.place - 1


def test_a_policy_learns_across_tables_that_differ_by_episode():
    stage = poise.Ppo(policy=poise.PolicyPlan(features=poise.raw_features), steps=60_000, **SMALL)
    assert successes(Walker(), Cross(), stage)[1] == {"ppo": 128}


def test_the_pool_is_refreshed_only_where_no_episode_is_using_it():
    problem = poise.Problem(Walker(), Cross())
    policy = poise.PolicyPlan().build(problem, None, np.random.default_rng(0))
    arena = open_arena(problem.simulator, policy, None, 0, "test", 64)
    after = refreshed(arena, problem.simulator, 0, "again")
    changed = np.flatnonzero(np.any(after.pool["arrows"] != arena.pool["arrows"], axis=1))
    used = set(np.asarray(arena.slots.world.row))
    assert len(changed) > 10
    assert len(used) > 40
    assert not used & set(changed)
