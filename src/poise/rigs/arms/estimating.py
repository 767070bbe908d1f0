"""A Kalman filter on the cube's motion, and the controller and policy inputs that use it."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

import poise
from poise.rigs.arms import cell
from poise.rigs.arms.servoing import DEPTH, in_world

_BRIDGED, _FADE = 0.2, 0.4
"""Seconds for which a lost target is followed blindly, and that stopping or starting takes."""
_FIRST_SPREADS = np.float32([0.3, 0.2, 1.0])


class Tuning(NamedTuple):
    jerk: float
    """Base-10 logarithm of the cube's random jerk across the view, in m^2/s^5."""
    depth_jerk: float
    least_noise: float
    """Base-10 logarithm of the least noise to assume, in metres."""
    forgetting: float
    """A second, of the cube's acceleration."""
    gain: float
    """A second, on the error."""
    lead: float
    """Seconds by which the velocity is fed forward."""


SEARCHED = Tuning(-0.4523, -0.7151, -3.0953, 1.6048, 17.9304, -0.0126)
"""From `benchmarks/arms_kalman_search.py`."""


class CubeFilter(poise.Features):
    """For each axis: the cube's offset from where it should be, its velocity and acceleration.

    It learns the noise from the readings' second differences, so one tuning serves every profile.
    """

    interval: float = poise.static()
    tuning: Any
    limit: Any

    def reset(self) -> Any:
        return {
            "estimate": jnp.zeros((3, 3)),
            "covariance": jnp.broadcast_to(np.diag(_FIRST_SPREADS**2)[..., None], (3, 3, 3)),
            "velocity": jnp.zeros(3),
            "recent": jnp.zeros((2, 3)),
            "noise": jnp.full(3, 1e-5),
            "run": jnp.zeros(()),
            "blind": jnp.zeros(()),
            "gate": jnp.ones(()),
        }

    def step(self, memory: Any, signals: dict[str, Any], applied: dict[str, Any]) -> Any:
        tuning, dt, velocity = Tuning(*self.tuning), self.interval, signals["flange_velocity"]
        right, down, depth, _, flag = signals["detection"]
        found = jnp.float32(flag > 0.5)
        kept, fading = 1 - jnp.abs(tuning.forgetting) * dt, memory["blind"] > _BRIDGED

        def advanced(rows: Any) -> Any:
            offset, speed, acceleration = rows
            return jnp.stack(
                [
                    offset + dt * (speed + dt / 2 * acceleration),
                    speed + dt * acceleration,
                    kept * acceleration,
                ]
            )

        own = dt * (velocity + memory["velocity"]) / 2
        estimate = advanced(memory["estimate"]) - np.float32([[1], [0], [0]]) * own
        jerk = 10 ** jnp.stack([tuning.depth_jerk, tuning.jerk, tuning.jerk])
        covariance = advanced(advanced(memory["covariance"]).swapaxes(0, 1))
        covariance += np.diag(np.float32([0, 0, dt]))[..., None] * jerk
        # A cube that has long been out of sight may be anywhere, doing anything.
        estimate *= jnp.where(fading, np.float32([[1], [0.9], [0.9]]), 1.0)
        covariance = jnp.where(fading, self.reset()["covariance"], covariance)

        scale = (DEPTH - estimate[0, 0]) / cell.FOCAL_LENGTH
        seen, recent = in_world(right * scale, down * scale, depth - DEPTH), memory["recent"] - own
        bend = jnp.minimum((seen - 2 * recent[0] + recent[1]) ** 2 / 6, 0.01)
        noise = memory["noise"] + 0.06 * found * (memory["run"] >= 2) * (bend - memory["noise"])
        surprise = found * (seen - estimate[0])
        gain = found * covariance[0] / (covariance[0, 0] + noise + 100**tuning.least_noise)
        estimate, covariance = (
            estimate + gain * surprise,
            covariance - gain[:, None] * covariance[0],
        )
        blind = (1 - found) * jnp.minimum(memory["blind"] + dt, 1.0)
        memory = {
            "estimate": estimate,
            "covariance": (covariance + covariance.swapaxes(0, 1)) / 2,
            "velocity": velocity,
            "recent": jnp.stack([seen, recent[0]]),
            "noise": noise,
            "run": found * jnp.minimum(memory["run"] + 1, 2),
            "blind": blind,
            "gate": jnp.clip(memory["gate"] + jnp.where(blind > _BRIDGED, -dt, dt) / _FADE, 0, 1),
        }
        parts = [estimate, velocity, applied["displacement"] / self.limit, gain[0] * surprise]
        return memory, jnp.concatenate([*parts, jnp.sqrt(noise), found], axis=None)

    def gate(self, memory: Any) -> Any:
        return memory["gate"]


class KalmanTracker(poise.Controller):
    """The cube's velocity fed forward, and feedback on its offset."""

    filter: CubeFilter
    reach_time: Any

    def reset(self) -> Any:
        return self.filter.reset()

    def step(self, memory: Any, signals: dict[str, Any], applied: dict[str, Any]) -> Any:
        memory, _ = self.filter.step(memory, signals, applied)
        tuning, (offset, speed, acceleration) = Tuning(*self.filter.tuning), memory["estimate"]
        move = self.reach_time * (tuning.gain * offset + speed + tuning.lead * acceleration)
        return memory, {
            "displacement": memory["gate"] * jnp.clip(move, -self.filter.limit, self.filter.limit)
        }


def kalman(problem: poise.Problem, tuning: Tuning = SEARCHED) -> KalmanTracker:
    rig = problem.rig
    estimator = CubeFilter(rig.decision_period, tuple(tuning), rig.limits("displacement")[1])
    return KalmanTracker(estimator, rig.values["reach_time"])
