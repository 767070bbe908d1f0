"""The levitator that people build: a coil on a PWM pin, one Hall sensor, and a magnet below."""

import poise


class HallMaglev(poise.Rig):
    """The sensor gives ADC counts that also see the coil. Nothing measures the current."""

    mass: float = poise.parameter(0.004, "kg", vary=0.2)
    pull: float = poise.parameter(1.25e-8, "N m^4/A", vary=0.2)
    resistance: float = poise.parameter(9.0, "ohm", vary=0.2)
    inductance: float = poise.parameter(0.03, "H", vary=0.2)
    supply: float = poise.parameter(12.0, "V")
    gravity: float = poise.parameter(9.81, "m/s^2")
    hall_zero: float = poise.parameter(512.0, "counts")
    hall_magnet: float = poise.parameter(1.8e-3, "counts m^3")
    hall_coil: float = poise.parameter(40.0, "counts/A")

    period = 0.001
    duty = poise.Actuator("duty", low=0, high=1, safe=0, resolution=1 / 255, delay=0.0005)

    # A way in while nothing holds it: see docs/experiments.md. Use spacers that are not steel.
    experiments = {
        "coil": poise.Experiment(
            "steps", size=1, dwell=0.02, held={"gap": 1.0, "speed": 0}, ask="Take the magnet away."
        ),
        "gaps": poise.Experiment(
            "steps",
            seconds=0.3,
            held={"gap": [0.017, 0.02, 0.024, 0.03], "speed": 0},
            ask="Clamp the magnet {gap} from the coil's centre.",
        ),
        "lift": poise.Experiment(
            "ramp",
            size=1,
            held={"gap": [0.019, 0.02, 0.021, 0.022], "speed": 0},
            leaves="below",
            watch="hall",
            jump=60,
            ask="Rest the magnet on a spacer, {gap} from the coil's centre.",
        ),
    }

    class State(poise.State):
        gap = poise.variable("m", low=0.012, high=0.035)  # from the coil's centre to the magnet's
        speed = poise.variable("m/s")
        current = poise.variable("A")

    @poise.Sensor("counts", noise=1.0, resolution=1, low=0, high=1023)
    def hall(self, state):
        return self.hall_zero + self.hall_magnet / state.gap**3 + self.hall_coil * state.current

    def derivative(self, state, duty):
        return self.State(
            gap=state.speed,
            speed=self.gravity - self.pull * state.current / (self.mass * state.gap**4),
            current=(self.supply * duty - self.resistance * state.current) / self.inductance,
        )

    def scene(self, state):
        coil = poise.Box((0, 0), (0.025, 0.018), colour="peru")
        return [coil, poise.Box((0, -state.gap), (0.01, 0.005), colour="slategray")]


class Float(poise.Task):
    duration = 2
    height = poise.Goal("gap", 0.02, within=0.0005)
    starts = {"gap": (0.019, 0.021)}
