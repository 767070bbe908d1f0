"""How the follower's policies are trained."""

import poise
from poise.rigs.arms.estimating import kalman
from poise.rigs.arms.servoing import published_inputs

_CLEAN = {"pixel_noise": 0.0, "depth_noise": 0.0, "dropped": 0.0}
MILD = {"pixel_noise": 2.0, "depth_noise": 0.01, "dropped": 0.05}
MODERATE = {"pixel_noise": 4.0, "depth_noise": 0.02, "dropped": 0.1}

_SHORT = {"duration": 6.0}
_PROFILES = (
    _CLEAN,
    _CLEAN,
    MODERATE,
    {"vary.hidden_at": (0.5, 6.0), "vary.hidden_for": (0.0, 0.6)},
)


def _stage(axes: str, steps: int) -> poise.Ppo:
    return poise.Ppo(
        name=axes,
        steps=steps,
        horizon=32,
        minibatch=2048,
        noise=0.08,
        learning_rate=3e-4,
        critic_width=64,
        discount=0.9,
        smoothing=0.8,
        validations=2,
        settings=_SHORT | {"axes": axes},
        cases=_PROFILES,
    )


def _published(axes: str) -> poise.Ppo:
    fixed = {"path": "published", "rewards": "published", "vary.servo_lag": 0, "delay": 0.0}
    return poise.Ppo(
        name=axes,
        steps=1_200_000,
        environments=64,
        minibatch=256,
        noise=0.5,
        learning_rate=5e-4,
        critic_width=64,
        discount=0.95,
        validations=1,
        only_teaches=axes == "yz",
        settings=fixed | _CLEAN | {"axes": axes},
    )


RECIPES = {
    "default": [
        poise.Clone(
            teacher="kalman",
            policy=poise.PolicyPlan(
                features=lambda problem, teacher: kalman(problem).filter, width=64
            ),
            steps=300_000,
            horizon=32,
            noise=0.05,
            validations=1,
            settings=_SHORT,
            cases=_PROFILES,
        ),
        _stage("yz", 1_000_000),
        _stage("xyz", 2_500_000),
    ],
    "published": [
        _published("yz").replace(
            {
                "policy": poise.PolicyPlan(
                    features=published_inputs, width=64, direct=False, normalise=False
                )
            }
        ),
        _published("xyz"),
    ],
    "scratch": None,
}
