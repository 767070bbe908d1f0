"""The inverse of a sensor's curve, as a part of a controller."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from poise.control.problem import Problem
from poise.core.compiling import compiled
from poise.core.controller import Part, static
from poise.core.errors import InputError, unknown

_KNOTS, _SAMPLES = 33, 2049


class InverseCurve(Part):
    """Straight lines between rising `readings`, and on beyond the ends."""

    sensor: str = static()
    readings: Any
    values: Any

    def __call__(self, reading: Any) -> Any:
        readings, values = jnp.asarray(self.readings), jnp.asarray(self.values)
        part = jnp.sum((reading > readings[1:-1]).astype(jnp.int32))
        slopes = (values[1:] - values[:-1]) / (readings[1:] - readings[:-1])
        return values[part] + slopes[part] * (reading - readings[part])


def inverse_curve(problem: Problem, sensor: str) -> InverseCurve:
    """From a sensor's reading to the variable that it `measures`, with the others at rest.

    It covers the variable's limits, as far about rest as the reading keeps going one way.
    """
    rig, rest = problem.example, problem.simulator.rest.state
    declared = {name: one for name, one in rig.sensors.items() if one.measures}
    if sensor not in declared:
        raise InputError(unknown("The rig", "sensor with measures=", sensor, declared))
    name, given = str(declared[sensor].measures), rig.effects(sensor)
    places = np.linspace(rest.variables[name].low, rest.variables[name].high, _SAMPLES)
    read = compiled(jax.vmap(lambda x: rig.read(sensor, rest.replace(**{name: x}))))
    curve = np.asarray(read(np.float32(places)), float).clip(given.low, given.high)
    middle = int(np.clip(np.searchsorted(places, rest[name]), 1, _SAMPLES - 1)) - 1
    ways = np.sign(np.diff(curve))
    turns = np.flatnonzero(ways != ways[middle])
    first, last = (
        max(turns[turns < middle], default=-1) + 1,
        min(turns[turns > middle], default=len(ways)),
    )
    if not abs(ways[middle]) == 1 or last - first < _KNOTS:
        raise InputError(
            declared[sensor].place.says(
                f"{sensor} does not rise or fall with {name} about {float(rest[name]):g}, so its "
                "curve has no inverse there."
            )
        )
    knots = np.linspace(first, last, _KNOTS).round().astype(int)[:: int(ways[middle])]
    return InverseCurve(sensor, np.float32(curve[knots]), np.float32(places[knots]))
