import jax
import jax.numpy as jnp
import numpy as np
from toys import Cart, Park

import poise
from poise.core.random import episode_seeds
from poise.core.rollout import open_slot, rollout


def run(decide, lefts, steps=12):
    rig = Cart(delay=0.1).replace({"force.delay": 0.1, "position.noise": None})
    simulator = poise.Problem(rig, Park()).simulator

    def one(seed, left):
        slot = open_slot(simulator, 0, seed)._replace(left=left)
        return rollout(simulator, decide, slot, steps, 0)[1:]

    return jax.device_get(
        jax.jit(jax.vmap(one))(episode_seeds(0, "test", len(lefts)), np.array(lefts))
    )


def pushing(memory, signals, world):
    return memory + 1, {"force": 1.0}, (memory, world.drawn["mass"])


def test_a_reset_draws_afresh_and_clears_memory_and_delays_in_its_own_slot_only():
    trace, (memory, mass) = run(pushing, [4, 100])
    assert list(trace.live[0, :6]) == [True] * 4 + [False, True]
    assert list(memory[0]) == [0, 1, 2, 3, 4, 0, 1, 2, 3, 4, 5, 6]
    start = trace.steps.before.position[0]
    assert start[5] != start[0]
    assert mass[0, 5] != mass[0, 0]
    assert trace.signals["target"][0, 5] != trace.signals["target"][0, 0]
    # Neither a reading nor a command of the old episode comes out of a delay line.
    assert np.all(trace.signals["position"][0, 5:8] == start[5])
    assert list(trace.steps.state.speed[0, 5:8] > 0) == [False, False, True]

    untouched, _ = run(pushing, [100, 100])
    assert np.array_equal(trace.steps.state.position[1], untouched.steps.state.position[1])
    assert list(memory[1]) == list(range(12))


def test_a_diverged_slot_fails_is_counted_and_starts_again():
    def decide(memory, signals, world):
        return memory + 1, {"force": jnp.where(memory == 2, jnp.nan, 0.0)}, ()

    trace, _ = run(decide, [100], steps=6)
    assert list(trace.diverged[0]) == [False, False, True, False, False, False]
    assert trace.steps.failed[0, 2]
    assert trace.reward[0, 2] == 0
    assert np.isfinite(trace.signals["position"][0, 4:]).all()
