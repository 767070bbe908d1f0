"""How the balancer's policies are trained."""

from typing import Any

import jax.numpy as jnp

import poise
from poise.rigs.balancer.rig import TRAVEL, Balancer


class BallHistory(poise.Features):
    """The detected ball, its last three moves, and the cranks as counted then and now."""

    def reset(self) -> Any:
        return {"balls": jnp.zeros((4, 2)), "cranks": jnp.zeros((3, 3)), "started": jnp.bool(False)}

    def step(self, memory: Any, signals: dict[str, Any], applied: dict[str, Any]) -> Any:
        ball = signals["ball"][None]
        balls = jnp.where(memory["started"], jnp.concatenate([ball, memory["balls"][:-1]]), ball)
        now = jnp.clip(memory["cranks"][:1] + applied["crank_angles"], -TRAVEL, TRAVEL)
        cranks = jnp.concatenate([now, memory["cranks"][:-1]])
        vector = jnp.concatenate([ball, balls[:-1] - balls[1:], cranks], axis=None)
        return {"balls": balls, "cranks": cranks, "started": jnp.bool(True)}, vector


def _raw_frames(problem: poise.Problem, teacher: Any) -> poise.Features:
    return poise.raw_features(problem, names=())


_PUBLISHED_NETWORK = {
    "convolutions": ((32, 8, 4), (64, 4, 2), (64, 3, 1)),
    "width": 256,
    "layers": 1,
    "activation": "elu",
    "frames": 4,
}
_FIXED = {f"vary.{name}": 0 for name in Balancer().ranges()}
PHYSICS = ("friction", "linear_damping", "angular_damping", "delay")
_ONE_LOOK = {key: 0 for key in _FIXED if key.removeprefix("vary.") not in PHYSICS}
# A ball at rest teaches little, so training has short episodes with many kicks.
_BUSY = {"duration": 5.0, "shortest_calm": 1.0, "longest_calm": 3.0, "roughness": 2.0}


def _small(features: Any) -> poise.PolicyPlan:
    return poise.PolicyPlan(features=features, width=64, positions=True)


def _reinforced(name: str, only_teaches: bool = False) -> poise.Ppo:
    return poise.Ppo(
        name=name,
        only_teaches=only_teaches,
        steps=2_000_000,
        validations=4,
        horizon=32,
        minibatch=2048,
        noise=0.05,
        learning_rate=3e-4,
        critic_width=64,
        discount=0.95,
        smoothing=0.8,
        settings=_BUSY | _ONE_LOOK,
    )


_DETECTOR = _small(lambda problem, teacher: BallHistory())

RECIPES = {
    "default": [
        poise.Clone(
            name="primed",
            teacher="pd",
            policy=_small(poise.true_features),
            only_teaches=True,
            steps=200_000,
            horizon=32,
            validations=1,
            settings=_BUSY | _ONE_LOOK,
        ),
        _reinforced("teacher", only_teaches=True),
        poise.Clone(
            name="pixels",
            policy=poise.PolicyPlan(
                features=poise.pixel_features, positions=True, **_PUBLISHED_NETWORK
            ),
            steps=160_000,
            environments=512,
            horizon=6,
            keep=3,
            epochs=1,
            minibatch=128,
            noise=0.02,
            knee=0.02,
            learning_rate=2e-3,
            orthogonal=True,
            validations=2,
            settings=_BUSY,
        ),
    ],
    "published": [
        poise.Ppo(
            name="pixels",
            policy=poise.PolicyPlan(features=_raw_frames, normalise=False, **_PUBLISHED_NETWORK),
            steps=614_400,
            environments=512,
            horizon=32,
            epochs=8,
            minibatch=2048,
            learning_rate=5e-4,
            target_kl=0.008,
            discount=0.99,
            smoothing=0.95,
            caution=0.0,
            noise=1.0,
            shared_trunk=True,
            reward_scale=0.1,
            validations=5,
            settings=_FIXED,
        )
    ],
    "detector": [
        poise.Clone(
            name="primed",
            teacher="pd",
            policy=_DETECTOR,
            steps=200_000,
            horizon=32,
            validations=1,
            settings=_BUSY | _ONE_LOOK,
        ),
        _reinforced("detector"),
    ],
    "scratch": None,
}
