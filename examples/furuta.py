"""A Furuta pendulum: a motor turns a level arm, which carries a free pendulum."""

import math

import jax.numpy as jnp

import poise


class Furuta(poise.Rig):
    """A desktop rotary pendulum, driven by the motor's voltage."""

    arm_inertia: float = poise.parameter(2.5e-4, "kg m^2", vary=0.2)
    arm_length: float = poise.parameter(0.09, "m")
    mass: float = poise.parameter(0.025, "kg", vary=0.2)
    length: float = poise.parameter(0.14, "m", vary=0.2)
    motor_constant: float = poise.parameter(0.04, "N m/A", vary=0.2)
    resistance: float = poise.parameter(8.0, "ohm", vary=0.2)
    gravity: float = poise.parameter(9.81, "m/s^2")

    period = 0.005
    arm = poise.Sensor("rad", resolution=2 * math.pi / 2048)
    tilt = poise.Sensor("rad", resolution=2 * math.pi / 2048)
    voltage = poise.Actuator("V", limit=10, delay=0.002)

    class State(poise.State):
        arm = poise.variable("rad", low=-2.3, high=2.3)
        tilt = poise.angle()  # from upright, the way that the arm turns
        arm_rate = poise.variable("rad/s")
        tilt_rate = poise.variable("rad/s")

    def derivative(self, state, voltage):
        sin, cos = jnp.sin(state.tilt), jnp.cos(state.tilt)
        spin, swing = state.arm_rate, state.tilt_rate
        torque = self.motor_constant * (voltage - self.motor_constant * spin) / self.resistance
        own, link = self.mass * self.length**2 / 3, self.mass * self.arm_length * self.length / 2
        about = self.arm_inertia + self.mass * self.arm_length**2 + own * sin**2
        on_arm = torque - 2 * own * sin * cos * spin * swing + link * sin * swing**2
        on_tilt = own * sin * cos * spin**2 + self.mass * self.gravity * self.length / 2 * sin
        masses = about * own - (link * cos) ** 2  # the determinant of the mass matrix
        turn = (own * on_arm - link * cos * on_tilt) / masses
        fall = (about * on_tilt - link * cos * on_arm) / masses
        return self.State(arm=spin, tilt=swing, arm_rate=turn, tilt_rate=fall)

    def scene(self, state):
        x, y, lean = math.sin(state.arm), -math.cos(state.arm), self.length * math.sin(state.tilt)
        end = (self.arm_length * x, self.arm_length * y, 0)
        tip = (end[0] - lean * y, end[1] + lean * x, self.length * math.cos(state.tilt))
        base = poise.Box((0, 0, -0.04), (0.06, 0.06, 0.07))
        return [base, poise.Rod((0, 0, 0), end, 0.003), poise.Rod(end, tip, 0.004, "tomato")]


class Balance(poise.Task):
    duration = 4
    target = poise.Goal("arm", 0.0, within=0.05, between=(-0.5, 0.5))
    upright = poise.Goal("tilt", 0.0, within=0.03)
    starts = {"arm": (-0.3, 0.3), "tilt": (-0.15, 0.15)}
