"""The fixed first part of a learned controller: from raw signals to what its network sees."""

import abc
import math
from typing import Any

import jax.numpy as jnp

from poise.control.lqg import Estimator, Lqg
from poise.control.problem import Problem
from poise.core.controller import TRUTH, Controller, Part, Signals, static
from poise.core.errors import InputError
from poise.core.layout import Layout, joined
from poise.core.state import wrap

_SPREAD, _LEAST_SPREAD = 35.7, 2.7
"""In levels of 255: the contrast that frames are given, and the least that one counts as."""


class Features(Part):
    """Filters, integrators and scaling that are not learned."""

    @property
    def needs_truth(self) -> bool:
        return False

    def reset(self) -> Any:
        return ()

    @abc.abstractmethod
    def step(self, memory: Any, signals: Signals, applied: Signals) -> tuple[Any, Any]:
        """The next memory and a vector."""

    def image(self, memory: Any, signals: Signals) -> Any:
        """A picture of shape (height, width, channels) from 0 to 1, if the network gets one.

        `memory` is that after this `step`.
        """
        return None

    def turn(self, memory: Any) -> Any:
        """For features that use a symmetry of the rig: the matrix, of zeros and ones with signs,
        by which this step turned the world. The action is turned back."""
        return None

    def gate(self, memory: Any) -> Any:
        """A factor from 0 to 1 on the action, such as to stop when a sensor has lost its object."""
        return None


class Raw(Features):
    """The signals as they are, with angles as sine and cosine."""

    names: tuple[str, ...] = static()
    angles: tuple[str, ...] = static()
    camera: str | None = static()

    def step(self, memory: Any, signals: Signals, applied: Signals) -> tuple[Any, Any]:
        plain = [signals[name] for name in self.names if name not in self.angles]
        turns = [part(signals[name]) for name in self.angles for part in (jnp.sin, jnp.cos)]
        return memory, joined([*plain, *turns])

    def image(self, memory: Any, signals: Signals) -> Any:
        return None if self.camera is None else signals[self.camera]


class Pixels(Features):
    """A camera alone. Each frame gets the same mean colour and contrast, whatever the light."""

    camera: str = static()

    def step(self, memory: Any, signals: Signals, applied: Signals) -> tuple[Any, Any]:
        return memory, jnp.zeros(0)

    def image(self, memory: Any, signals: Signals) -> Any:
        # All on grids that single precision holds exactly. If machines differed in the last bit,
        # every pixel of one shade would round the other way together, and fail a self-test.
        levels = jnp.round(jnp.clip(signals[self.camera], 0, 1) * 255)
        mean = jnp.round(levels.sum(axis=0).sum(axis=0) * (4 / levels[..., 0].size)) / 4
        squares = jnp.floor(((levels - jnp.round(mean)) ** 2).sum(axis=0) / 256).sum()
        count = levels.size / 256
        spread = jnp.round(jnp.sqrt(squares + math.ceil(_LEAST_SPREAD**2 * count)))
        gain = jnp.round((round(256 * _SPREAD * math.sqrt(count)) + 0.25) / spread) / 256
        return jnp.floor((levels - mean) * gain + 128) / 255


