"""Linear models of a rig about its equilibrium, by automatic differentiation."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from poise.control.equilibrium import DesignError, imbalance, layouts, vector_of
from poise.core.actuation import driven, resting_drive
from poise.core.compiling import compiled
from poise.core.layout import Layout, joined, layout_of, names_of, pack, size_of, unpack
from poise.core.simulator import Rest, Simulator

_LEFT_OUT = (
    "resolution",
    "delay",
    "rate_limit",
    "dead_band",
    "stiction",
    "backlash",
    "acceleration_limit",
)


@dataclass(frozen=True)
class StateSpace:
    """x' = A x + B u and y = C x + D u, in deviations from the equilibrium, in SI units.

    `period` is 0 in continuous time. In discrete time x' is the state one decision later, and the
    states of the actuators' lags and integrators follow the rig's. Delay is left out of both.
    """

    A: np.ndarray
    B: np.ndarray
    C: np.ndarray
    period: float
    states: list[str]
    inputs: list[str]
    outputs: list[str]

    @property
    def D(self) -> np.ndarray:
        """Zero: a sensor reads the state, before the command that follows from it."""
        return np.zeros((len(self.outputs), len(self.inputs)))

    @property
    def poles(self) -> np.ndarray:
        return np.sort_complex(np.linalg.eigvals(self.A))

    def as_json(self) -> dict[str, Any]:
        names = {kind: getattr(self, kind) for kind in ("period", "states", "inputs", "outputs")}
        matrices = {name: getattr(self, name) for name in "ABCD"}
        return names | {n: np.where(np.isfinite(m), m, None).tolist() for n, m in matrices.items()}

    def to_control(self) -> Any:
        """The same system for python-control, which must be installed."""
        import control

        names = {kind: _numbered(getattr(self, kind)) for kind in ("states", "inputs", "outputs")}
        return control.ss(self.A, self.B, self.C, self.D, self.period, **names)


def _numbered(names: list[str]) -> list[str]:
    return [
        (name if names.count(name) == 1 else f"{name}[{names[:k].count(name)}]").replace(".", "_")
        for k, name in enumerate(names)
    ]


@dataclass(frozen=True)
class DesignModel(StateSpace):
    """A discrete model, with what a design needs to know of sizes."""

    goals: np.ndarray
    """The goals' errors for each unit of state, in tolerances."""
    sizes: np.ndarray
    """How far each state moves while a push moves a goal by five tolerances."""
    authority: np.ndarray
    """How far each command can go from its equilibrium value, either way."""
    pace: float
    """The decisions that such a push takes."""


