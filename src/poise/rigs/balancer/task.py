"""Catching the ball and holding it in the middle through kicks, as published."""

import math
from typing import Any

import jax.numpy as jnp

import poise
from poise.rigs.balancer.pd import pd
from poise.rigs.balancer.recipes import PHYSICS, RECIPES
from poise.rigs.balancer.rig import Balancer

_DROP = 0.001
"""The ball is released this far above the plate."""

# Each is wholly outside the ranges that training draws from.
_STRANGE: dict[str, Any] = {
    "yellow ball": {"vary.ball_hue": (48, 60)},
    "dim": {"vary.brightness": (0.3, 0.55)},
    "glare": {"vary.brightness": (1.25, 1.5), "vary.ambient": (0.2, 0.33)},
    "busy floor": {"vary.floor_contrast": (0.65, 0.9), "vary.floor_check": (0.012, 0.028)},
    "coloured plate": {"vary.plate_saturation": (0.22, 0.4)},
    "poor lens": {"vary.blur": (2.1, 3.0), "vary.image.noise": (0.035, 0.06)},
    "moved camera": {
        "vary.camera_distance": (0.40, 0.42),
        "vary.camera_tilt": (math.radians(30), math.radians(34)),
        "vary.camera_bearing": (math.radians(3.5), math.radians(6)),
    },
}


class Balance(poise.Task):
    """Keep the ball on the plate for 15 s, near its middle."""

    duration = 15.0
    start_spread: float = poise.parameter(0.05, "m")
    start_speed: float = poise.parameter(0.6, "m/s")
    kick_speed: float = poise.parameter(0.6, "m/s")
    roughness: float = poise.parameter(0.0, "1/rad^2", low=0)
    """A cost of moving the cranks, which the published reward lacks."""
    kick_spin: float = poise.parameter(10.0, "rad/s")
    shortest_calm: float = poise.option(2.0, "s", low=0.1)
    longest_calm: float = poise.parameter(8.0, "s")
    """The time from one kick to the next is uniform between these two."""

    baselines = {"pd": pd}
    recipes = RECIPES
    margins = ("delay",)
    suites = {
        "published": poise.Suite(),
        "looks": poise.Suite(
            {name: Balancer.parameters[name].default for name in PHYSICS} | {"ball.noise": 0.0},
            vary=True,
            cases=_STRANGE,
        ),
        "delay": poise.Suite(sweep={"delay": [0, 0.025, 0.05, 0.075, 0.1, 0.125, 0.15]}),
    }

    def start(self, rig: Any, random: poise.Random) -> dict[str, Any]:
        ball = random.uniform(-self.start_spread, self.start_spread, (2,))
        aim = jnp.arctan2(-ball[1], -ball[0]) + random.uniform(-math.pi / 6, math.pi / 6)
        velocity = random.uniform(0, self.start_speed) * jnp.array([jnp.cos(aim), jnp.sin(aim), 0])
        height = rig.surface_height + rig.ball_radius + _DROP
        return {"ball": ball, "height": height, "velocity": velocity}

    def disturb(self, rig: Any, state: Any, time: Any, random: poise.Random) -> Any:
        lasting = random.lasting()
        calms = lasting.uniform(
            self.shortest_calm, self.longest_calm, (int(self.duration / self.shortest_calm) + 1,)
        )
        due = jnp.round(jnp.cumsum(calms) / rig.period)
        now = jnp.any(due == jnp.round(time / rig.period))
        way = random.uniform(0, 2 * math.pi)
        push = random.uniform(0, self.kick_speed) * jnp.array([jnp.cos(way), jnp.sin(way), 0])
        twist = random.uniform(-self.kick_spin, self.kick_spin, (3,))
        return state.replace(velocity=state.velocity + now * push, spin=state.spin + now * twist)

    def demo_kicks(self, rig: Any) -> dict[str, Any]:
        return {"x": {"velocity": (0.3, 0, 0)}, "y": {"velocity": (0, 0.3, 0)}}

    def failed(self, rig: Any, state: Any) -> Any:
        return state.height < 0.52 * rig.surface_height

    def endings(self, rig: Any, trace: poise.Trace) -> dict[str, Any]:
        return {"the ball fell off": trace.failed}

    def reward(self, rig: Any, step: poise.Step) -> Any:
        distance, speed = (jnp.linalg.norm(x) for x in (step.state.ball, step.state.velocity[:2]))
        calm = (distance < 0.02) & (speed < 0.05)
        tilt = jnp.where(calm, 0.1, 0.02) * jnp.sum(step.state.cranks**2)
        tilt += self.roughness * jnp.sum(step.command["crank_angles"] ** 2)
        bonus = 0.5 * jnp.maximum(1 - distance / 0.01, 0.0)
        return jnp.where(step.failed, -20.0, 1 + bonus - 10 * distance**2 - speed**2 - tilt)

    def metrics(self, rig: Any, trace: poise.Trace) -> dict[str, poise.Metric]:
        distance = jnp.linalg.norm(trace.steps.state.ball, axis=1)
        return {"median_error": poise.Metric(jnp.median(distance), "m", "median")}
