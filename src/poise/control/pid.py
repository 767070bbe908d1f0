"""A PID controller for one sensor and one actuator."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from poise.control.curves import InverseCurve, inverse_curve
from poise.control.problem import Problem
from poise.core.controller import Controller, Signals, static
from poise.core.errors import InputError, unknown
from poise.core.state import wrap


class Pid(Controller):
    """command = bias + kp e + ki (integral of e) - kd (rate of the reading), e = target - reading.

    The rate is filtered. The integral stops while the command is cut short in its direction.
    """

    sensor: str = static()
    actuator: str = static()
    reference: str | None = static()
    wraps: bool = static()
    interval: float = static()
    target: Any
    """Used where there is no reference signal."""
    kp: Any
    ki: Any
    kd: Any
    filter: Any
    """The time constant of the filter on the rate, in seconds."""
    bias: Any
    """The resting command of every actuator; those not controlled keep theirs."""
    low: Any
    high: Any
    curve: InverseCurve | None = None
    """If the sensor `measures` a variable, the error is in that."""

    def reset(self) -> Any:
        memory = dict.fromkeys(("integral", "rate", "reading", "wanted"), jnp.zeros(()))
        return memory | {"started": jnp.zeros((), bool)}

    def step(self, memory: Any, signals: Signals, applied: Signals) -> tuple[Any, Signals]:
        reading, started = signals[self.sensor], memory["started"]
        reading = reading if self.curve is None else self.curve(reading)
        error = (self.target if self.reference is None else signals[self.reference]) - reading
        change = jnp.where(started, reading - memory["reading"], 0.0)
        if self.wraps:
            error, change = wrap(error), wrap(change)
        weight = self.interval / (self.interval + self.filter)
        rate = memory["rate"] + weight * (change / self.interval - memory["rate"])
        growth = self.ki * error * self.interval
        cut = jnp.where(started, memory["wanted"] - applied[self.actuator], 0.0)
        stuck = jnp.sign(growth) * cut > 1e-4 * (self.high - self.low)
        integral = memory["integral"] + jnp.where(stuck, 0.0, growth)
        wanted = self.bias[self.actuator] + self.kp * error + integral - self.kd * rate
        memory = {"integral": integral, "rate": rate, "reading": reading, "wanted": wanted}
        command = self.bias | {self.actuator: jnp.clip(wanted, self.low, self.high)}
        return memory | {"started": jnp.ones((), bool)}, command


def pid(
    problem: Problem,
    kp: float = 0.0,
    ki: float = 0.0,
    kd: float = 0.0,
    *,
    filter: float | None = None,
    bias: float | None = None,
    sensor: str | None = None,
    target: float | None = None,
    actuator: str | None = None,
) -> Pid:
    """A PID about the resting command, by default from the first measured goal to the one actuator.

    The rate's `filter` is three decisions long by default.
    """
    rig, task = problem.rig, problem.task
    measured = {
        name: key
        for key, goal in task.goals.items()
        for name, one in rig.sensors.items()
        if goal.quantity in (name, one.measures)
    }
    sensor = sensor or next(iter(measured), None)
    if sensor is not None and sensor not in rig.sensors:
        raise InputError(unknown("The rig", "sensor", sensor, rig.sensors))
    if sensor is None or (target is None and sensor not in measured):
        raise InputError("No goal is on that sensor, so give the PID a sensor= and its target=.")
    if actuator is None and len(rig.actuators) > 1:
        raise InputError(f"Give the PID an actuator=, one of: {', '.join(rig.actuators)}.")
    actuator = actuator or next(iter(rig.actuators))
    if actuator not in rig.actuators:
        raise InputError(unknown("The rig", "actuator", actuator, rig.actuators))
    if problem.signals[sensor] or rig.actuators[actuator].shape:
        raise InputError("A PID takes one number to one number, not arrays.")
    if filter is not None and filter < 0:
        raise InputError(f"The PID's filter must be at least 0 s, not {filter:g}.")
    goal, interval = measured.get(sensor), rig.decision_period
    straight = goal is not None and task.goals[goal].quantity != sensor
    resting = dict(problem.simulator.rest.command)
    resting[actuator] = resting[actuator] if bias is None else np.asarray(bias, np.float32)
    return Pid(
        sensor,
        actuator,
        goal if target is None and goal in problem.signals else None,
        rig.wraps(sensor),
        interval,
        float(task.values[goal] if target is None and goal else target or 0.0),
        float(kp),
        float(ki),
        float(kd),
        float(3 * interval if filter is None else filter),
        resting,
        *rig.limits(actuator),
        inverse_curve(problem, sensor) if straight else None,
    )
