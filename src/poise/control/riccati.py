"""Optimal gains in discrete time."""

import numpy as np
from numpy.typing import ArrayLike

from poise.control.equilibrium import DesignError


def _solution(a: ArrayLike, b: ArrayLike, q: ArrayLike, r: ArrayLike) -> np.ndarray:
    from scipy.linalg import solve_discrete_are  # slow to import, and a saved policy needs none

    try:
        return np.asarray(solve_discrete_are(a, b, q, r))
    except (np.linalg.LinAlgError, ValueError) as error:
        raise DesignError(
            "No stabilising gain exists for this model and these weights. `poise check` names "
            "any mode that the actuators cannot reach or the sensors cannot see."
        ) from error


def lqr_gain(a: ArrayLike, b: ArrayLike, q: ArrayLike, r: ArrayLike) -> np.ndarray:
    """The K for which u = -K x minimises the sum of x'Qx + u'Ru, where x+ = A x + B u."""
    a, b, q, r = (np.atleast_2d(matrix) for matrix in (a, b, q, r))
    cost = _solution(a, b, q, r)
    return np.asarray(np.linalg.solve(r + b.T @ cost @ b, b.T @ cost @ a))


def correction_gain(prior: np.ndarray, c: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The L in x = prior + L (y - C prior), from the covariances of the prior and the noise."""
    return np.asarray(np.linalg.solve(c @ prior @ c.T + noise, c @ prior).T)


def kalman_gain(a: np.ndarray, c: np.ndarray, process: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The steady-state `correction_gain`, from the covariances of process and sensor noise."""
    return correction_gain(_solution(a.T, c.T, (process + process.T) / 2, noise), c, noise)
