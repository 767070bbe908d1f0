"""A pump fills one tank, which drains and overflows into another. See docs/fitting.md."""

import jax
import jax.numpy as jnp

import poise


def spill(above):
    """The flow over a brim: none below it, and rising steeply above it."""
    return 0.1 * jax.nn.softplus(above / 0.1)


class CascadedTanks(poise.Rig):
    """Heights are in the sensor's volts. The values are rough guesses, for `poise fit`."""

    pump_gain: float = poise.parameter(0.05, "1/s", vary=0.2)
    upper_hole: float = poise.parameter(0.05, "V^0.5/s", vary=0.2)
    lower_hole: float = poise.parameter(0.05, "V^0.5/s", vary=0.2)
    area_ratio: float = poise.parameter(1.0, vary=0.2)
    spill_caught: float = poise.parameter(0.5, vary=0.2)
    brim: float = poise.parameter(10.0, "V", vary=0.05)
    outlet: float = poise.parameter(0.0, "V", between=(-1, 1))  # below the lower tank's zero
    bend: float = poise.parameter(0.0, "1/V", between=(-0.03, 0.03))
    twist: float = poise.parameter(0.0, "1/V^2", between=(-0.005, 0.005))

    period = 4.0
    substeps = 2
    pump = poise.Actuator("V", low=0, high=10)

    class State(poise.State):
        upper = poise.variable("V", low=0.01, high=12, clamp=True)
        lower = poise.variable("V", low=0.01, high=14, clamp=True)

    @poise.Sensor("V", noise=0.02, low=0, high=10)
    def level(self, state):
        """A capacitive sensor, which is not linear: a cubic that is true at 3 V and at 10 V."""
        height = state.lower
        return height + (height - 3) * (height - 10) * (self.bend + self.twist * (height - 6.5))

    def derivative(self, state, pump):
        drain, over = self.upper_hole * jnp.sqrt(state.upper), spill(state.upper - 10)
        inflow = self.area_ratio * (drain + self.spill_caught * over)
        outflow = self.lower_hole * jnp.sqrt(jnp.maximum(state.lower + self.outlet, 0.01))
        return self.State(
            upper=self.pump_gain * pump - drain - over,
            lower=inflow - outflow - spill(state.lower - self.brim),
        )


class Fill(poise.Task):
    duration = 1200
    target = poise.Goal("level", 5.0, within=0.1, between=(4, 7))
    starts = {"upper": (3, 7), "lower": (4, 7)}