class Filtered(Features):
    """`Raw` signals, their rates, the goals' errors and integrals, and the last commands.

    This needs no model, so it serves where a linear one does not hold.
    """

    raw: Raw
    sensors: Layout = static()
    goals: tuple[tuple[str, str | None, float, float], ...] = static()
    """For each goal that a sensor measures: sensor, reference, fixed target and tolerance."""
    integral_weight: float = static()

    def reset(self) -> Any:
        shapes = dict(self.sensors)
        return {
            "readings": {name: jnp.zeros(shape) for name, shape in self.sensors},
            "rates": {name: (jnp.zeros(shape), jnp.zeros(shape)) for name, shape in self.sensors},
            "integrals": tuple(jnp.zeros(shapes[goal[0]]) for goal in self.goals),
            "started": jnp.zeros((), bool),
        }

    def _less(self, sensor: str, value: Any, other: Any) -> Any:
        return wrap(value - other) if sensor in self.raw.angles else value - other

    def step(self, memory: Any, signals: Signals, applied: Signals) -> tuple[Any, Any]:
        parts = [self.raw.step((), signals, applied)[1], *(applied[n] for n in sorted(applied))]
        rates, integrals = {}, []
        for name, _ in self.sensors:
            change = self._less(name, signals[name], memory["readings"][name])
            change, (quick, slow) = jnp.where(memory["started"], change, 0.0), memory["rates"][name]
            rates[name] = quick + 0.7 * (change - quick), slow + 0.2 * (change - slow)
            parts += rates[name]
        for (sensor, reference, target, tolerance), integral in zip(
            self.goals, memory["integrals"], strict=True
        ):
            wanted = target if reference is None else signals[reference]
            # Squashed, a small error shows clearly and a large one cannot wind the integral up.
            near = jnp.tanh(self._less(sensor, signals[sensor], wanted) * (0.2 / tolerance))
            integrals.append(jnp.clip(integral + self.integral_weight * near, -1.0, 1.0))
            parts += [near, integrals[-1]]
        readings = {name: signals[name] for name, _ in self.sensors}
        memory = {"readings": readings, "rates": rates, "integrals": tuple(integrals)}
        return memory | {"started": jnp.ones((), bool)}, joined(parts)

    def image(self, memory: Any, signals: Signals) -> Any:
        return self.raw.image((), signals)


class Estimated(Features):
    """What an LQG teacher knows: its estimates of the state's error and of the disturbances."""

    estimator: Estimator

    def reset(self) -> Any:
        return self.estimator.reset()

    def step(self, memory: Any, signals: Signals, applied: Signals) -> tuple[Any, Any]:
        return self.estimator.step(memory, signals, applied)


class TrueState(Features):
    """The critic's inputs, for a teacher that will never run on a rig."""

    @property
    def needs_truth(self) -> bool:
        return True

    def step(self, memory: Any, signals: Signals, applied: Signals) -> tuple[Any, Any]:
        return memory, signals[TRUTH]


def raw_features(
    problem: Problem, teacher: Controller | None = None, *, names: tuple[str, ...] | None = None
) -> Raw:
    """The first camera, and the signals in `names`: by default all the others."""
    sensors = problem.rig.sensors
    cameras = [name for name, sensor in sensors.items() if sensor.image]
    if names is None:
        names = tuple(name for name in problem.signals if name not in cameras)
    measures = {name: goal.quantity for name, goal in problem.task.goals.items()}
    angles = tuple(name for name in names if problem.rig.wraps(measures.get(name, name)))
    return Raw(names, angles, next(iter(cameras), None))


def filtered_features(problem: Problem, teacher: Controller | None = None) -> Filtered:
    raw, task = raw_features(problem), problem.task
    if any(detector.camera == raw.camera for detector in problem.rig.detectors.values()):
        raw = Raw(raw.names, raw.angles, None)
    sensors = tuple((n, problem.signals[n]) for n in raw.names if n in problem.rig.sensors)
    goals = tuple(
        (goal.quantity, n if n in problem.signals else None, task.values[n], task.tolerance(n))
        for n, goal in task.goals.items()
        if goal.quantity in dict(sensors)
    )
    return Filtered(raw, sensors, goals, min(40 / problem.simulator.decisions, 0.1))


def pixel_features(problem: Problem, teacher: Controller | None = None) -> Pixels:
    camera = raw_features(problem).camera
    if camera is None:
        raise InputError("pixel_features needs a sensor with image=True.")
    return Pixels(camera)


def true_features(problem: Problem, teacher: Controller | None = None) -> TrueState:
    return TrueState()


def default_features(problem: Problem, teacher: Controller | None) -> Features:
    """The teacher's own estimator if it has one, and otherwise the model-free filters."""
    return Estimated(teacher.estimator) if isinstance(teacher, Lqg) else filtered_features(problem)