class Linearisation:
    """A rig over one decision, less its delays and its actuators' nonlinear effects."""

    def __init__(self, simulator: Simulator, rest: Rest) -> None:
        rig = simulator.rig
        absent = {f"{name}.{effect}": None for name in rig.actuators for effect in _LEFT_OUT}
        ideal = rig.replace(absent)
        self._simulator = dataclasses.replace(simulator, rig=ideal)
        self._states, self.commands = layouts(rest)
        self.layout = layout_of(_flat(self._simulator, rest))
        self.point, self.command = self.vectors(rest)
        self._rest = rest
        shapes = jax.eval_shape(lambda: _readings(self._simulator, simulator.rest.state))
        self.sensors: Layout = layout_of(shapes)
        if not self.sensors:
            raise DesignError("A linear design needs a sensor that is not a camera.")

    def vectors(self, rest: Rest) -> tuple[np.ndarray, np.ndarray]:
        """The model's state and command at an equilibrium."""
        actuators = self._simulator.rig.actuators
        held = {n: v * (actuators[n].mode == "absolute") for n, v in rest.inputs.items()}
        return vector_of(_flat(self._simulator, rest), self.layout), vector_of(held, self.commands)

    def at(self, point: np.ndarray, command: np.ndarray) -> tuple[list[Any], np.ndarray]:
        """The next state, the readings and the goals' errors, and the Jacobian of all three."""
        with jax.enable_x64(True):
            values, jacobian = jax.device_get(_decision(self._simulator, np.append(point, command)))
        return np.split(values, np.cumsum([len(point), size_of(self.sensors)])), jacobian

    def authority(self) -> np.ndarray:
        low, high = np.array([self._simulator.rig.limits(n) for n in names_of(self.commands)]).T
        return np.maximum(np.minimum(high - self.command, self.command - low), 0.1 * (high - low))

    def _push(self) -> tuple[np.ndarray, float]:
        """Push with each command until a goal has moved; the sizes reached, and the time taken."""
        sizes, paces = np.zeros_like(self.point), []
        for push in np.diag(self.authority() / 2):
            point, steps = self.point, 0
            while steps < min(self._simulator.decisions, 2_000):
                (after, _, errors), _ = self.at(point, self.command + push)
                if np.abs(errors).max() > 5 or not np.isfinite(after).all():
                    break
                point, steps = after, steps + 1
                sizes = np.maximum(sizes, np.abs(point - self.point))
            paces.append(max(steps, 1))
        return np.where(sizes > 1e-12, sizes, 1.0), float(min(paces))

    def models(self) -> tuple[DesignModel, DesignModel]:
        """The tangent model, and a secant model over the typical sizes.

        The secant sees through what a tangent cannot: a gear's free play, or dry friction at rest.
        """
        (sizes, pace), authority = self._push(), self.authority()
        count, origin = len(self.point), np.append(self.point, self.command)

        def values(at: np.ndarray) -> np.ndarray:
            return np.concatenate(self.at(at[:count], at[count:])[0])

        def model(jacobian: np.ndarray) -> DesignModel:
            moves, readings, goals = np.split(jacobian, np.cumsum([count, size_of(self.sensors)]))
            names = [names_of(layout) for layout in (self.layout, self.commands, self.sensors)]
            matrices = moves[:, :count], moves[:, count:], readings[:, :count]
            period = self._simulator.period
            return DesignModel(*matrices, period, *names, goals[:, :count], sizes, authority, pace)  # type: ignore[arg-type, call-arg]

        steps = np.diag(np.append(sizes, authority) / 2)
        secant = [
            (values(origin + step) - values(origin - step)) / (2 * step.sum()) for step in steps
        ]
        return model(self.at(self.point, self.command)[1]), model(np.array(secant).T)

    def continuous(self) -> StateSpace:
        """The rig's own equations, without its actuators' lags."""
        count = size_of(self._states)
        point = np.append(self.point[:count], vector_of(self._rest.inputs, self.commands))
        with jax.enable_x64(True):
            slopes = np.asarray(imbalance(self._simulator, point)[1])[:count]
        readings = self.at(self.point, self.command)[1][len(self.point) :][: size_of(self.sensors)]
        states, inputs, outputs = (names_of(x) for x in (self._states, self.commands, self.sensors))
        a, b, c = slopes[:, :count], slopes[:, count:], readings[:, :count]
        return StateSpace(a, b, c, 0.0, states, inputs, outputs)


def _flat(simulator: Simulator, rest: Rest) -> dict[str, Any]:
    """The state's variables and then the actuators' own, by name."""
    flat = {name: rest.state[name] for name in rest.state.variables}
    for name, value in sorted(rest.inputs.items()):
        drive = resting_drive(simulator.rig, name, value, value, 1)
        flat |= {f"{name}.{effect}": held for effect, held in sorted(drive.items())}
    return flat


def _readings(simulator: Simulator, state: Any) -> dict[str, Any]:
    rig, _ = simulator.parts({}, 0)
    return {
        name: rig.read(name, state) for name in sorted(rig.sensors) if not rig.sensors[name].image
    }


@compiled
def _decision(simulator: Simulator, point: Any) -> tuple[Any, Any]:
    rig, task = simulator.parts({}, 0)
    layout, commands = layout_of(_flat(simulator, simulator.rest)), layouts(simulator.rest)[1]

    def results(point: Any) -> tuple[Any, Any]:
        flat, command = unpack(point, layout), unpack(point[size_of(layout) :], commands)
        state = rig.State(**{name: flat.pop(name) for name in rig.State.variables})
        drives: dict[str, Any] = {name: {} for name in command}
        for key, value in flat.items():
            drives[key.partition(".")[0]][key.partition(".")[2]] = value
        after, drives = jax.lax.fori_loop(
            0,
            simulator.stride,
            lambda k, now: driven(rig, now[0], now[1], command, k == 0),
            (state, drives),
        )
        flat = {f"{n}.{effect}": x for n, drive in drives.items() for effect, x in drive.items()}
        errors = [x / task.tolerance(name) for name, x in task.errors(rig, state, {}).items()]
        readings = _readings(simulator, state).values()
        values = joined([pack(vars(after) | flat, layout), *readings, *errors])
        return values, values

    jacobian, values = jax.jacfwd(results, has_aux=True)(point)
    return values, jacobian
