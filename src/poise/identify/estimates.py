"""What the logs say of each parameter: its interval, or why they cannot give one."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from poise.identify.solving import PRIOR, Solver
from poise.identify.validation import Score

LOOSE = 0.35
"""A standard deviation, in the scale of `Unknowns`: its interval spans a factor of four."""
_TANGLED = 50
"""A parameter is also tangled if the others make it this many times less sure, and not sure."""
_UNSURE = 0.05
_Z = 1.96

Status = Literal["fitted", "tangled", "unknown", "doubtful"]


class Estimate(NamedTuple):
    """`status` is "tangled" if only a combination `with_` others is known, "unknown" if the logs
    say nothing of it, and "doubtful" if it rests on readings that the model does not explain."""

    value: float
    interval: tuple[float, float]
    given: float
    unit: str
    status: Status
    with_: tuple[str, ...]
    rests_on: tuple[str, ...]
    """The sensors that tell most about it."""
    at_bound: bool


def alone(solver: Solver) -> np.ndarray:
    """Each parameter's standard deviation, if all the others were known."""
    return (np.diag(solver.linear.curvatures.sum(axis=0)) + PRIOR) ** -0.5


def _covariance(solver: Solver) -> tuple[np.ndarray, np.ndarray]:
    """That which the noise implies, and each standard deviation.

    The second is the larger of that and the scatter between blocks of rows, which allows for
    errors that are correlated because the model is not the rig.
    """
    curvature = solver.linear.curvatures.sum(axis=0) * np.outer(solver.moving, solver.moving)
    curvature += PRIOR * np.eye(len(curvature))
    scale = np.outer(*[np.diag(curvature) ** -0.5] * 2)
    covariance = np.linalg.pinv(curvature * scale, 1e-15, hermitian=True) * scale
    pulls = (solver.linear.pulls * solver.moving)[solver.linear.pulls.any(axis=1)]
    scatter = np.sum(((pulls - pulls.sum(axis=0) / max(len(pulls), 1)) @ covariance) ** 2, axis=0)
    return covariance, np.sqrt(np.maximum(np.diag(covariance), scatter))


def estimates(
    solver: Solver, scores: Mapping[str, Score], *, doubtful: bool = False
) -> dict[str, Estimate]:
    unknowns, entries = solver.unknowns, np.array(solver.evidence.entries)
    (covariance, deviations), names = _covariance(solver), np.array(unknowns.names)
    own = np.sqrt(np.diag(covariance))
    loose = (own > LOOSE) | ((own > _UNSURE) & (own > _TANGLED * alone(solver)))
    linked = (np.abs(covariance) > 0.5 * np.outer(own, own)) & solver.moving & (own > _UNSURE)
    values = unknowns.values(solver.point)
    low, high = (unknowns.values(solver.point + side * _Z * deviations) for side in (-1, 1))
    found = {}
    for k, name in enumerate(unknowns.names):
        told = {x: solver.linear.curvatures[entries == x, k, k].sum() for x in map(str, entries)}
        rests_on = tuple(x for x in told if told[x] > 0.2 * sum(told.values()))
        others = tuple(str(x) for x in names[linked[k]] if x != name) if loose[k] else ()
        status: Status = "tangled" if others else "fitted"
        if doubtful or any(scores[x].grade == "badly" for x in rests_on if x in scores):
            status = "doubtful"
        if not solver.moving[k] or (status == "fitted" and own[k] > 3 * LOOSE):
            status, others, rests_on = "unknown", (), ()
        bounded = values[k] >= unknowns.high[k] or (values[k] <= unknowns.low[k] != 0)
        found[name] = Estimate(
            float(values[k]),
            (float(low[k]), float(high[k])),
            float(unknowns.given[k]),
            solver.evidence.rig.parameters[name].unit,
            status,
            others,
            rests_on,
            bool(bounded and solver.moving[k]),
        )
    return found
