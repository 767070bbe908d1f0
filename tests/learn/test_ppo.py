import jax
import numpy as np
import optax
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import Cart, Park, quick_lqg

import poise
from poise.core import one_kernel
from poise.core.compiling import compiled
from poise.core.random import episode_seeds
from poise.learn.advantages import advantages
from poise.learn.commands import command_map
from poise.learn.critic import values
from poise.learn.descent import descend, new_learner
from poise.learn.experience import collect, open_arena
from poise.learn.ppo import adapted_rate
from poise.learn.replay import minibatches, rows_of
from poise.learn.stage import Context

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.mark.parametrize(
    ("terminal", "live", "expected"),
    [
        # Discount and smoothing are 0.5, rewards are 1, and the values are 2, 4, 8 and 16.
        pytest.param([0, 0, 0], [1, 1, 1], [1 + 1.25 / 4, 1 + 1 / 4, 1], id="end of a rollout"),
        pytest.param([0, 0, 0], [1, 1, 0], [1 + 1 / 4, 1, 0], id="time-out"),
        pytest.param([0, 1, 0], [1, 1, 0], [1 - 3 / 4, -3, 0], id="failure"),
        pytest.param([1, 0, 0], [1, 0, 1], [-1, 0, 1], id="failure, then a new episode"),
        pytest.param([0, 0, 1], [1, 1, 1], [1 - 0.75 / 4, 1 - 7 / 4, -7], id="failure at the end"),
    ],
)
def test_advantages_match_values_worked_by_hand(terminal, live, expected):
    found = advantages(
        np.ones(3), np.array([2.0, 4, 8, 16]), np.bool_(terminal), np.bool_(live), 0.5, 0.5
    )
    assert np.allclose(found, expected)


class Counter(poise.Rig):
    period = 1.0
    count = poise.Sensor()
    idle = poise.Actuator(limit=1)

    class State(poise.State):
        count = poise.variable()

    def step(self, state, idle):
        return self.State(count=state.count + 1)


class Five(poise.Task):
    duration = 5
    fails: float = poise.parameter(0.0)

    def reward(self, rig, step):
        return 1.0

    def failed(self, rig, state):
        return (self.fails > 0) & (state.count == 5)


class Forgetful(Counter):
    def step(self, state, idle):
        return state


@pytest.mark.parametrize(
    ("rig", "fails", "value"),
    [(Forgetful(), 0.0, 10.0), (Counter(), 1.0, (1 - 0.9**5) / 0.1)],
    ids=["time-out", "failure and time-out together"],
)
def test_the_value_of_five_rewards_depends_on_how_the_episode_ends(rig, fails, value):
    problem = poise.Problem(rig, Five(fails=fails))
    stage = poise.Ppo(environments=16, horizon=16, minibatch=64, discount=0.9, caution=0.0)
    trainer = stage.trainer(Context(problem, 0, 40_000, None, None))
    state = trainer.begin()
    for index in range(trainer.updates):
        state = trainer.advance(state, index)[0]
    noise = np.full(1, 0.5, np.float32)
    seen = collect(problem.simulator, trainer.policy(state), None, state.arena, noise, 1.0, 16)[1]
    at_start = values(state.critic, seen.truth[:-1])[seen.inputs.age == 0]
    assert at_start.mean() == pytest.approx(value, abs=0.2)


def test_fine_tuning_starts_from_exactly_the_clone_and_warms_the_critic_first():
    problem = poise.Problem(Cart(), Park())
    trainer = poise.Clone(environments=64).trainer(
        Context(problem, 0, 30_000, None, quick_lqg(problem))
    )
    clone = trainer.policy(trainer.advance(trainer.begin(), 0)[0])

    trainer = poise.Ppo(environments=64, warm_up=3).trainer(
        Context(problem, 0, 50_000, clone, None)
    )
    states = [trainer.begin()]
    for index in range(4):
        states.append(trainer.advance(states[-1], index)[0])

    def same(one, other):
        return jax.tree.all(jax.tree.map(np.array_equal, one, other))

    assert [same(trainer.policy(state), clone) for state in states] == [True] * 4 + [False]
    assert not same(states[0].critic.learner, states[1].critic.learner)


def test_an_adaptive_rate_holds_the_divergence_near_its_target():
    stage = poise.Ppo(environments=64, target_kl=0.002, learning_rate=1e-2)
    trainer = stage.trainer(Context(poise.Problem(Cart(), Park()), 0, 10**6, None, None))
    state, divergences = trainer.begin(), []
    for index in range(40):
        state, _, figures = trainer.advance(state, index)
        divergences.append(figures["kl"])
    assert 0.001 < np.median(divergences[20:]) < 0.004 < divergences[0]
    assert adapted_rate(1e-2, 0.0, 0.01) == 1e-2


