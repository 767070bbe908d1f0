"""State variables that an experiment holds in place, by hand or on a spacer."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from poise.core.layout import Layout, names_of
from poise.core.state import State
from poise.runtime.experiments import HELD, LEAVES


def state_layout(state: type[State]) -> Layout:
    return tuple((name, one.shape) for name, one in state.variables.items())


def holdable(state: type[State]) -> dict[str, str]:
    """The unit of each variable that is one number."""
    return {name: one.unit for name, one in state.variables.items() if not one.shape}


class Restraint(NamedTuple):
    """Each field has an entry for each number of the state."""

    held: Any
    """NaN where it is free."""
    leaves: Any
    """-1 or 1 for a variable that only rests on a stop. Once it is off that, all are free."""

    def applied(self, state: Any) -> Any:
        lifted = jnp.any((state - self.held) * self.leaves > 0)
        return jnp.where(jnp.isnan(self.held) | lifted, state, self.held)

    @property
    def fixed(self) -> Any:
        """Which numbers cannot move at all."""
        return (self.held == self.held) & ~(self.leaves != 0).any(axis=-1, keepdims=True)


def restraint_of(state: type[State], columns: Mapping[str, Any]) -> Restraint:
    """From a row of an experiment's log."""
    names = names_of(state_layout(state))
    held = np.array([columns.get(HELD + name, math.nan) for name in names], float)
    leaves = np.nan_to_num([float(columns.get(LEAVES + name, 0.0)) for name in names])
    return Restraint(held, np.where(np.isnan(held), 0.0, np.sign(leaves)))
