"""The rig's own equations as a predictor of its next readings: an extended Kalman filter.

Its errors do not depend on the controller, so a log from a closed loop gives an unbiased fit, and
its corrections keep an unstable model near the log. With no disturbances it is a free simulation.
Everything here is in double precision.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from poise.core.compiling import IN_ORDER, compiled
from poise.core.layout import Layout, names_of, pack, unpack
from poise.core.restraints import Restraint, state_layout
from poise.core.sensing import lateness
from poise.core.simulator import Simulator
from poise.core.state import wrap
from poise.identify.evidence import Batch
from poise.identify.inputs import input_layout

_AFTERMATH = 6
"""Rows from a jolt on that do not count, since the estimate lags behind such a change."""


class Noise(NamedTuple):
    """Variances: of each state's disturbance in a row, of each reading, and of an unknown state."""

    process: Any
    reading: Any
    unknown: Any
    jolt: Any
    """An error of more standard deviations than this counts for less. If it is also more than
    `slight`, it is taken for a knock or a glitch, and the state is estimated afresh."""
    slight: Any


class Filtered(NamedTuple):
    """The first seven have an axis of rows."""

    errors: Any
    """In standard deviations, and independent of each other."""
    slopes: Any
    """Of the predictions, in the same units, in each parameter and then in the first state."""
    gains: Any
    weights: Any
    states: Any
    jolted: Any
    memories: Any
    """How much of a change in each state is left in it a row later."""
    misfit: Any
    """Twice the negative log-likelihood."""
    start: Any
    """The first state, with hindsight."""
    scores: Any
    """For each variance of the process and the readings: what is shown, and what it implies."""
    transition: Any
    """The mean Jacobian of a row, while nothing rests on a stop."""


def _product(left: Any, right: Any) -> Any:
    """Of small matrices. Written out, it fuses with its neighbours, as a batched `@` does not."""
    return jnp.sum(left[:, :, None] * right[None], axis=1)


def _applied(matrix: Any, vector: Any) -> Any:
    return jnp.sum(matrix * vector, axis=-1)


def _linearised(
    function: Callable[[Any, Any], Any], state: Any, count: int
) -> tuple[Any, Any, Any]:
    """The value, and the Jacobians in the state and in a change of `count` parameters."""

    def twice(both: Any) -> tuple[Any, Any]:
        return (function(both[: len(state)], both[len(state) :]),) * 2

    slopes, value = jax.jacfwd(twice, has_aux=True)(jnp.append(state, jnp.zeros(count)))
    slopes = jnp.where(jnp.abs(slopes) < 1e30, slopes, 0.0)  # a root's, at zero
    return value, slopes[:, : len(state)], slopes[:, len(state) :]


class Model(eqx.Module):
    """The rig on flat vectors. `values` are those of the `free` parameters."""

    simulator: Simulator
    free: tuple[str, ...] = eqx.field(static=True)
    sensors: Layout = eqx.field(static=True)
    earliest: str = eqx.field(static=True)

    def _rig(self, values: Any) -> Any:
        return self.simulator.parts(dict(zip(self.free, values, strict=True)), 0)[0]

    def limits(self) -> tuple[np.ndarray, np.ndarray]:
        state = self.simulator.rig.State
        variables = [state.variables[name] for name in names_of(state_layout(state))]
        return np.array([x.low for x in variables]), np.array([x.high for x in variables])

    def _tick(self, values: Any, state: Any, inputs: Any, tick: Any) -> Any:
        rig = self._rig(values)
        rig, layout = (
            rig.replace({"period": tick}) if rig.continuous else rig,
            state_layout(rig.State),
        )
        after = rig.step(rig.State(**unpack(state, layout)), **unpack(inputs, input_layout(rig)))
        return pack(after, layout)

    def _within_limits(self, state: Any) -> Any:
        # Unlike `clip`, this has the full slope at the limit itself.
        low, high = self.limits()
        return jnp.where(state < low, low, jnp.where(state > high, high, state))

    def advanced(
        self, values: Any, state: Any, inputs: Any, tick: Any, restraint: Restraint
    ) -> Any:
        def one(state: Any, given: Any) -> tuple[Any, None]:
            state = self._within_limits(self._tick(values, state, given, tick))
            return restraint.applied(state), None

        state = jnp.where(restraint.fixed, restraint.held, state)
        return jax.lax.scan(one, state, inputs, unroll=len(inputs) == 1)[0]

    def expected(self, values: Any, state: Any, row: Batch) -> Any:
        rig, layout = self._rig(values), state_layout(self.simulator.rig.State)
        own = {
            (one := rig.effects(name)).delay is None and one.jitter is None
            for name, _ in self.sensors
        }
        seen, entries = {}, names_of(self.sensors)
        skewed = len(self.sensors) > 1 and own != {True}
        rate = (
            (self._tick(values, state, row.inputs[0], row.ticks) - state) / row.ticks
            if skewed
            else 0
        )
        for name, _ in self.sensors:
            late = lateness(rig, name, 0.5) - lateness(rig, self.earliest, 0.5)
            then = state - (late - row.shifts[entries.index(name)]) * rate if skewed else state
            then = jnp.where(row.restraint.fixed, row.restraint.held, self._within_limits(then))
            seen[name] = rig.read(name, rig.State(**unpack(then, layout)))
        return pack(seen, self.sensors)

    def errors(self, readings: Any, expected: Any) -> Any:
        """NaN where there is no reading, or the sensor is saturated just as the model says."""
        rig, entries = self.simulator.rig, names_of(self.sensors)
        given = [rig.effects(name) for name in entries]
        low = jnp.array([-jnp.inf if one.low is None else one.low for one in given])
        high = jnp.array([jnp.inf if one.high is None else one.high for one in given])
        errors, wraps = readings - expected, np.array([rig.wraps(name) for name in entries])
        errors = jnp.where(wraps, wrap(errors), errors) if wraps.any() else errors
        agreed = ((readings >= high) & (errors < 0)) | ((readings <= low) & (errors > 0))
        return jnp.where(agreed, jnp.nan, errors)


