"""The last part of a learned controller: from its network's action to commands."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from poise.control.equilibrium import vector_of
from poise.control.problem import Problem
from poise.core.controller import Part, Signals, static
from poise.core.errors import InputError
from poise.core.layout import Layout, layout_of, names_of, pack, unpack


class CommandMap(Part):
    """command = centre + scale * action, within the limits."""

    layout: Layout = static()
    centre: Any
    scale: Any
    low: Any
    high: Any

    def reset(self) -> Any:
        """The actuators' positions at the start, for a map that counts them."""
        return jnp.zeros(0)

    def followed(self, position: Any, applied: Signals) -> Any:
        return position

    def __call__(self, action: Any, position: Any = None) -> Signals:
        return unpack(jnp.clip(self.centre + self.scale * action, self.low, self.high), self.layout)

    def _action(self, command: Any, position: Any) -> Any:
        return (command - self.centre) / self.scale

    def lesson(self, command: Signals, position: Any) -> tuple[Any, Any]:
        """The action that gives a command, and 1 or -1 where that is at a limit, or else 0."""
        limited, near = jnp.clip(pack(command, self.layout), self.low, self.high), 1e-5 * self.scale
        side = jnp.int8(limited >= self.high - near) - jnp.int8(limited <= self.low + near)
        return self._action(limited, position), side


class PositionMap(CommandMap):
    """The command that takes a rate or increment actuator towards centre + scale * action.

    The position is counted from the commands applied, so it needs no sensor. A network that
    cannot see its actuators learns this far sooner than it learns to integrate.
    """

    reach: Any
    """How far a command of 1 moves the position in a decision."""

    def reset(self) -> Any:
        return jnp.asarray(self.centre)

    def followed(self, position: Any, applied: Signals) -> Any:
        moved = position + self.reach * pack(applied, self.layout)
        return jnp.clip(moved, self.centre - self.scale, self.centre + self.scale)

    def __call__(self, action: Any, position: Any = None) -> Signals:
        command = (self.centre + self.scale * jnp.clip(action, -1, 1) - position) / self.reach
        return unpack(jnp.clip(command, self.low, self.high), self.layout)

    def _action(self, command: Any, position: Any) -> Any:
        return (position + self.reach * command - self.centre) / self.scale


def command_map(
    problem: Problem, period: float | None, *, centred: bool, positions: bool
) -> CommandMap:
    rig, rest = problem.rig, problem.simulator.rest
    layout = layout_of(dict(sorted(rest.command.items())))
    low, high = np.array([rig.limits(name) for name in names_of(layout)]).T
    if not positions:
        centre = vector_of(rest.command, layout) if centred else (low + high) / 2
        scale = np.maximum(np.minimum(high - centre, centre - low), (high - low) / 8)
        return CommandMap(layout, *np.float32([centre, scale, low, high]))
    actuators = [rig.actuators[name] for name in names_of(layout)]
    lowest, highest = np.array([one.travel for one in actuators]).T
    centre = vector_of(rest.inputs, layout)
    if (
        any(one.mode == "absolute" for one in actuators)
        or not np.allclose(centre - lowest, highest - centre)
        or not np.isfinite(highest).all()
    ):
        raise InputError(
            "policy.positions needs rate or increment actuators that rest in the middle of a "
            "declared travel=."
        )
    reach = [period or rig.decision_period if one.mode == "rate" else 1 for one in actuators]
    return PositionMap(layout, *np.float32([centre, highest - centre, low, high, reach]))
