"""Checks of a rig and a task that need no compiling, with messages at the author's line."""

import difflib
import inspect
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from poise.core.controller import BRIEFING, TRUTH
from poise.core.errors import InputError, Problems, place_of, unknown, users_code
from poise.core.parameters import Parameter
from poise.core.random import episode_seeds
from poise.core.rig import Rig
from poise.core.rollout import open_slot, rollout
from poise.core.scoring import score
from poise.core.signals import Signal
from poise.core.simulator import Rest, Simulator, ticks_in
from poise.core.state import State, Variable
from poise.core.task import Task
from poise.runtime.experiments import Experiment

MAX_EPISODE_DECISIONS, MAX_EPISODE_TICKS = 1_000_000, 10_000_000


def verify_declarations(rig: Rig, task: Task, problems: Problems) -> None:
    """Note whatever is missing, misspelt or at odds with something else."""
    state = getattr(type(rig), "State", None)
    if not (isinstance(state, type) and issubclass(state, State) and state.variables):
        raise InputError(
            rig.place.says(
                "the rig needs a `class State(poise.State)` inside it, with a line such as "
                '`height = poise.variable("m")` for each state variable.'
            )
        )
    missing = {
        "a `period`, the seconds between ticks": rig.period is None,
        "a poise.Sensor": not rig.sensors,
        "a poise.Actuator": not rig.actuators,
        "its equations, as `def derivative(self, state, ...)`": rig.continuous
        and not hasattr(type(rig), "derivative"),
    }
    for what in (what for what, absent in missing.items() if absent):
        problems.add(rig.place.says(f"the rig needs {what}."))
    if task.values.get("duration", True) is None:
        problems.add(task.place.says("the task needs a `duration`, the seconds an episode lasts."))
    if not task.goals and type(task).reward is Task.reward:
        problems.add(task.place.says("the task needs a poise.Goal, or its own `reward`."))
    for holder in (rig, task):
        for name, value in vars(type(holder)).items():
            if stray := _stray(holder, name, value):
                problems.add(
                    holder.place.line_with(f" {name}{'(' if callable(value) else ' ='}").says(stray)
                )
            elif isinstance(value, Variable):
                problems.add(value.place.says(f"'{name}' belongs inside the rig's class State."))
            if isinstance(value, Signal) and holder is task:
                problems.add(value.place.says(f"'{name}' belongs to the rig, not to the task."))
    for name in task.parameters.keys() & (rig.parameters | rig.sensors | rig.actuators).keys():
        problems.add(task.parameters[name].place.says(f"the rig already has a '{name}'."))
    for name, sensor in rig.sensors.items():
        if name in (TRUTH, BRIEFING):
            problems.add(sensor.place.says(f"the name '{name}' is taken; choose another."))
        elif sensor.reads is None and name not in state.variables:
            advice = "A sensor reads the variable of its name, unless it decorates a method."
            message = unknown("The state", "variable", name, state.variables)
            problems.add(sensor.place.says(f"{message} {advice}"))
        if sensor.measures is not None:
            bounded = [
                n for n, x in state.variables.items() if x.high - x.low < math.inf and not x.shape
            ]
            if sensor.measures not in bounded:
                kind = "variable of one number, with both limits, called"
                problems.add(
                    sensor.place.says(unknown("The state", kind, sensor.measures, bounded))
                )
    variables = {name: one.unit for name, one in state.variables.items() if not one.shape}
    for name, one in rig.experiments.items():
        faults = (
            one.problems(variables, list(rig.sensors))
            if isinstance(one, Experiment)
            else ["it must be a poise.Experiment."]
        )
        for fault in faults:
            problems.add(rig.place.line_with(f'"{name}"').says(f"the experiment {name}: {fault}"))
    for goal in task.goals.values():
        if goal.quantity not in (known := state.variables | rig.sensors):
            problems.add(goal.place.says(unknown("The rig", "variable", goal.quantity, known)))
    for name, span in task.starts.items():
        with problems.noted():
            _verify_start(task, name, span, state.variables)


