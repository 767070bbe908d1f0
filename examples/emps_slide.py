"""A motor-driven slide with dry friction: the rig of the EMPS benchmark. See docs/fitting.md."""

import poise


class Slide(poise.Rig):
    """The values are rough guesses, for `poise fit` to improve."""

    mass: float = poise.parameter(50.0, "kg", vary=0.2)
    viscous: float = poise.parameter(100.0, "N s/m", vary=0.2)
    coulomb: float = poise.parameter(10.0, "N", vary=0.2)
    offset: float = poise.parameter(0.0, "N", between=(-5, 5))
    creep: float = poise.parameter(0.003, "m/s")

    period = 0.001
    position = poise.Sensor("m", resolution=5e-8)
    force = poise.Actuator("N", limit=350)

    class State(poise.State):
        position = poise.variable("m", low=-0.05, high=0.3)
        speed = poise.variable("m/s")

    def derivative(self, state, force):
        dry = poise.friction(state.speed, self.coulomb, creep=self.creep)
        drag = self.viscous * state.speed + dry + self.offset
        return self.State(position=state.speed, speed=(force - drag) / self.mass)


class Move(poise.Task):
    duration = 2
    target = poise.Goal("position", 0.12, within=0.001, between=(0.1, 0.15))
    starts = {"position": (0.1, 0.15)}