def _correction(covariance: Any, seen: Any, noise: Any, there: Any) -> tuple[Any, Any, Any, Any]:
    """One reading at a time, so that nothing is inverted. It gives the covariance after them, the
    gain, the matrix that makes the errors independent, and their variances."""
    gain, rows, variances = jnp.zeros(seen.T.shape), [], []
    for index, unit in enumerate(np.eye(len(seen))):
        shared = _applied(covariance, seen[index])
        variances.append(jnp.maximum(jnp.sum(seen[index] * shared), 0.0) + noise[index])
        rows.append(there[index] * (unit - _applied(gain.T, seen[index])))
        gain += (shared / variances[-1])[:, None] * rows[-1]
        covariance -= there[index] / variances[-1] * (shared[:, None] * shared)
    return covariance, gain, jnp.stack(rows), jnp.stack(variances)


def _hindsight(rows: Any, count: int) -> tuple[Any, Any]:
    """The disturbance smoother. Its sums give the likelihood's slope in each variance."""

    def row(carried: Any, given: Any) -> tuple[Any, None]:
        (pull, firmness, scores), (moves, seen, gain, weights, errors, shaken) = carried, given
        back, held = _applied(moves.T, pull), _product(moves.T, _product(firmness, moves))
        own, weighed = _applied(weights.T, errors) - _applied(gain.T, back), _product(weights, seen)
        implied = jnp.sum(weights**2, axis=0) + jnp.sum(gain * _product(held, gain), axis=0)
        shown = jnp.append(shaken * pull, own) ** 2
        scores += jnp.stack([shown, jnp.append(shaken * jnp.diag(firmness), implied)])
        kept = np.eye(count) - _product(gain, seen)
        firmness = _product(weighed.T, weighed) + _product(kept.T, _product(held, kept))
        return (_applied(seen.T, own) + back, firmness, scores), None

    blank = jnp.zeros(count), jnp.zeros((count, count)), jnp.zeros((2, count + rows[1].shape[1]))
    pull, _, scores = jax.lax.scan(row, blank, rows, reverse=True)[0]
    return pull, scores


