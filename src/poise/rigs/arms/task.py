"""Keeping the camera on the cube, at the distance that it began at."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np

import poise
from poise.rigs.arms import cell, panda
from poise.rigs.arms.estimating import kalman
from poise.rigs.arms.paths import PATHS, path
from poise.rigs.arms.recipes import MILD, MODERATE, RECIPES
from poise.rigs.arms.rig import AXES, Arms, error_of
from poise.rigs.arms.servoing import pd

_NEAR, _FAR = 0.02, 0.45


class Track(poise.Task):
    """Follow the cube for 20 s. It succeeds with a mean error under 2 cm on each axis."""

    duration = 20.0
    path: str = poise.option("random", choices=tuple(PATHS))
    rewards: str = poise.option("smooth", choices=("smooth", "published"))

    baselines = {
        "pd": pd,
        "pd-no-dead-band": functools.partial(pd, dead_band=False),
        "kalman": kalman,
    }
    recipes = RECIPES
    margins = ("delay",)
    demo_episode = "path"
    suites = {
        "published": poise.Suite({"path": "published"}),
        "unseen": poise.Suite({"path": "unseen"}),
        "noisy": poise.Suite({"path": "published"} | MODERATE),
        "mild": poise.Suite({"path": "published"} | MILD),
        "hidden": poise.Suite({"path": "published", "hidden_for": 1.0}),
    }

    def prepare(self, rig: Arms, generator: np.random.Generator) -> dict[str, np.ndarray]:
        time = np.arange(round(self.duration / rig.period) + 1) * rig.period
        return {"path": path(self.path, time, generator)}

    def start(self, rig: Arms, random: poise.Random) -> dict[str, Any]:
        error = error_of(panda.HOME.flange, cell.PATH_CENTRE)
        return {"joints": cell.PANDA_HOME, "target": cell.PATH_CENTRE, "error": error}

    def reward(self, rig: Arms, step: poise.Step) -> Any:
        active, limit = np.array(AXES[rig.axes]), rig.limits("displacement")[1]
        error, action = active * step.state.error, active * step.command["displacement"] / limit
        change = action - active * step.previous["displacement"] / limit
        if self.rewards == "smooth":
            return 1 - jnp.sum(jnp.sqrt(error**2 + 0.001**2)) / 0.03 - 0.1 * jnp.sum(change**2)
        slip = active * (step.state.flange_velocity - step.state.target_velocity)
        across, drift = (50, 0.5) if rig.axes == "yz" else (150, 1.0)
        cost = np.array([80, across, across]) @ error**2 + np.array([1, drift, drift]) @ slip**2
        distance = jnp.linalg.norm(error)
        effort = 0.05 * jnp.sum(action**2) + 0.2 * jnp.sum(change**2)
        return 1.0 * (distance < _NEAR) - 5.0 * (distance > _FAR) - cost - effort

    def succeeded(self, rig: Arms, trace: poise.Trace) -> Any:
        return jnp.all(
            np.array(AXES[rig.axes]) * jnp.abs(trace.steps.state.error).mean(axis=0) < _NEAR
        )

    def endings(self, rig: Arms, trace: poise.Trace) -> dict[str, Any]:
        return {"the mean error was over 2 cm": ~self.succeeded(rig, trace)}

    def metrics(self, rig: Arms, trace: poise.Trace) -> dict[str, poise.Metric]:
        found = {}
        for axis, error in zip("xyz", trace.steps.state.error.T, strict=True):
            found[f"mae_{axis}"] = poise.Metric(trace.mean(jnp.abs(error)), "m")
            found[f"rmse_{axis}"] = poise.Metric(jnp.sqrt(trace.mean(error**2)), "m")
        return found

    def demo_kicks(self, rig: Arms) -> dict[str, Any]:
        """The Panda is knocked about one of its first two joints."""
        waist, shoulder = 0.15 * np.eye(7)[:2]
        return {"waist": {"joints": waist}, "shoulder": {"joints": shoulder}}

    def hints(self, rig: Arms, state: Any) -> dict[str, Any]:
        return {
            "near": jnp.tanh(state.error / 0.01),
            "size": jnp.log1p(jnp.abs(state.error) / 0.002),
        }
