"""Two tanks joined by a pipe, with a pump each: two inputs and two outputs."""

import jax.numpy as jnp

import poise


class TwoTanks(poise.Rig):
    """Each tank drains through its own hole, and the higher one also into the lower."""

    area: float = poise.parameter(0.015, "m^2", vary=0.2)
    hole: float = poise.parameter(5e-5, "m^2", vary=0.2)
    pipe: float = poise.parameter(2e-5, "m^2", vary=0.2)
    pump_flow: float = poise.parameter(3.2e-4, "m^3/s", vary=0.2)
    gravity: float = poise.parameter(9.81, "m/s^2")

    period = 1.0
    left = poise.Sensor("m", noise=1e-3)
    right = poise.Sensor("m", noise=1e-3)
    left_pump = poise.Actuator("duty", low=0, high=1, lag=2.0)
    right_pump = poise.Actuator("duty", low=0, high=1, lag=2.0)

    class State(poise.State):
        left = poise.variable("m", low=0, high=0.6)
        right = poise.variable("m", low=0, high=0.6)

    def speed(self, head):
        """Torricelli's law, for water going either way."""
        return jnp.sign(head) * jnp.sqrt(2 * self.gravity * jnp.abs(head))

    def derivative(self, state, left_pump, right_pump):
        across = self.pipe * self.speed(state.left - state.right)
        into_left = self.pump_flow * left_pump - self.hole * self.speed(state.left) - across
        into_right = self.pump_flow * right_pump - self.hole * self.speed(state.right) + across
        return self.State(left=into_left / self.area, right=into_right / self.area)

    def scene(self, state):
        shapes = [poise.Rod((-0.15, 0.02), (0.15, 0.02), 0.01, "steelblue")]
        for x, level in ((-0.15, state.left), (0.15, state.right)):
            shapes.append(poise.Box((x, 0.3), (0.16, 0.6), colour="gainsboro"))
            shapes.append(poise.Box((x, level / 2), (0.14, level)))
        return shapes


class Levels(poise.Task):
    duration = 300
    left_target = poise.Goal("left", 0.35, within=0.005, between=(0.3, 0.4))
    right_target = poise.Goal("right", 0.25, within=0.005, between=(0.2, 0.3))
    starts = {"left": (0.1, 0.5), "right": (0.1, 0.5)}
