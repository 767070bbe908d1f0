"""Holding the ball through drift, taps and changes of setpoint."""

from typing import Any

import jax.numpy as jnp

import poise
from poise.rigs.maglev.published import lqr
from poise.rigs.maglev.recipes import RECIPES, lqg
from poise.rigs.maglev.rig import Maglev


class Hold(poise.Task):
    """Catch the ball near the setpoint, and hold it there."""

    duration = 4.0
    settle_by = 0.5
    setpoint = poise.Goal("gap", 0.010, within=0.0002, between=(0.009, 0.011))
    start_spread: float = poise.parameter(0.002, "m")
    """The ball starts at rest within this of the setpoint, with the nominal holding current."""
    event_time: float = poise.parameter(2.0, "s")
    tap: float = poise.parameter(0.0, "m/s", between=(-0.07, 0.07))
    """The speed added at `event_time`, downwards."""
    setpoint_step: float = poise.parameter(0.0, "m", between=(-0.002, 0.002))
    """The change of setpoint at `event_time`."""

    baselines = {"lqr": lqr, "lqg": lqg}
    recipes = RECIPES
    margins = ("delay", "magnet_constant")
    suites = {
        "drift": poise.Suite(sweep={"magnet_constant": ["0.7x", "0.85x", "1x", "1.15x", "1.3x"]}),
        "tap": poise.Suite({"tap": 0.05}),
        "setpoint": poise.Suite({"setpoint_step": -0.002}),
        "capture": poise.Suite(
            {"start_spread": 0.004}, sweep={"magnet_constant": ["1x", "1.15x", "1.3x"]}
        ),
        "delay": poise.Suite(sweep={"delay": [0, 0.002, 0.004, 0.006, 0.008]}),
    }

    def start(self, rig: Maglev, random: poise.Random) -> dict[str, Any]:
        return {"gap": self.setpoint + random.uniform(-self.start_spread, self.start_spread)}

    def reference(self, rig: Any, state: Any, time: Any, random: poise.Random) -> dict[str, Any]:
        stepped = time > self.event_time - rig.period / 2
        return {"setpoint": self.setpoint + jnp.where(stepped, self.setpoint_step, 0.0)}

    def disturb(self, rig: Any, state: Any, time: Any, random: poise.Random) -> Any:
        now = jnp.round(time / rig.period) == jnp.round(self.event_time / rig.period)
        return state.replace(speed=state.speed + jnp.where(now, self.tap, 0.0))

    def demo_kicks(self, rig: Any) -> dict[str, Any]:
        return {"downwards": {"speed": 0.05}}

    def succeeded(self, rig: Any, trace: poise.Trace) -> Any:
        """As published, holding the ball at all is a success; `rms_error` says how well."""
        return ~trace.failed

    def last_event(self, rig: Any) -> Any:
        return jnp.where((self.tap != 0) | (self.setpoint_step != 0), self.event_time, 0.0)
