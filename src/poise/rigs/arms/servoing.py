"""The published controller and policy inputs, kept as they were described."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np

import poise
from poise.rigs.arms import cell
from poise.rigs.arms.paths import PERIOD
from poise.rigs.arms.rig import STAND_OFF

DEPTH = STAND_OFF - cell.CUBE / 2
"""To the cube's face, when the Panda is where it should be."""
_NEWEST_WEIGHT = 0.7
_PROPORTIONAL, _DERIVATIVE = np.float32([[0.001, 0.001, 0.25], [0.0005, 0.0005, 0.04]])
_DEAD_BAND = np.float32([7, 7, 0.002])


def image_error(detection: Any) -> Any:
    return detection[:3] - np.float32([0, 0, DEPTH])


def in_world(right: Any, down: Any, ahead: Any) -> Any:
    return jnp.stack([-ahead, right, -down])


class VisualPd(poise.Controller):
    """PD on filtered errors in pixels and depth, at the physics' rate on the latest detection."""

    dead_band: Any

    def reset(self) -> Any:
        return {"filtered": jnp.zeros(3), "error": jnp.zeros(3)}

    def step(self, memory: Any, signals: dict[str, Any], applied: dict[str, Any]) -> Any:
        found = signals["detection"][4] > 0.5
        change = image_error(signals["detection"]) - memory["filtered"]
        filtered = memory["filtered"] + found * _NEWEST_WEIGHT * change
        error = jnp.where(jnp.abs(filtered) < self.dead_band, 0.0, filtered)
        move = found * (_PROPORTIONAL * error + _DERIVATIVE * (error - memory["error"]))
        return {"filtered": filtered, "error": error}, {"displacement": in_world(*move)}


def pd(problem: poise.Problem, dead_band: bool = True) -> VisualPd:
    return VisualPd(_DEAD_BAND * dead_band, period=problem.rig.period)


class PublishedInputs(poise.Features):
    """The 17 inputs. The phase is counted from the start, so it fits only the published path."""

    interval: float = poise.static()
    limit: Any

    def reset(self) -> Any:
        return {"error": jnp.zeros(3), "phase": jnp.zeros(())}

    def step(self, memory: Any, signals: dict[str, Any], applied: dict[str, Any]) -> Any:
        detection, phase = signals["detection"], memory["phase"]
        scales = np.float32([cell.PICTURE[1] / 2, cell.PICTURE[0] / 2, DEPTH])
        error = jnp.where(detection[4] > 0, image_error(detection) / scales, memory["error"])
        blob = jnp.stack(
            [detection[4], detection[3] / math.prod(cell.PICTURE), detection[2] / DEPTH]
        )
        own = signals["flange_velocity"], applied["displacement"] / self.limit
        vector = jnp.concatenate(
            [
                error,
                error - memory["error"],
                blob,
                *own,
                jnp.stack([jnp.sin(phase), jnp.cos(phase)]),
            ]
        )
        phase = poise.wrap(phase + 2 * math.pi * self.interval / PERIOD)
        return {"error": error, "phase": phase}, vector


def published_inputs(problem: poise.Problem, teacher: Any) -> PublishedInputs:
    return PublishedInputs(problem.rig.decision_period, problem.rig.limits("displacement")[1])