def _filtered(model: Model, values: Any, noise: Noise, start: Any, lane: Batch) -> Filtered:
    def row(carried: Any, given: Batch) -> tuple[Any, Any]:
        (state, covariance, slopes, calm), given = carried, given._replace(shifts=lane.shifts)
        expected, seen, direct = _linearised(
            lambda x, change: model.expected(values + change, x, given), state, len(values)
        )
        errors = model.errors(given.readings, expected)
        there = jnp.isfinite(errors)
        errors = jnp.where(there, errors, 0.0)
        spreads = jnp.sum(_product(seen, covariance) * seen, axis=1) + noise.reading
        jolted = jnp.any(errors**2 > jnp.maximum(noise.jolt**2 * spreads, noise.slight))
        covariance += jolted * jnp.diag(noise.unknown)
        covariance, gain, apart, variances = _correction(covariance, seen, noise.reading, there)
        weights = apart / jnp.sqrt(variances)[:, None]
        surprises = _applied(weights, errors)
        shares = jnp.minimum(1.0, noise.jolt / (jnp.abs(surprises) + 1e-30))
        huber = surprises**2 * shares * (2 - shares)
        misfit = jnp.sum(jnp.where(there, huber + jnp.log(variances), 0.0))
        misfit += jnp.where(jolted, noise.jolt**2, 0.0)
        calm = jnp.where(jolted, 0, calm + 1)
        weights *= jnp.sqrt(shares)[:, None] * (calm >= _AFTERMATH)
        predicted = _product(seen, slopes) + jnp.pad(direct, ((0, 0), (0, len(state))))
        state, slopes = state + _applied(gain, errors), slopes - _product(gain, predicted)

        def advanced(x: Any, change: Any) -> Any:
            inputs = given.inputs + _applied(given.slopes, change)
            return model.advanced(values + change, x, inputs, given.ticks, given.restraint)

        after, moves, pushed = _linearised(advanced, state, len(values))
        covariance = _product(_product(moves, covariance), moves.T)
        resting = jnp.any((after == given.restraint.held) & (given.restraint.leaves != 0))
        # Noise on a stop would push only one way. It is allowed only while the model is far off.
        shaken = ~(resting & jnp.isfinite(noise.jolt)) | jnp.isnan(given.restraint.held)
        covariance = (covariance + covariance.T) / 2 + jnp.diag(shaken * noise.process)
        slopes = _product(moves, slopes) + jnp.pad(pushed, ((0, 0), (0, len(state))))
        carried = after, covariance, slopes, calm
        results = _applied(weights, errors), _product(weights, predicted), gain, weights, state
        return carried, (results, jolted, misfit, moves, seen, resting, shaken)

    first = (
        start,
        jnp.diag(noise.unknown),
        jnp.eye(len(start), len(values) + len(start), len(values)),
        _AFTERMATH,
    )
    _, (results, jolted, misfits, moves, seen, resting, shaken) = jax.lax.scan(
        row, first, lane._replace(shifts=None)
    )
    errors, _, gains, weights, _ = results
    pull, scores = _hindsight((moves, seen, gains, weights, errors, shaken), len(start))
    counted = (jnp.isfinite(lane.readings).any(axis=1) & ~resting)[:, None, None]
    transition = jnp.sum(jnp.where(counted, moves, 0.0), axis=0) / jnp.maximum(counted.sum(), 1)
    misfit = jnp.where(jnp.isfinite(results[-1]).all(), misfits.sum(), jnp.inf)
    memories, start = jnp.diagonal(moves, axis1=1, axis2=2), start + noise.unknown * pull
    return Filtered._make([*results, jolted, memories, misfit, start, scores, transition])


def _followed(model: Model, values: Any, start: Any, lane: Batch, gains: Any, placed: Any) -> Any:
    def row(state: Any, given: Any) -> tuple[Any, Any]:
        own, gain, place = given
        own = own._replace(shifts=lane.shifts)
        state = state if place is None else jnp.where(jnp.isnan(place), state, place)
        errors = model.errors(own.readings, expected := model.expected(values, state, own))
        if gain is not None:
            state += _applied(gain, jnp.where(jnp.isnan(errors), 0.0, errors))
        return model.advanced(values, state, own.inputs, own.ticks, own.restraint), (
            expected,
            errors,
        )

    return jax.lax.scan(row, start, (lane._replace(shifts=None), gains, placed))[1]


_filter = compiled(jax.vmap(_filtered, (None, None, None, 0, 0)), IN_ORDER)
_follow = compiled(jax.vmap(_followed, (None, None, 0, 0, 0, 0)), IN_ORDER)


def filtered(model: Model, values: np.ndarray, noise: Noise, starts: Any, batch: Batch) -> Filtered:
    """The errors of prediction in each lane, and their slopes with the gains held as they are."""
    with jax.enable_x64(True):
        return jax.device_get(_filter(model, values, noise, starts, batch))


def followed(
    model: Model, values: np.ndarray, starts: Any, batch: Batch, gains: Any, placed: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    """The predictions and their errors, under given `gains` or none.

    Where `placed` is not NaN, the state is put there.
    """
    with jax.enable_x64(True):
        return jax.device_get(
            _follow(model, values, starts, batch._replace(slopes=None), gains, placed)
        )
