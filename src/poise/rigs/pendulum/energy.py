"""The classical swing-up: pump energy, then catch."""

from typing import Any

import jax.numpy as jnp
import numpy as np

import poise


class EnergySwingUp(poise.Controller):
    """Drives the energy to that of resting upright, and hands over to LQR near the top."""

    inertia: Any
    weight_torque: Any
    damping: Any
    limit: Any
    gain: Any
    pump: Any
    """Torque for each unit of energy missing and each rad/s."""
    surplus: Any
    """Energy aimed at beyond upright's, as a share of `weight_torque`."""
    catch: Any
    """The angle within which LQR takes over."""

    def step(self, memory: Any, signals: dict[str, Any], applied: dict[str, Any]) -> Any:
        angle, velocity = signals["angle"], signals["velocity"]
        energy = self.inertia * velocity**2 / 2 + self.weight_torque * (jnp.cos(angle) - 1)
        missing = self.surplus * self.weight_torque - energy
        direction = jnp.where(velocity < 0, -1.0, 1.0)
        swing = self.pump * missing * direction + self.damping * velocity
        hold = -self.gain[0] * angle - self.gain[1] * velocity
        torque = jnp.where(jnp.abs(angle) < self.catch, hold, swing)
        return memory, {"torque": jnp.clip(torque, -self.limit, self.limit)}


def energy(
    problem: poise.Problem, pump: float = 4.0, surplus: float = 0.0, catch: float = 0.6
) -> EnergySwingUp:
    """The LQR's weights are the task's own costs."""
    rig, model = problem.rig, problem.model
    gain = poise.lqr_gain(model.A[:2, :2], model.B[:2], np.diag([1.0, 0.1]), 1e-3)[0]
    physics = rig.inertia, rig.weight_torque, rig.damping, rig.max_torque
    return EnergySwingUp(*physics, gain.astype(np.float32), pump, surplus, catch)
