"""From a linear model and a few weights to an LQG controller."""

import math
from typing import NamedTuple

import numpy as np

from poise.control.curves import InverseCurve, inverse_curve
from poise.control.equilibrium import DesignError, vector_of
from poise.control.linear import DesignModel
from poise.control.lqg import Estimator, Lqg
from poise.control.modes import MARGINAL, require_stabilisable, scaled
from poise.control.problem import Problem
from poise.control.riccati import correction_gain, kalman_gain, lqr_gain
from poise.core.sensing import lateness


class LqgWeights(NamedTuple):
    """Powers of ten on defaults that follow from the rig's tolerances, limits and noise."""

    effort: float = 0.0
    """The cost of commands."""
    damping: float = 0.0
    """The cost of moving any state."""
    caution: float = 0.0
    """The cost of nearing a state's limit."""
    input_noise: float = 0.0
    state_noise: float = 0.0
    input_drift: float = 0.0
    """How fast a disturbance at the actuators may change: the speed of the integral action."""
    state_drift: float = 0.0
    """The same for disturbances elsewhere."""


class LqgDesigner:
    """Everything about an LQG design that does not depend on its weights.

    All matrices here are in units of the model's typical sizes, which keeps them well conditioned.
    """

    def __init__(self, problem: Problem, model: DesignModel) -> None:
        require_stabilisable(model)
        self._problem, self._model = problem, model
        self._a, self._b, self._c, self._reading_sizes = scaled(model)
        self._goals = model.goals * model.sizes
        self._pushes, self._at_input = self._disturbances()
        self._late = self._delays()
        self._curves = self._straightened()
        self._references, self._shifts = self._equilibria()

    def _disturbances(self) -> tuple[np.ndarray, np.ndarray]:
        """As many directions of steady disturbance as the sensors can tell apart, inputs first."""
        a, c, pace = self._a, self._c, self._model.pace
        steady = np.vstack([(a - np.eye(len(a))) * pace, c])
        candidates = np.hstack([self._b, np.eye(len(a)) / pace])
        columns = np.pad(candidates, ((0, len(c)), (0, 0)))
        columns /= np.linalg.norm(columns, axis=0) + 1e-30
        chosen: list[int] = []
        while True:
            # What no steady state and no disturbance so far could pass for.
            known = np.hstack([steady, columns[:, chosen]])
            new = np.linalg.norm(columns - known @ np.linalg.lstsq(known, columns, 1e-7)[0], axis=0)
            inputs = new[: self._b.shape[1]]
            if new.max() < 1e-2:
                return candidates[:, chosen], np.array(chosen) < len(inputs)
            chosen.append(int(np.argmax(inputs if inputs.max() > 1e-2 else new)))

    def _delays(self) -> np.ndarray:
        """Each reading's mean delay in decisions. A command's delay acts as if it were theirs."""
        rig, period = self._problem.rig, self._model.period
        commands = np.mean([rig.effects(name).delay or 0.0 for name in self._model.inputs])
        late = []
        for name in self._model.outputs:
            held = max((rig.effects(name).period or 0.0) - period, 0.0) / 2
            late.append((lateness(rig, name, 0.5) + held + commands) / period)
        return np.round(late, 6)

    def _straightened(self) -> dict[int, InverseCurve]:
        """By its place among the readings: from a curved one to the linear model's."""
        problem, model, linear = self._problem, self._model, self._problem.linearisation
        at_rest, found = linear.at(linear.point, linear.command)[0][1], {}
        for row, name in enumerate(model.outputs):
            if variable := problem.rig.sensors[name].measures:
                curve, column = inverse_curve(problem, name), model.states.index(variable)
                slope = self._c[row, column] * self._reading_sizes[row] / model.sizes[column]
                away = curve.values - np.interp(at_rest[row], curve.readings, curve.values)
                found[row] = InverseCurve(
                    name, curve.readings, np.float32(at_rest[row] + slope * away)
                )
        return found

    def _equilibria(self) -> tuple[tuple[tuple[str, float, float, int], ...], np.ndarray]:
        """How [state, command, reading] at rest shift with the powers of each reference."""
        problem, model, linear = self._problem, self._model, self._problem.linearisation
        sizes = np.concatenate([model.sizes, model.authority, self._reading_sizes])

        def resting(name: str, target: float) -> np.ndarray:
            point, command = linear.vectors(problem.equilibrium_at({name: target}))
            readings = np.array(linear.at(point, command)[0][1])
            for row, curve in self._curves.items():
                readings[row] = np.interp(readings[row], curve.readings, curve.values)
            return np.concatenate([point, command, readings]) / sizes

        references, shifts = [], [np.zeros((0, len(sizes)))]
        for name, goal in problem.task.goals.items():
            if name not in problem.signals:
                continue
            if problem.signals[name]:
                raise DesignError(f"lqg needs the reference '{name}' to be one number.")
            centre, reach = problem.task.values[name], 5 * problem.task.tolerance(name)
            ends = (
                *(goal.between or (centre - reach, centre + reach)),
                *problem.ranges.get(name, ()),
            )
            low, high = min(centre, *ends), max(centre, *ends)
            half_range = max(high - centre, centre - low, problem.task.tolerance(name))
            targets = np.linspace(low, high, 7) if high > low else np.array([centre + half_range])
            moved = np.array([resting(name, target) for target in targets]) - resting(name, centre)
            for degree in (1, 3):
                powers = ((targets - centre) / half_range)[:, None] ** np.arange(1, degree + 1)
                fitted = np.linalg.lstsq(powers, moved)[0]
                if np.abs(powers @ fitted - moved).max() < 1e-4:
                    break
            references.append((name, centre, half_range, degree))
            shifts.append(fitted)
        return tuple(references), np.vstack(shifts).T

    def _regulator(self, weights: LqgWeights) -> np.ndarray:
        model, count = self._model, len(self._a)
        variables = self._problem.rig.State.variables
        nearness = np.zeros(count)
        for k, (name, at) in enumerate(
            zip(model.states, self._problem.linearisation.point, strict=True)
        ):
            if name in variables and not variables[name].clamp:
                room = min(variables[name].high - at, at - variables[name].low)
                nearness[k] = model.sizes[k] / max(room, 1e-3 * model.sizes[k])
        # A variable that nothing depends on, such as a wheel's angle, is left free.
        matters = np.abs(self._a - np.eye(count)).max(axis=0) > 1e-10
        own = 10**weights.damping * matters + 100 * 10**weights.caution * nearness**2
        cost = self._goals.T @ self._goals + np.diag(own)
        effort = 100 * 10**weights.effort * np.eye(self._b.shape[1])
        return lqr_gain(self._a * (1 - MARGINAL), self._b, cost, effort)

    def _targets(self) -> tuple[np.ndarray, np.ndarray]:
        """The state and command that hold the goals against a unit of each disturbance."""
        count, firm = len(self._a), 1e4 * self._model.pace
        balance = firm * np.hstack([self._a - np.eye(count), self._b])
        goals = np.pad(self._goals, ((0, 0), (0, self._b.shape[1])))
        wanted = np.pad(-firm * self._pushes, ((0, len(goals)), (0, 0)))
        found = np.linalg.lstsq(np.vstack([balance, goals]), wanted, rcond=1e-11)[0]
        return found[:count], found[count:]

    def _noises(self, weights: LqgWeights) -> tuple[np.ndarray, np.ndarray]:
        """The covariances of the process and of the readings."""
        rig, model = self._problem.rig, self._model
        moves = 1e-3 * 10**weights.input_noise * self._b @ self._b.T
        moves += 1e-5 * 10**weights.state_noise / model.pace * np.eye(len(self._a))
        drifts = 10 ** np.where(self._at_input, weights.input_drift, weights.state_drift)
        variances = []
        for name in model.outputs:
            given = rig.effects(name)
            repeats = max((given.period or 0.0) / model.period, 1.0)
            variances.append(
                repeats * ((given.noise or 0) ** 2 + (given.resolution or 0) ** 2 / 12)
            )
        readings = np.diag(np.array(variances) / self._reading_sizes**2 + 1e-6)
        process = np.diag(np.append(np.zeros(len(moves)), 1e-4 / model.pace * drifts))
        return process + np.pad(moves, (0, len(drifts))), readings

    def design(self, weights: LqgWeights) -> Lqg:
        a, b, c, model = self._a, self._b, self._c, self._model
        (count, inputs), drifts = b.shape, self._pushes.shape[1]
        rest_state, rest_command, rest_reading = np.split(self._shifts, [count, count + inputs])
        oldest = math.ceil(self._late.max())
        # Rows of the identity pick the parts of w = [state, disturbances, commands, powers].
        sizes = [count, drifts, *[inputs] * (oldest + 1), self._shifts.shape[1]]
        state, drift, *commands, powers = np.split(np.eye(sum(sizes)), np.cumsum(sizes)[:-1])

        def after(before: np.ndarray, command: np.ndarray) -> np.ndarray:
            away = a @ (before - rest_state @ powers) + b @ (command - rest_command @ powers)
            return np.asarray(rest_state @ powers + away + self._pushes @ drift)

        ago = [state]  # becomes the state 0, 1, ... decisions ago
        for command in reversed(commands[:oldest]):
            ago.insert(0, after(ago[0], command))
        expect = (rest_reading - c @ rest_state) @ powers
        for row, late in enumerate(self._late):
            newer, older = ago[math.floor(late)], ago[math.ceil(late)]
            expect[row] += c[row] @ (newer + late % 1 * (older - newer))
        predict = np.vstack([after(state, commands[oldest]), drift])

        tracked = count + drifts
        process, noise = self._noises(weights)
        seen = expect[:, :tracked]
        correct = kalman_gain(predict[:, :tracked] * (1 - MARGINAL), seen, process, noise)
        first = np.pad(correction_gain(100 * np.eye(count), c, noise), ((0, drifts), (0, 0)))
        held_state, held_command = self._targets()
        report = np.vstack([ago[0] - rest_state @ powers - held_state @ drift, drift, powers])
        gain = np.hstack([-self._regulator(weights), held_command, rest_command])

        # Back to physical units, in which a wrapped angle is one.
        own = np.append(model.sizes, np.ones(drifts))
        unit = np.ones(len(powers))
        columns = np.concatenate([own, np.tile(model.authority, oldest + 1), unit])
        reported, readings = np.append(own, unit), self._reading_sizes
        problem, linear = self._problem, self._problem.linearisation
        variables = problem.rig.State.variables
        estimator = Estimator(
            readings=linear.sensors,
            commands=linear.commands,
            references=self._references,
            reading_wraps=tuple(problem.rig.wraps(name) for name in model.outputs),
            state_wraps=tuple(n in variables and variables[n].wraps for n in model.states),
            history=oldest + 1,
            reading_at_rest=np.float32(linear.at(linear.point, linear.command)[0][1]),
            command_at_rest=np.float32(vector_of(problem.equilibrium.command, linear.commands)),
            predict=_physical(predict, own, columns),
            expect=_physical(expect, readings, columns),
            correct=_physical(correct, own, readings),
            first=_physical(first, own, readings),
            report=_physical(report, reported, columns),
            curves=tuple(self._curves.values()),
        )
        low, high = np.array([problem.rig.limits(name) for name in model.inputs], np.float32).T
        return Lqg(estimator, _physical(gain, model.authority, reported), low, high)


def _physical(matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """A scaled matrix in physical units, with rounding dust set to exactly zero."""
    return (np.where(np.abs(matrix) < 1e-7, 0.0, matrix) * rows[:, None] / columns).astype(
        np.float32
    )
