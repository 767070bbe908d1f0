"""A rig: its parameters, equations, sensors and actuators."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, ClassVar, Literal

import jax
import jax.numpy as jnp

from poise.core.integrate import runge_kutta
from poise.core.parameters import Described, Parameter
from poise.core.scene import Shape, Sphere
from poise.core.signals import Actuator, Sensor, Signal
from poise.core.state import State, wrap
from poise.runtime.experiments import Experiment

_State = State


@functools.cache
def _make_tree(detector: type) -> None:
    """Let JAX carry a kind of detector's numbers. The runtime, which defines it, has no JAX."""
    numbers = [field.name for field in dataclasses.fields(detector) if field.name != "camera"]
    jax.tree_util.register_dataclass(detector, numbers, ["camera"])


class Rig(Described):
    """A physical system, described once.

    A subclass declares parameters, a `period`, sensors, actuators and a class `State`. It gives
    its equations as `derivative(self, state, <actuators by name>)`, which returns a `State` of
    rates. A rig in discrete time gives `step` instead, which returns the state one period later.
    """

    period: Any = Parameter(None, "s", low=1e-7, static=True)
    """Seconds a tick."""
    control_period: Any = Parameter(None, "s", low=1e-7, static=True)
    """Seconds between decisions, a multiple of `period`. By default the same."""
    substeps: Any = Parameter(None, low=1, high=1024, kind=int, static=True)
    """Runge-Kutta steps a tick. By default, as many as halving the step shows to be needed."""
    delay: Any = Parameter(0.0, "s", low=0.0)
    """Seconds by which every reading is late, on top of each sensor's own delay."""
    max_delay: Any = Parameter(None, "s", low=0.0, static=True)
    """The longest `delay` that a margin is sought up to. By default 20 decisions more."""

    twin: Any = Parameter(None, kind=str, static=True)
    """An independent model to judge controllers on, as `module:Class` or `FILE.py:Class`."""

    view: ClassVar[Literal["front", "side", "above", "top"]] = "front"
    """From where its scene is drawn."""
    experiments: ClassVar[Mapping[str, Experiment]] = {}
    """Ways to stir it for a fit, by the name that `poise run --experiment` takes."""
    State: ClassVar[Any]
    derivative: ClassVar[Callable[..., Any]]
    sensors: ClassVar[dict[str, Sensor]] = {}
    actuators: ClassVar[dict[str, Actuator]] = {}
    _effects: ClassVar[dict[str, dict[str, str]]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        own = {name: one for name, one in vars(cls).items() if isinstance(one, Signal)}
        cls.sensors = cls.sensors | {n: s for n, s in own.items() if isinstance(s, Sensor)}
        cls.actuators = cls.actuators | {n: a for n, a in own.items() if isinstance(a, Actuator)}
        cls._effects = dict(cls._effects)
        for name, signal in own.items():
            declared = signal.parameters()
            cls.parameters |= {one.name: one for one in declared.values()}
            cls._effects[name] = {effect: one.name for effect, one in declared.items()}

    def step(self, state: Any, **inputs: Any) -> Any:
        """The state one period later."""
        return self.integrated(state, inputs, self.substeps or 1)

    def scene(self, state: Any) -> Sequence[Shape]:
        """Shapes that show a state, back to front, for animations. This is plain Python."""
        return ()

    def backdrop(self) -> Sequence[Shape]:
        """Shapes behind the `scene` that stay as they are all through an episode."""
        return ()

    def trails(self, state: Any) -> Sequence[Sphere]:
        """Points whose paths are drawn, each with the radius and colour of its line."""
        return ()

    def inset(self, state: Any) -> Any:
        """A picture from 0 to 1 for a corner of animations. By default that of the first camera."""
        return next(
            (self.read(name, state) for name, one in self.sensors.items() if one.image), None
        )

    def integrated(self, state: Any, inputs: Mapping[str, Any], substeps: Any) -> Any:
        # The equations need only hold within the limits: no root of a level just below empty.
        def rate(at: _State) -> _State:
            return self.derivative(at.clipped(), **inputs)

        return runge_kutta(rate, state, self.period, substeps)

    @property
    def continuous(self) -> bool:
        """Whether the rig advances by integrating `derivative`."""
        return type(self).step is Rig.step

    @property
    def decision_period(self) -> float:
        return float(self.control_period or self.period)

    @property
    def longest_delay(self) -> float:
        declared = self.max_delay
        return float(self.delay + 20 * self.decision_period if declared is None else declared)

    @property
    def detectors(self) -> dict[str, Any]:
        """The detector of each sensor that has one, set up for this rig's parameters."""
        made = {name: one.detector(self) for name, one in self.sensors.items() if one.detector}
        for detector in made.values():
            _make_tree(detector.__class__)
        return made

    def effects(self, signal: str) -> SimpleNamespace:
        """The settings of a sensor or actuator. An effect that it lacks is None."""
        return SimpleNamespace(**{e: self.values[key] for e, key in self._effects[signal].items()})

    def effect_names(self, signal: str) -> dict[str, str]:
        """The parameter behind each effect of a sensor or actuator."""
        return self._effects[signal]

    def limits(self, actuator: str) -> tuple[Any, Any]:
        given = self.effects(actuator)
        return (-given.limit, given.limit) if hasattr(given, "limit") else (given.low, given.high)

    def wraps(self, name: str) -> bool:
        """Whether a sensor or state variable is an angle that goes all the way round."""
        sensor = self.sensors.get(name)
        if sensor is not None and (sensor.wraps or sensor.reads is not None):
            return sensor.wraps
        return name in self.State.variables and bool(self.State.variables[name].wraps)

    def read(self, sensor: str, state: _State) -> Any:
        """What a sensor would read without noise, steps or delay."""
        reads = self.sensors[sensor].reads
        value = state[sensor] if reads is None else reads(self, state)
        return jnp.asarray(value, jnp.result_type(float))

    def quantity(self, name: str, state: _State) -> Any:
        """The true value of a state variable, or else of a sensor."""
        return state[name] if name in state.variables else self.read(name, state)

    def difference(self, name: str, value: Any, other: Any) -> Any:
        """`value - other` for a `quantity`, the short way round if that is an angle."""
        variable = self.State.variables.get(name)
        wraps = variable.wraps if variable else self.wraps(name)
        return wrap(value - other) if wraps else value - other

    def unit(self, name: str) -> str:
        """The unit of a state variable, sensor or actuator."""
        return str((self.actuators | self.sensors | self.State.variables)[name].unit)
