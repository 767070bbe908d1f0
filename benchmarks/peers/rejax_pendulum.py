"""The fixed work in rejax, as one compiled program with no evaluation in it."""

import time
from importlib.metadata import version

import fixed_work as work
import jax
from rejax import PPO

algorithm = PPO.create(
    env="Pendulum-v1",
    agent_kwargs={"activation": "relu", "hidden_layer_sizes": (work.WIDTH,) * 2},
    total_timesteps=work.STEPS,
    eval_freq=work.STEPS,
    skip_initial_evaluation=True,
    num_envs=work.ENVIRONMENTS,
    num_steps=work.HORIZON,
    num_epochs=work.EPOCHS,
    num_minibatches=work.ENVIRONMENTS * work.HORIZON // work.MINIBATCH,
    learning_rate=work.RATE,
    gamma=work.DISCOUNT,
    gae_lambda=work.SMOOTHING,
    clip_eps=work.CLIP,
    ent_coef=0.0,
    normalize_rewards=True,  # It learns better so, and no slower.
).replace(eval_callback=lambda *given: ())

began = time.perf_counter()
program = jax.jit(lambda key: algorithm.train(key)[0].actor_ts.params)
program = program.lower(jax.random.PRNGKey(0)).compile()
compile_seconds = time.perf_counter() - began


@jax.jit
def torques(weights, seen):
    return algorithm.actor.apply(weights, seen, method="_action_dist").mode()


def train(seed):
    key, began = jax.random.PRNGKey(seed), time.perf_counter()
    weights = jax.block_until_ready(program(key))
    return time.perf_counter() - began, lambda seen: torques(weights, seen)


work.report(train, compile_seconds, f"rejax {version('rejax')}, JAX {version('jax')}")
