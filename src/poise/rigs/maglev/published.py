"""The published project's controller and policy inputs, kept as they were described."""

from typing import Any

import jax.numpy as jnp
import numpy as np

import poise

_NEWEST_WEIGHT = 0.25


def _blank() -> dict[str, Any]:
    return {"gap": jnp.zeros(()), "speed": jnp.zeros(()), "started": jnp.zeros((), bool)}


def _filtered(memory: dict[str, Any], gap: Any, interval: float) -> dict[str, Any]:
    """The speed as firmware would find it: differences of the gap, through a low-pass filter."""
    difference = jnp.where(memory["started"], gap - memory["gap"], 0.0) / interval
    speed = memory["speed"] + _NEWEST_WEIGHT * (difference - memory["speed"])
    return {"gap": gap, "speed": speed, "started": jnp.ones((), bool)}


class MaglevLqr(poise.Controller):
    """State feedback with one gain, about an operating point that follows the setpoint."""

    interval: float = poise.static()
    gain: Any
    current_per_gap: Any
    voltage_per_gap: Any
    limits: Any

    def reset(self) -> Any:
        return _blank()

    def step(self, memory: Any, signals: dict[str, Any], applied: dict[str, Any]) -> Any:
        memory, setpoint = _filtered(memory, signals["gap"], self.interval), signals["setpoint"]
        voltage = (
            self.voltage_per_gap * setpoint
            - self.gain[0] * (signals["gap"] - setpoint)
            - self.gain[1] * memory["speed"]
            - self.gain[2] * (signals["current"] - self.current_per_gap * setpoint)
        )
        return memory, {"voltage": jnp.clip(voltage, *self.limits)}


def lqr(problem: poise.Problem) -> MaglevLqr:
    model, rest = problem.model, problem.equilibrium
    weights = np.diag([1e6, 100.0, 1.0])
    gain = poise.lqr_gain(model.A[:3, :3], model.B[:3], weights, 0.1)[0]
    return MaglevLqr(
        model.period,
        gain.astype(np.float32),
        float(rest.state.current / rest.state.gap),
        float(rest.command["voltage"] / rest.state.gap),
        problem.rig.limits("voltage"),
    )


class MaglevInputs(poise.Features):
    """The gap's and the current's errors, relative to the operating point, and the speed."""

    interval: float = poise.static()
    current_per_gap: Any

    def reset(self) -> Any:
        return _blank()

    def step(self, memory: Any, signals: dict[str, Any], applied: dict[str, Any]) -> Any:
        memory, setpoint = _filtered(memory, signals["gap"], self.interval), signals["setpoint"]
        current = signals["current"] / (self.current_per_gap * setpoint) - 1
        return memory, jnp.stack([signals["gap"] / setpoint - 1, memory["speed"], current])


def inputs(problem: poise.Problem, teacher: Any) -> MaglevInputs:
    rest = problem.equilibrium.state
    return MaglevInputs(problem.rig.decision_period, float(rest.current / rest.gap))
