"""Swinging up from anywhere."""

import math
from typing import Any

import poise
from poise.rigs.pendulum.energy import energy
from poise.rigs.pendulum.rig import Pendulum


class SwingUp(poise.Task):
    """Bring the rod upright and keep it there, at the least cost."""

    duration = 10.0
    upright = poise.Goal("angle", 0.0, within=0.1)
    starts = {"angle": (-math.pi, math.pi), "velocity": (-1.0, 1.0)}

    baselines = {"energy": energy}
    suites = {"swing-up": poise.Suite(vary=True)}
    margins = ("delay", "mass")
    recipes = {
        "default": [
            poise.Ppo(
                policy=poise.PolicyPlan(features=poise.raw_features),
                steps=1_000_000,
                environments=128,
                horizon=32,
                minibatch=512,
                learning_rate=3e-3,
                critic_rate=5e-3,
                discount=0.97,
                smoothing=0.9,
            )
        ]
    }

    def demo_kicks(self, rig: Pendulum) -> dict[str, Any]:
        return {"spin": {"velocity": 1.0}}

    def reward(self, rig: Pendulum, step: poise.Step) -> Any:
        angle, velocity = poise.wrap(step.before.angle), step.before.velocity
        return -(angle**2 + 0.1 * velocity**2 + 0.001 * step.command["torque"] ** 2)
