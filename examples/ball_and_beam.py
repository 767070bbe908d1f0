"""A ball on a beam that a hobby servo tilts, watched by a slow distance sensor."""

import math

import jax.numpy as jnp

import poise


class BallAndBeam(poise.Rig):
    """The beam's angle is known only from the commands."""

    rolling: float = poise.parameter(5 / 7, vary=0.2)  # the share of gravity that moves the ball
    drag: float = poise.parameter(0.1, "1/s", vary=0.2)
    servo_lag: float = poise.parameter(0.06, "s", vary=0.2)
    unevenness: float = poise.parameter(0.0, "rad", between=(-0.02, 0.02))
    gravity: float = poise.parameter(9.81, "m/s^2")

    period = 0.02
    position = poise.Sensor("m", noise=1e-3, resolution=1e-3, period=0.04, delay=0.03, dropout=0.05)
    servo = poise.Actuator("rad", limit=0.2, rate_limit=1.5, resolution=1e-3)

    class State(poise.State):
        position = poise.variable("m", low=-0.3, high=0.3)
        speed = poise.variable("m/s")
        tilt = poise.variable("rad")  # anticlockwise, so the ball rolls to the left

    def derivative(self, state, servo):
        turn = (servo - state.tilt) / self.servo_lag
        pull = state.position * turn**2 - self.gravity * jnp.sin(state.tilt + self.unevenness)
        accelerate = self.rolling * pull - self.drag * state.speed
        return self.State(position=state.speed, speed=accelerate, tilt=turn)

    def scene(self, state):
        cos, sin = math.cos(state.tilt), math.sin(state.tilt)
        ball = (state.position * cos - 0.025 * sin, state.position * sin + 0.025 * cos)
        post, beam = (
            poise.Rod((0, -0.12), (0, 0), 0.006),
            poise.Box((0, 0), (0.62, 0.01), state.tilt),
        )
        return [post, beam, poise.Sphere(ball, 0.02)]


class Place(poise.Task):
    duration = 8
    target = poise.Goal("position", 0.0, within=0.01, between=(-0.15, 0.15))
    starts = {"position": (-0.2, 0.2), "speed": (-0.1, 0.1)}
