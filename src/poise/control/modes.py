"""Which modes of a linear model the actuators reach and the sensors see."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from poise.control.equilibrium import DesignError, Unholdable
from poise.control.linear import DesignModel
from poise.core.units import quantity

MARGINAL = 1e-5
"""A discrete pole within this of the unit circle neither grows nor decays, for design."""


class Mode(NamedTuple):
    pole: complex
    """In continuous time, per second."""
    state: str
    """The variable that takes most part in it."""
    unstable: bool
    controllable: bool
    observable: bool

    @property
    def doubling_time(self) -> float:
        return float(np.log(2) / self.pole.real)


def scaled(model: DesignModel) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A, B and C in units of the typical sizes, and the size of each reading."""
    sizes = model.sizes
    readings = np.linalg.norm(model.C * sizes, axis=1)
    readings = np.where(readings > 0, readings, 1.0)
    a = model.A * sizes / sizes[:, None]
    return (
        a,
        model.B * model.authority / sizes[:, None],
        model.C * sizes / readings[:, None],
        readings,
    )


def modes(model: DesignModel) -> list[Mode]:
    """Every mode, the fastest growing first, by the Popov-Belevitch-Hautus rank test."""
    a, b, c, _ = scaled(model)
    found = []
    for pole in np.linalg.eigvals(a):
        shifted = (a - pole * np.eye(len(a))) * model.pace
        left, reach, _ = np.linalg.svd(np.hstack([shifted, b * model.pace]))
        _, sight, right = np.linalg.svd(np.vstack([shifted, c]))
        controllable, observable = reach[-1] > 1e-7, sight[-1] > 1e-7
        shape = left[:, -1] if not controllable else right[-1]
        if controllable and observable:
            shape = np.linalg.svd(shifted)[2][-1]
        rate = complex(np.log(complex(pole) or 1e-30)) / model.period
        state = model.states[int(np.argmax(np.abs(shape) * np.linspace(1, 0.99, len(a))))]
        found.append(
            Mode(rate, state, abs(pole) > 1 + MARGINAL, bool(controllable), bool(observable))
        )
    return sorted(found, key=lambda mode: -mode.pole.real)


def require_stabilisable(model: DesignModel) -> None:
    """Name the mode or the goal that rules out a linear controller, if there is one."""
    if not all(np.isfinite(matrix).all() for matrix in (model.A, model.B, model.C)):
        raise DesignError("The equations have no finite slope at the goal, so no linear model.")
    for mode in modes(model):
        if mode.unstable and not (mode.controllable and mode.observable):
            lack = "no sensor sees it" if mode.controllable else "no actuator acts on it"
            raise Unholdable(
                f"The rig cannot be stabilised: a mode in '{mode.state}' doubles every "
                f"{quantity(mode.doubling_time, 's')}, and {lack}."
            )
    a, b, _, _ = scaled(model)
    step = (a - np.eye(len(a))) / max(np.abs(a - np.eye(len(a))).max(), 1e-30)
    reached = np.hstack([np.linalg.matrix_power(step, k) @ b for k in range(len(a))])
    if not np.any(model.goals * model.sizes @ reached):
        raise DesignError("No actuator has any effect on the goal, near the equilibrium.")


def require_holdable(models: Sequence[DesignModel]) -> None:
    """Stop only if every model, the tangent and the secant, has a mode that cannot be held."""
    errors = []
    for model in models:
        try:
            require_stabilisable(model)
        except DesignError as error:
            errors.append(error)
    if len(errors) == len(models):
        raise errors[-1]