def test_descent_is_optaxs_adam_on_a_clipped_gradient():
    def loss(weights, targets, row):
        return ((weights - targets[row]) ** 2).sum(), 0.0

    targets = np.float32(np.random.default_rng(0).normal(0, 0.3, (30, 3)))
    weights, adam = np.zeros(3, np.float32), optax.adam(0.05, eps=1e-6)
    found = descend(loss, new_learner(weights), targets, np.arange(30), 0.05)[0]
    state, update = adam.init(weights), jax.jit(adam.update)
    for target in targets:
        gradient = 2 * (weights - target)
        change, state = update(gradient / max(np.linalg.norm(gradient), 1), state)
        weights = weights + np.asarray(change)
    assert found.weights == pytest.approx(weights, abs=1e-5)
    # Checkpoints that optax's state was stored in have these arrays, in this order.
    for ours, theirs in zip(
        jax.device_get(found.optimiser), jax.tree.leaves(jax.device_get(state)), strict=True
    ):
        assert (ours.dtype, ours) == (theirs.dtype, pytest.approx(theirs, abs=1e-5))


def test_a_few_environments_in_one_kernel_do_what_they_do_among_many():
    problem = poise.Problem(Cart(), Park(duration=0.5))
    policy = poise.PolicyPlan(memory=4).build(problem, None, np.random.default_rng(0))
    arena = open_arena(problem.simulator, policy, None, 0, "test", 20)
    few = jax.tree.map(lambda value: np.asarray(value)[:3], arena)
    many, few = (
        jax.device_get(collect(problem.simulator, policy, None, one, np.ones(1), 1.0, 25)[1])
        for one in (arena, few)
    )
    assert not few.live.all()
    for among, alone in zip(jax.tree.leaves(many), jax.tree.leaves(few), strict=True):
        np.testing.assert_allclose(among[:, :3], alone, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("step", "whole"), [(jax.numpy.cos, True), (jax.numpy.sort, False)])
def test_a_loop_that_needs_a_library_is_not_made_one_kernel(step, whole):
    def loop(values):
        return jax.lax.fori_loop(0, 3, lambda _, now: step(1 - now), values)

    program = compiled(lambda values: one_kernel.in_one_kernel(loop, values), one_kernel.TUNING)
    values = np.float32([3, 1, 2])
    assert program(values) == pytest.approx(loop(values))
    assert ("xla_cpu_small_call" in program.lower(values).as_text()) == whole


@settings(max_examples=15)
@given(st.integers(1, 4), st.sampled_from([3, 64, 72]), st.integers(1, 3), st.integers(1, 200))
def test_minibatches_are_runs_in_time_and_repeat_no_step_within_an_epoch(runs, width, length, size):
    shape = (runs * length, width)
    batches = minibatches(np.random.default_rng(0), shape, length, size, 1)
    steps = np.asarray(rows_of(jax.numpy.arange(np.prod(shape)).reshape(shape), batches))
    assert len(np.unique(steps)) == steps.size > np.prod(shape) / 2
    assert np.all(np.diff(steps, axis=1) == width)


def test_a_shared_trunk_learns_without_a_critic_on_true_state():
    stage = poise.Ppo(environments=64, steps=250_000, shared_trunk=True, reward_scale=0.1)
    trained = poise.train(Cart(), task=Park(), recipe=[stage], episodes=64, margins=False)
    assert trained.results[-1].successes >= 56


def test_each_episode_draws_all_its_settings_from_one_case():
    stage = poise.Ppo(cases=[{"mass": 2.0, "vary.mass": 0, "load": 1.0}, {"load": -1.0}])
    plant = stage.plant(poise.Problem(Cart(), Park()), None)
    drawn = jax.jit(jax.vmap(lambda seed: plant.begin(seed).drawn))(episode_seeds(0, "", 400))
    first = drawn["load"] == 1
    assert first.mean() == pytest.approx(0.5, abs=0.07)
    assert set(drawn["mass"][first].tolist()) == {2.0}
    assert np.ptp(drawn["mass"][~first]) == pytest.approx(0.4, abs=0.02)


class Stepped(Counter):
    idle = poise.Actuator(limit=1, mode="increment", travel=(-4, 4))


def test_an_action_that_is_a_position_gets_there_by_counting_what_was_applied():
    commands = command_map(poise.Problem(Stepped(), Five()), None, centred=True, positions=True)
    position, given = commands.reset(), []
    for _ in range(4):
        given.append(commands(np.array([0.625]), position))
        position = commands.followed(position, given[-1])
    assert [float(one["idle"]) for one in given] == [1, 1, 0.5, 0]
    assert commands.lesson({"idle": np.float32(-0.5)}, position)[0] == pytest.approx([0.5])
    with pytest.raises(poise.InputError, match="rate or increment"):
        command_map(poise.Problem(Counter(), Five()), None, centred=True, positions=True)
