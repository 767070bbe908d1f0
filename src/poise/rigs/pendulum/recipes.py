"""How the pendulum is trained."""

import poise

_DEFAULT = poise.Ppo(
    policy=poise.PolicyPlan(features=poise.raw_features, activation="relu"),
    critic_activation="relu",
    steps=200_000,
    environments=128,
    horizon=32,
    minibatch=512,
    learning_rate=1e-2,
    critic_rate=1e-2,
    discount=0.98,
    smoothing=0.9,
    noise=1.5,
    validations=3,
)
# The fixed work on which trainers' speeds are compared, so its sizes and rates are not to be tuned.
_BENCHMARK = poise.Ppo(
    policy=poise.PolicyPlan(features=poise.raw_features, width=64, activation="relu", direct=False),
    critic_width=64,
    critic_activation="relu",
    steps=74 * 4 * 1024,
    environments=4,
    horizon=1024,
    epochs=2,
    minibatch=256,
    learning_rate=1e-3,
    critic_rate=1e-3,
    final_rate=1.0,
    discount=0.9,
    smoothing=0.95,
    noise=2.0,
    validations=1,
)
RECIPES = {"default": [_DEFAULT], "benchmark": [_BENCHMARK]}
