"""The pendulum's physics."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np

import poise


class Pendulum(poise.Rig):
    """A rod on a motor too weak to lift it straight up."""

    mass: float = poise.parameter(1.0, "kg")
    length: float = poise.parameter(1.0, "m", low=1e-3)
    gravity: float = poise.parameter(10.0, "m/s^2")
    damping: float = poise.parameter(0.0, "N m s", low=0.0)
    max_torque: float = poise.parameter(2.0, "N m")
    max_speed: float = poise.parameter(8.0, "rad/s")

    period = 0.05

    angle = poise.Sensor("rad")
    velocity = poise.Sensor("rad/s")
    torque = poise.Actuator("N m", limit=max_torque)

    class State(poise.State):
        angle = poise.angle()
        """From upright, anticlockwise."""
        velocity = poise.variable("rad/s")

    @property
    def inertia(self) -> float:
        return self.mass * self.length**2 / 3

    @property
    def weight_torque(self) -> float:
        """What gravity exerts on the rod when it is level."""
        return self.mass * self.gravity * self.length / 2

    def step(self, state: State, torque: Any) -> State:  # type: ignore[override]
        """One semi-implicit Euler step, as Gymnasium takes it."""
        total = torque + self.weight_torque * jnp.sin(state.angle) - self.damping * state.velocity
        velocity = state.velocity + total / self.inertia * self.period
        velocity = jnp.clip(velocity, -self.max_speed, self.max_speed)
        return self.State(angle=state.angle + velocity * self.period, velocity=velocity)

    def backdrop(self) -> list[poise.Shape]:
        size = self.length
        foot, top = size * np.array([[0, 0.26, -1.17], [0, 0.26, 0]])
        return [
            poise.Box(size * np.array([0, 0.2, -1.2]), size * np.array([0.8, 0.6, 0.06]), 0, "tan"),
            poise.Rod(foot, top, 0.04 * size, "lightslategray"),
            poise.Disc((0, 0.1 * size, 0), 0.13 * size, (0, -1, 0), "steelblue", 0.3 * size),
        ]

    def scene(self, state: State) -> list[poise.Shape]:
        size = self.length
        tip = (-size * math.sin(state.angle), size * math.cos(state.angle))
        return [
            poise.Rod((0, 0), tip, 0.06 * size, colour="tomato"),
            poise.Rod((0, -0.04 * size, 0), (0, 0.1 * size, 0), 0.035 * size, "dimgray"),
        ]
