"""Swinging up from anywhere."""

import math
from typing import Any

import poise
from poise.rigs.pendulum.energy import energy
from poise.rigs.pendulum.recipes import RECIPES
from poise.rigs.pendulum.rig import Pendulum


class SwingUp(poise.Task):
    """Bring the rod upright and keep it there, at the least cost."""

    duration = 10.0
    upright = poise.Goal("angle", 0.0, within=0.1)
    starts = {"angle": (-math.pi, math.pi), "velocity": (-1.0, 1.0)}

    baselines = {"energy": energy}
    suites = {"swing-up": poise.Suite(vary=True)}
    margins = ("delay", "mass")
    recipes = RECIPES

    def demo_kicks(self, rig: Pendulum) -> dict[str, Any]:
        return {"spin": {"velocity": 1.0}}

    def reward(self, rig: Pendulum, step: poise.Step) -> Any:
        angle, velocity = poise.wrap(step.before.angle), step.before.velocity
        return -(angle**2 + 0.1 * velocity**2 + 0.001 * step.command["torque"] ** 2)
