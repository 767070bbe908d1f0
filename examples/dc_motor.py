"""A geared DC motor that positions a load through a gear with free play."""

import math

import poise


class GearedMotor(poise.Rig):
    """All values are as seen at the output shaft. Only the load's angle is measured."""

    motor_constant: float = poise.parameter(0.3, "N m/A", vary=0.2)
    resistance: float = poise.parameter(4.0, "ohm", vary=0.2)
    motor_inertia: float = poise.parameter(2e-3, "kg m^2", vary=0.2)
    load_inertia: float = poise.parameter(3e-3, "kg m^2", vary=0.2)
    load_drag: float = poise.parameter(0.02, "N m s", vary=0.2)
    stiffness: float = poise.parameter(10.0, "N m/rad", vary=0.2)
    gear_loss: float = poise.parameter(0.2, "s/rad")  # damping, in proportion to the grip
    play: float = poise.parameter(0.04, "rad", vary=0.2)

    period = 0.01
    angle = poise.Sensor("rad", resolution=2 * math.pi / 4096)
    voltage = poise.Actuator("V", limit=12, dead_band=0.2)

    class State(poise.State):
        motor = poise.variable("rad")
        motor_speed = poise.variable("rad/s")
        angle = poise.variable("rad", low=-3, high=3)
        speed = poise.variable("rad/s")

    def derivative(self, state, voltage):
        current = (voltage - self.motor_constant * state.motor_speed) / self.resistance
        twist = poise.dead_band(state.motor - state.angle, self.play / 2)
        grip = self.stiffness * twist
        gear = grip + abs(grip) * self.gear_loss * (state.motor_speed - state.speed)
        return self.State(
            motor=state.motor_speed,
            motor_speed=(self.motor_constant * current - gear) / self.motor_inertia,
            angle=state.speed,
            speed=(gear - self.load_drag * state.speed) / self.load_inertia,
        )

    def scene(self, state):
        tip = (0.1 * math.sin(state.angle), 0.1 * math.cos(state.angle))
        return [poise.Sphere((0, 0), 0.04, "steelblue"), poise.Rod((0, 0), tip, 0.004, "tomato")]


class Position(poise.Task):
    """The tolerance is half the free play."""

    duration = 3
    target = poise.Goal("angle", 0.0, within=0.02, between=(-1.5, 1.5))
