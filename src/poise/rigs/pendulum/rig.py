"""The pendulum's physics."""

import math
from typing import Any

import jax.numpy as jnp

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

    def scene(self, state: State) -> list[poise.Shape]:
        tip = (-self.length * math.sin(state.angle), self.length * math.cos(state.angle))
        return [
            poise.Rod((0, 0), tip, 0.06 * self.length, colour="tomato"),
            poise.Sphere((0, 0), 0.03 * self.length, colour="black"),
        ]