def _stray(holder: Rig | Task, name: str, value: Any) -> str | None:
    """What is wrong with a member that nothing uses, and that was likely meant to be another."""
    base = Rig if isinstance(holder, Rig) else Task
    if name.startswith("_") or isinstance(value, Parameter | Signal | Variable | property | type):
        return None
    known = [member for member in dir(base) if not member.startswith("_")]
    internal = ("goals", "place", "parameters", "sensors", "actuators")
    alike = [
        member
        for member in known
        if callable(getattr(base, member)) == callable(value)
        and not isinstance(getattr(base, member), property)
        and member not in internal
    ]
    if name in (*alike, *internal):
        return None
    message = unknown(
        f"A {base.__name__.lower()}", "method" if callable(value) else "setting", name, alike
    )
    if name in known:
        return message
    near = difflib.get_close_matches(name, alike, cutoff=0.8 if callable(value) else 0.7)
    suspect = near or (base is Task and not callable(value))
    return message if suspect and holder.place.mentions(name) == 1 else None


def _verify_start(task: Task, name: str, span: Any, variables: dict[str, Variable]) -> None:
    place = task.place.line_with("starts")
    if name not in variables:
        raise InputError(place.says(unknown("The state", "variable", name, variables)))
    ends = list(span) if isinstance(span, tuple | list) else [span, span]
    if len(ends) != 2 or not all(isinstance(end, int | float) for end in ends) or ends[0] > ends[1]:
        raise InputError(place.says(f"'{name}' must start at a number, or in (low, high)."))
    if ends[0] < variables[name].low or ends[1] > variables[name].high:
        raise InputError(place.says(f"'{name}' would start outside its limits, and fail at once."))


def verify_values(rig: Rig, task: Task, problems: Problems) -> None:
    """Note values that are each possible, but not together."""
    with problems.noted():
        ticks_in(rig.decision_period, rig.period, "control_period")
    for name, sensor in rig.sensors.items():
        given = rig.effects(name)
        if given.period is not None:
            with problems.noted(sensor.place.prefix):
                ticks_in(given.period, rig.period, f"{name}.period")
        if given.low is not None and given.high is not None and given.low >= given.high:
            problems.add(sensor.place.says(f"{name}.low must be below {name}.high."))
    for name, actuator in rig.actuators.items():
        low, high = rig.limits(name)
        if low >= high:
            message = f"the limits of {name} are reversed: {low:g} is not below {high:g}."
            problems.add(actuator.place.says(message))
        elif not isinstance(actuator.safe, str) and not low <= actuator.safe <= high:
            message = (
                f"{name} runs from {low:g} to {high:g}, so it needs a safe= in that range: the "
                "command to give after a fault."
            )
            problems.add(actuator.place.says(message))
    for name, goal in task.goals.items():
        variable = rig.State.variables.get(goal.quantity)
        for target in (task.values[name], *(goal.between or ())):
            if variable and not variable.low <= target <= variable.high:
                limits = f"{variable.low:g} to {variable.high:g} {variable.unit}"
                message = f"{name} = {target:g} is outside the limits of {goal.quantity}, {limits}."
                problems.add(goal.place.says(message))
    task.verify(rig)
    ticks, decisions = (round(task.duration / x) for x in (rig.period, rig.decision_period))
    if ticks > MAX_EPISODE_TICKS or decisions > MAX_EPISODE_DECISIONS:
        problems.add(
            f"An episode of {task.duration:g} s is {ticks:,} ticks and {decisions:,} decisions; "
            f"the limits are {MAX_EPISODE_TICKS:,} and {MAX_EPISODE_DECISIONS:,}. Shorten the "
            "duration or lengthen the period."
        )
    elif task.duration < rig.decision_period:
        problems.add(f"duration ({task.duration:g} s) is shorter than one decision.")
    elif task.judged_from >= task.duration:
        problems.add(
            f"settle_by ({task.judged_from:g} s) must come before the end ({task.duration:g} s)."
        )


