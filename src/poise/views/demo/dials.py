"""What can be changed while a rig runs, and how far, from its description alone."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from poise.control.problem import Problem
from poise.core.errors import InputError, place_of, unknown, users_code
from poise.core.parameters import Parameter, Range
from poise.core.rig import Rig
from poise.core.task import Task

FAULTS = "Delay and noise"
"""The group of dials for these effects."""
_EFFECTS = {"noise", "resolution", "delay", "jitter", "dropout"}
_EFFECTS |= {"dead_band", "stiction", "backlash", "lag"}
_UNKNOWN_SIZE = 0.1
"""In SI units, where the description gives nothing to go by."""


class Dial(NamedTuple):
    name: str
    unit: str
    low: float
    high: float
    group: str = ""


class Setpoint(NamedTuple):
    quantity: str
    low: float
    high: float


def with_noise(rig: Rig) -> Rig:
    """The rig with a noise of 0 where it declares none, so that there is a number to turn up."""
    return rig.replace({f"{n}.noise": 0.0 for n in rig.sensors if rig.effects(n).noise is None})


def _span(problem: Problem, declared: Parameter, value: float, is_fault: bool) -> Range:
    task, (signal, _, effect) = problem.task, declared.name.partition(".")
    low, high = problem.ranges.get(declared.name, (value, value))
    if declared.name == "delay":
        return 0.0, max(problem.rig.longest_delay, high, value)
    if is_fault and max(value, high) > 0:
        return 0.0, 5 * max(value, high)
    if low < high:
        low, high, extra = min(low, value), max(high, value), (high - low) / 2
        return max(low - extra, low / 2) if low >= 0 else low - extra, high + extra
    if value:
        return min(value / 2, 2 * value), max(value / 2, 2 * value)
    judged = [task.tolerance(name) for name, goal in task.goals.items() if goal.quantity == signal]
    size = 2 * judged[0] if effect and judged else _UNKNOWN_SIZE
    size = 10 * problem.rig.decision_period if declared.unit == "s" else size
    return -size, size


def dials(problem: Problem) -> list[Dial]:
    """One for each number of the rig and the task, but for structure, goals and sensors' ranges."""
    found, rig = [], with_noise(problem.rig)
    for holder, group in ((rig, "Rig"), (problem.task, "Task")):
        for name, declared in holder.parameters.items():
            value, (owner, _, effect) = holder.values[name], name.partition(".")
            judges = name == "settle_by" or owner in problem.task.goals
            fixed = effect in ("low", "high", "period") and (owner in rig.sensors or not value)
            if declared.static or value is None or judges or fixed:
                continue
            is_fault = name == "delay" or effect in _EFFECTS
            low, high = _span(problem, declared, value, is_fault)
            low, high = max(low, declared.low), min(high, declared.high)
            if low < high:
                found.append(Dial(name, declared.unit, low, high, FAULTS if is_fault else group))
    return found


def setpoints(problem: Problem) -> dict[str, Setpoint]:
    """A goal's range is doubled, but kept clear of its quantity's limits."""
    rig, task, found = problem.rig, problem.task, {}
    references = [name for name in problem.signals if name not in rig.sensors]
    for name, goal in task.goals.items():
        if goal.between and name in references:
            (low, high), variable = goal.between, rig.State.variables.get(goal.quantity)
            extra = max((high - low) / 2, task.tolerance(name))
            least, most = (variable.low, variable.high) if variable else (-math.inf, math.inf)
            found[name] = Setpoint(
                goal.quantity,
                max(min(low - extra, task.values[name]), (low + 3 * least) / 4),
                min(max(high + extra, task.values[name]), (high + 3 * most) / 4),
            )
    quantities = rig.State.variables | rig.sensors
    with users_code(place_of(type(task).demo_setpoints)):
        for name, (quantity, low, high) in task.demo_setpoints(problem.example).items():
            if name not in references:
                raise InputError(unknown("The task", "reference", name, references))
            if quantity not in quantities:
                raise InputError(unknown("The rig", "variable", quantity, quantities))
            if not -math.inf < low < high < math.inf:
                raise InputError(f"the range of {name} must run from a low number to a high one.")
            found[name] = Setpoint(quantity, float(low), float(high))
    return found


def _derived_kicks(rig: Rig, task: Task) -> dict[str, dict[str, Any]]:
    """A speed that covers a goal's tolerance in a hundredth of an episode; for a goal without
    one, a jump of five tolerances; and without goals, a nudge to each variable."""
    variables, sizes = rig.State.variables, dict[str, float]()
    for name, goal in task.goals.items():
        speeds = [n for n, one in variables.items() if one.unit == f"{rig.unit(goal.quantity)}/s"]
        sizes |= dict.fromkeys(speeds, 100 * task.tolerance(name) / task.duration)
        if not speeds and goal.quantity in variables:
            sizes[goal.quantity] = 5 * task.tolerance(name)
    sizes = sizes or {n: min((x.high - x.low) / 10, _UNKNOWN_SIZE) for n, x in variables.items()}
    found = {}
    for name, size in sizes.items():
        shape = variables[name].shape
        for index, step in enumerate(np.eye(min(math.prod(shape), 3), math.prod(shape))):
            found[f"{name} {index + 1}" if shape else name] = {name: size * step.reshape(shape)}
    return found


def kicks(rig: Rig, task: Task) -> Mapping[str, Mapping[str, np.ndarray]]:
    """By name, what each adds to state variables. The rig needs its tables."""
    variables = rig.State.variables

    def added(name: str, size: Any) -> np.ndarray:
        if name not in variables:
            raise InputError(unknown("The state", "variable", name, variables))
        return np.broadcast_to(np.float32(size), variables[name].shape)

    with users_code(place_of(type(task).demo_kicks)):
        given = task.demo_kicks(rig) or _derived_kicks(rig, task)
        return {
            str(label): {n: added(n, x) for n, x in one.items()} for label, one in given.items()
        }
