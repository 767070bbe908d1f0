"""A pole on a cart: balance it while moving the cart, or swing it up first."""

import math

import jax.numpy as jnp

import poise


class CartPole(poise.Rig):
    """A force on a cart balances a pole. Encoders measure position and angle, but no speed."""

    cart_mass: float = poise.parameter(0.5, "kg", vary=0.2)
    pole_mass: float = poise.parameter(0.15, "kg", vary=0.2)
    length: float = poise.parameter(0.6, "m", vary=0.2)
    drag: float = poise.parameter(0.3, "N s/m", vary=0.2)
    gravity: float = poise.parameter(9.81, "m/s^2")

    period = 0.02
    position = poise.Sensor("m", resolution=1e-4)
    angle = poise.Sensor("rad", resolution=2 * math.pi / 4096)
    force = poise.Actuator("N", limit=10, delay=0.01)

    class State(poise.State):
        position = poise.variable("m", low=-1, high=1)
        speed = poise.variable("m/s")
        angle = poise.angle()  # from upright, towards positive positions
        spin = poise.variable("rad/s")

    def derivative(self, state, force):
        sin, cos = jnp.sin(state.angle), jnp.cos(state.angle)
        total, half = self.cart_mass + self.pole_mass, self.length / 2
        push = (
            force - self.drag * state.speed + self.pole_mass * half * state.spin**2 * sin
        ) / total
        turn = (self.gravity * sin - cos * push) / (
            half * (4 / 3 - self.pole_mass * cos**2 / total)
        )
        accelerate = push - self.pole_mass * half * turn * cos / total
        return self.State(position=state.speed, speed=accelerate, angle=state.spin, spin=turn)

    def scene(self, state):
        x, angle = state.position, state.angle
        tip = (x + self.length * math.sin(angle), self.length * math.cos(angle))
        rail, pole = poise.Rod((-1, 0), (1, 0), 0.005), poise.Rod((x, 0), tip, 0.015, "tomato")
        return [rail, poise.Box((x, 0), (0.2, 0.1)), pole]


class Balance(poise.Task):
    duration = 8
    target = poise.Goal("position", 0.0, within=0.02, between=(-0.3, 0.3))
    upright = poise.Goal("angle", 0.0, within=0.03)
    starts = {"position": (-0.3, 0.3), "angle": (-0.2, 0.2)}


class SwingUp(poise.Task):
    duration = 10
    centre = poise.Goal("position", 0.0, within=0.1)
    upright = poise.Goal("angle", 0.0, within=0.05)
    starts = {"position": (-0.2, 0.2), "angle": (math.pi - 0.3, math.pi + 0.3)}