def _verify_equations(rig: Rig, rest: Rest) -> None:
    function: Callable[..., Any] = type(rig).derivative if rig.continuous else type(rig).step
    place = place_of(function)
    try:
        inspect.signature(function).bind(rig, rest.state, **rest.inputs)
    except TypeError:
        wanted = f"def {function.__name__}(self, state, {', '.join(rig.actuators)})"
        raise InputError(place.says(f"it takes each actuator by name: `{wanted}`.")) from None
    with users_code(place):
        result = function(rig, rest.state, **rest.inputs)
    if not isinstance(result, rig.State):
        example = ", ".join(f"{name}=..." for name in rig.State.variables)
        kind = "nothing" if result is None else f"a {type(result).__name__}"
        message = f"it returns {kind}, and must return self.State({example})."
        raise InputError(place.says(message))
    for name, variable in rig.State.variables.items():
        value = result[name]
        shape = np.shape(value) if isinstance(value, jax.Array | np.ndarray | float | int) else None
        if shape not in (variable.shape, ()):
            found = f"is a {type(value).__name__}" if shape is None else f"has shape {shape}"
            wanted = f"have shape {variable.shape}" if variable.shape else "be one number"
            raise InputError(
                place.line_with(f"{name}=").says(f"'{name}' {found}; it must {wanted}.")
            )


def _verify_detectors(rig: Rig, rest: Rest) -> None:
    for name, sensor in rig.sensors.items():
        if sensor.detector is not None:
            with users_code(sensor.place):
                detector, shape = sensor.detector(rig), np.shape(rig.read(name, rest.state))
            if shape != detector.shape:
                message = f"{type(detector).__name__} gives shape {detector.shape}, and its "
                raise InputError(sensor.place.says(f"{message}stand-in '{name}' gives {shape}."))


def guessed_rest(rig: Rig) -> Rest:
    """The declared `near` values, and each actuator at zero or else in the middle of its range."""
    inputs, command = {}, {}
    for name, actuator in rig.actuators.items():
        absolute = actuator.mode == "absolute"
        low, high = rig.limits(name) if absolute else actuator.travel
        value = 0.0 if low < 0 < high or not math.isfinite(high - low) else (low + high) / 2
        inputs[name] = np.full(actuator.shape, value, np.float32)
        command[name] = inputs[name] if absolute else np.zeros_like(inputs[name])
    variables = rig.State.variables.items()
    state = rig.State(**{name: np.full(one.shape, one.near, np.float32) for name, one in variables})
    return Rest(state, inputs, command)


def verify_functions(rig: Rig, task: Task) -> None:
    """Trace every function of the rig and the task once, as the simulator will call it."""
    seeds = episode_seeds(0, "verify", 1)
    simulator = Simulator(rig, task, {}, guessed_rest(rig), {}, 1, 1)
    with users_code(task.place):
        pool = simulator.tables_for(seeds)

    def trial(simulator: Simulator, pool: dict[str, Any]) -> None:
        simulator = Simulator(simulator.rig, simulator.task, {}, simulator.rest, pool, 1, 1)
        for verify in (_verify_equations, _verify_detectors):
            verify(simulator.parts({}, 0)[0], simulator.rest)
        seed = (jnp.uint32(0), jnp.uint32(0))
        with users_code(task.place):
            slot = open_slot(simulator, (), seed, 0)
            _, trace, _ = rollout(simulator, lambda m, s, world: (m, world.applied, ()), slot, 2)
            simulator.truth(slot.world)
            checks = {"failed": trace.steps.failed[0], "reward": trace.reward[0]}
            checks["succeeded"] = score(simulator, trace, seed, 0).succeeded
        for name, value in checks.items():
            if value.shape:
                message = f"{name} must give one value, not an array of shape {value.shape}."
                raise InputError(place_of(getattr(type(task), name)).says(message))

    jax.eval_shape(trial, simulator, pool)
