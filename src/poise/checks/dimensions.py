"""Whether the equations agree with the declared units.

Equations that are dimensionally sound do not care how long a metre is. So each base unit is
rescaled in turn, with every declared number, and the results must rescale as their units say.
"""

import functools
import math
import re
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import pint

from poise.checks.findings import Finding
from poise.control.equilibrium import rates
from poise.control.problem import Problem
from poise.core.errors import place_of
from poise.core.rig import Rig

_FACTOR = 1.37
_BASES = ("[length]", "[mass]", "[time]", "[current]", "[temperature]", "[substance]")
_PLAIN_NUMBERS = re.compile(r"\b(counts?|duty|ticks?|steps?|pixels?|px)\b")


@functools.cache
def _registry() -> Any:
    return pint.UnitRegistry()


@functools.cache
def _parsed(unit: str) -> tuple[Any, float] | None:
    """The unit's powers of the base units and its size in SI, or None if it is not understood."""
    text = re.sub(r"\bNm\b", "N m", _PLAIN_NUMBERS.sub("count", unit))
    try:
        size, _ = _registry().get_base_units(parsed := _registry().parse_units(text), False)
    except Exception:  # Pint's parser raises many kinds
        return None
    return parsed.dimensionality, float(size or 1.0)


def _results(rig: Rig, state: Any, inputs: dict[str, Any]) -> dict[str, Any]:
    read = {f"sensor {n}": rig.read(n, state) for n, one in rig.sensors.items() if not one.optical}
    return vars(rates(rig, state, inputs)) | read


def _mismatches(problem: Problem) -> list[str]:
    """The state variables and sensors whose equations do not rescale as their units say."""
    simulator, generator = problem.simulator, np.random.default_rng(0)
    rig, _ = simulator.parts({}, 0)

    def nearby(value: Any) -> Any:  # at rest, terms that are zero would hide a mistake
        return np.asarray(value, float) * generator.uniform(1.02, 1.1) + (
            value == 0
        ) * generator.uniform(0.01, 0.1)

    state, inputs = jax.tree.map(nearby, (simulator.rest.state, simulator.rest.inputs))
    plain, wrong = _results(rig, state, inputs), []
    for base in _BASES:

        def factor(unit: str, base: str = base) -> float:
            return float(_FACTOR ** (_parsed(unit) or ({}, 1.0))[0].get(base, 0))

        numbers = {n: x for n, x in rig.values.items() if isinstance(x, float)}
        results = _results(
            rig.replace(
                {name: x * factor(rig.parameters[name].unit) for name, x in numbers.items()}
            ),
            state.replace(**{n: state[n] * factor(one.unit) for n, one in state.variables.items()}),
            {name: value * factor(rig.actuators[name].unit) for name, value in inputs.items()},
        )
        expected = {name: factor(one.unit) / factor("s") for name, one in state.variables.items()}
        expected |= {f"sensor {name}": factor(one.unit) for name, one in rig.sensors.items()}
        for name, result in results.items():
            scaled = plain[name] * expected[name]
            if not np.allclose(result, scaled, rtol=1e-6, atol=0, equal_nan=True):
                wrong.append(name)
    return list(dict.fromkeys(wrong))


def check_units(problem: Problem) -> Iterator[Finding]:
    rig = problem.rig
    own = {name: one for name, one in rig.parameters.items() if "." not in name}
    declared = [*own.items(), *rig.State.variables.items(), *(rig.sensors | rig.actuators).items()]
    clean = True
    for name, one in declared:
        parsed = _parsed(one.unit)
        if parsed is None:
            text = f"the unit '{one.unit}' of {name} is not known, and is taken for a plain number."
        elif not math.isclose(parsed[1], 1.0):
            text = f"{name} is in {one.unit}, which is not SI. Nothing is converted for you."
        else:
            continue
        clean = False
        yield Finding("note", "units", one.place.says(text))
    with jax.enable_x64(True):
        wrong = _mismatches(problem)
    equations = place_of(type(rig).derivative if rig.continuous else type(rig).step)
    for name in wrong:
        if sensor := rig.sensors.get(name.removeprefix("sensor ") if " " in name else ""):
            place, text = sensor.place, f"{name} does not come out in '{sensor.unit}'."
        else:
            place = equations.line_with(f"{name}=")
            text = f"the rate of {name} does not come out in '{rig.unit(name) or 1}' per second."
        advice = (
            "A term or a unit is wrong, or a number with a unit is typed in and not a parameter."
        )
        yield Finding("note", "units", place.says(f"{text} {advice}"))
    if clean and not wrong:
        yield Finding("ok", "units", "The equations agree with the declared units.")
