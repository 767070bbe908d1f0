"""The state and commands at which a rig rests on its goals."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from poise.core.compiling import compiled
from poise.core.errors import InputError, PoiseError, place_of
from poise.core.layout import Layout, joined, layout_of, names_of, pack, size_of, unpack
from poise.core.rig import Rig
from poise.core.simulator import Rest, Simulator
from poise.core.units import quantity


class DesignError(PoiseError):
    """No linear controller can be designed for this rig and task."""


class Unholdable(DesignError):
    """No controller of any kind can hold this rig at its goal."""


def layouts(rest: Rest) -> tuple[Layout, Layout]:
    """The order of the state variables and of the actuators in vectors."""
    state = {name: rest.state[name] for name in rest.state.variables}
    return layout_of(state), layout_of(dict(sorted(rest.inputs.items())))


def rates(rig: Rig, state: Any, inputs: dict[str, Any]) -> Any:
    """The state's rate of change; for a rig in discrete time, its mean over a tick."""
    if rig.continuous:
        return rig.derivative(state, **inputs)
    after = rig.step(state, **inputs)
    return jax.tree.map(lambda new, old: (new - old) / rig.period, after, state)


@compiled
def imbalance(simulator: Simulator, point: Any) -> tuple[Any, Any]:
    """The state's rates and the goals' errors at [state, inputs], and their Jacobian."""
    rig, task = simulator.parts({}, 0)
    states, inputs = layouts(simulator.rest)

    def residual(point: Any) -> Any:
        state = rig.State(**unpack(point, states))
        change = rates(rig, state, unpack(point[size_of(states) :], inputs))
        return joined([pack(vars(change), states), *task.errors(rig, state, {}).values()])

    return residual(point), jax.jacfwd(residual)(point)


def vector_of(values: Any, layout: Layout) -> np.ndarray:
    """`pack` on the host, in double precision."""
    parts = [np.broadcast_to(values[name], shape).ravel() for name, shape in layout]
    return np.concatenate(parts).astype(float)


def _bounds(simulator: Simulator) -> np.ndarray:
    """The lowest and highest values of [state, inputs], as two rows."""
    rig = simulator.rig
    states, inputs = layouts(simulator.rest)
    spans = [(rig.State.variables[n].low, rig.State.variables[n].high) for n in names_of(states)]
    for name in names_of(inputs):
        actuator = rig.actuators[name]
        spans.append(rig.limits(name) if actuator.mode == "absolute" else actuator.travel)
    return np.array(spans, float).T


def _solve(simulator: Simulator, guess: np.ndarray, bounds: np.ndarray) -> np.ndarray | None:
    width = np.diff(_bounds(simulator), axis=0)[0]
    scale = np.where(np.isfinite(width), width / 2, np.maximum(np.abs(guess), 1.0))

    def evaluated(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        residual, jacobian = jax.device_get(imbalance(simulator, point))
        return residual, np.nan_to_num(jacobian, posinf=0.0, neginf=0.0)

    def guesses() -> Iterator[np.ndarray]:
        yield guess
        generator = np.random.default_rng(0)
        for spread in (0.05, 0.05, 0.2, 0.2, 0.5, 0.5, 1.0, 1.0):
            yield guess + spread * scale * generator.uniform(-1, 1, len(guess))

    def attempt(point: np.ndarray) -> np.ndarray | None:
        """Newton's method. Its shortest steps leave free variables at their guess."""
        residual, jacobian = evaluated(point)
        for _ in range(60):
            if not np.isfinite(residual).all():
                return None
            rows = np.linalg.norm(jacobian * scale, axis=1) + 1e-12
            if np.abs(residual / rows).max() < 1e-11:
                return np.where(np.abs(point) < 1e-9 * scale, 0.0, point)
            step = scale * np.linalg.lstsq(jacobian * scale / rows[:, None], -residual / rows)[0]
            before = np.linalg.norm(residual / rows)
            for share in 0.5 ** np.arange(12):
                nearer = np.clip(point + share * step, *bounds)
                residual, jacobian = evaluated(nearer)
                if np.linalg.norm(residual / rows) < before:
                    break
            else:
                return None
            point = nearer
        return None

    with jax.enable_x64(True), np.errstate(all="ignore"):
        solutions = (attempt(np.clip(start, *bounds)) for start in guesses())
        return next((point for point in solutions if point is not None), None)


def equilibrium(simulator: Simulator) -> Rest:
    """The rest at the task's goals that is nearest to `simulator.rest`."""
    rig, task = simulator.rig, simulator.task
    if not task.goals:
        raise DesignError("The task has no Goal, so there is no equilibrium to design about.")
    states, inputs = layouts(simulator.rest)
    targets = {goal.quantity: task.values[name] for name, goal in task.goals.items()}
    near = vars(simulator.rest.state) | targets
    guess = np.append(vector_of(near, states), vector_of(simulator.rest.inputs, inputs))
    point = _solve(simulator, guess, _bounds(simulator))
    if point is None:
        wanted = ", ".join(f"{n} = {quantity(value, rig.unit(n))}" for n, value in targets.items())
        raise _diagnosis(simulator, guess, wanted)
    held = unpack(point[size_of(states) :], inputs)
    command = {}
    for name, value in held.items():
        beyond = value + np.sign(value) * (rig.effects(name).dead_band or 0.0)
        command[name] = np.asarray(beyond * (rig.actuators[name].mode == "absolute"))
    return Rest(rig.State(**unpack(point, states)), held, command)


def _diagnosis(simulator: Simulator, guess: np.ndarray, wanted: str) -> PoiseError:
    rig, bounds = simulator.rig, _bounds(simulator)
    states, inputs = layouts(simulator.rest)
    with jax.enable_x64(True):
        nudged = guess + 1e-3 * np.random.default_rng(0).uniform(0.5, 1, len(guess))
        broken = ~np.isfinite(np.asarray(imbalance(simulator, nudged)[0])[: size_of(states)])
    if broken.any():
        place = place_of(type(rig).derivative if rig.continuous else type(rig).step)
        name = names_of(states)[int(np.argmax(broken))]
        return InputError(
            place.line_with(f"{name}=").says(
                f"the equations give no finite value for '{name}' near {wanted}. Look for a "
                "division by zero, or a root or logarithm of a negative number."
            )
        )
    point = _solve(simulator, guess, np.array([[-np.inf], [np.inf]]) + np.zeros_like(bounds))
    if point is not None:
        for name, value, low, high in zip(names_of(states + inputs), point, *bounds, strict=True):
            if not low <= value <= high:
                needed, lowest, highest = (quantity(x, rig.unit(name)) for x in (value, low, high))
                return Unholdable(
                    f"Holding {wanted} takes {name} = {needed}, but {name} is limited to "
                    f"{lowest} .. {highest}."
                )
    return DesignError(
        f"No state was found in which the rig rests with {wanted}. Check the signs in the "
        "equations, or give the state variables a `near=` value to search from."
    )


def as_float32(rest: Rest) -> Rest:
    return jax.tree.map(lambda value: np.asarray(value, jnp.float32), rest)


def rest_in_words(rig: Rig, rest: Rest) -> str:
    values = [*vars(rest.state).items(), *rest.command.items()]
    return ", ".join(
        f"{name} {' '.join(quantity(float(x), rig.unit(name)) for x in np.ravel(value)[:6])}"
        for name, value in values
    )
