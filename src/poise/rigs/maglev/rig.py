"""The levitator's physics."""

from typing import Any

import poise

_SENSOR_RANGE = 0.020


class Maglev(poise.Rig):
    """A steel ball hangs under an electromagnet."""

    mass: float = poise.parameter(0.02, "kg")
    gravity: float = poise.parameter(9.81, "m/s^2")
    magnet_constant: float = poise.parameter(3e-5, "N m^2/A^2", vary=0.35)
    resistance: float = poise.parameter(2.0, "ohm", vary=0.2)
    inductance: float = poise.parameter(0.05, "H", vary=0.2)
    delay: float = poise.parameter(0.0, "s", between=(0.0, 0.003), low=0.0)

    period = 0.001
    substeps = 4
    max_delay = 0.016

    gap = poise.Sensor("m", noise=50e-6, resolution=_SENSOR_RANGE / 1024, low=0, high=_SENSOR_RANGE)
    current = poise.Sensor("A", noise=5e-3)
    voltage = poise.Actuator("V", low=0, high=12, safe=0)

    experiments = {
        "coil": poise.Experiment(
            "steps", size=0.3, seconds=4, held={"gap": 1.0, "speed": 0}, ask="Take the ball away."
        ),
        "lift": poise.Experiment(
            "ramp",
            seconds=3,
            held={"gap": [0.009, 0.010, 0.011, 0.012], "speed": 0},
            leaves="below",
            watch="gap",
            jump=0.002,
            ask="Rest the ball on a spacer, {gap} below the magnet.",
        ),
    }

    class State(poise.State):
        gap = poise.variable("m", low=0.001, high=0.019)
        """From the magnet down to the ball."""
        speed = poise.variable("m/s")
        current = poise.variable("A", near=1.0)

    def derivative(self, state: State, voltage: Any) -> State:
        pull = self.magnet_constant * (state.current / state.gap) ** 2
        return self.State(
            gap=state.speed,
            speed=self.gravity - pull / self.mass,
            current=(voltage - self.resistance * state.current) / self.inductance,
        )

    def backdrop(self) -> list[poise.Shape]:
        return [
            poise.Box((0, 0.006, -0.038), (0.044, 0.048, 0.004), colour="tan"),
            poise.Box((0, 0.024, -0.006), (0.012, 0.004, 0.060), colour="lightslategray"),
            poise.Disc((0, 0, 0.004), 0.004, colour="silver", thickness=0.004),
            poise.Disc((0, 0, 0.0045), 0.014, colour="dimgray", thickness=0.0015),
            poise.Disc((0, 0, 0.0205), 0.0125, colour="chocolate", thickness=0.016),
            poise.Disc((0, 0, 0.022), 0.014, colour="dimgray", thickness=0.0015),
            poise.Box((0, 0.010, 0.024), (0.012, 0.032, 0.004), colour="lightslategray"),
        ]

    def scene(self, state: State) -> list[poise.Shape]:
        radius = 0.0085
        return [poise.Sphere((0, -state.gap - radius), radius, colour="steelblue")]
