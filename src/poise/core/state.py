"""The variables that say where a rig is."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp

from poise.core.errors import InputError, Place, caller, unknown


@dataclass(frozen=True)
class Variable:
    """The declaration of one state variable. Make it with `variable` or `angle`."""

    unit: str
    low: float
    high: float
    near: float
    clamp: bool
    wraps: bool
    shape: tuple[int, ...]
    place: Place = field(default_factory=caller)

    def __post_init__(self) -> None:
        if not all(isinstance(end, int | float) for end in (self.low, self.high, self.near)):
            raise InputError("the limits of a state variable must be plain numbers.")
        if not self.low < self.high:
            raise InputError(f"low ({self.low:g}) must be below high ({self.high:g}).")

    @property
    def limited(self) -> bool:
        return math.isfinite(self.low) or math.isfinite(self.high)


def variable(
    unit: str = "",
    *,
    low: float = -math.inf,
    high: float = math.inf,
    clamp: bool = False,
    near: float | None = None,
    shape: tuple[int, ...] = (),
) -> Any:
    """Declare a state variable.

    An episode fails outside `low` to `high`; with `clamp` the variable stops there instead.
    The search for an equilibrium begins at `near`: by default the middle of the limits, or 0.
    """
    if near is None and isinstance(low, int | float) and isinstance(high, int | float):
        near = (low + high) / 2 if math.isfinite(high - low) else min(max(0.0, low), high)
    return Variable(unit, low, high, near or 0.0, clamp, False, shape)


def angle(*, near: float = 0.0, shape: tuple[int, ...] = ()) -> Any:
    """Declare an angle in radians that can go all the way round. Readings and errors wrap."""
    return Variable("rad", -math.inf, math.inf, near, False, True, shape)


def wrap(angle: Any) -> Any:
    """The same direction, from -pi up to pi."""
    return angle - 2 * math.pi * jnp.floor(angle / (2 * math.pi) + 0.5)


class State:
    """A value for each declared variable. The same class holds their rates of change."""

    variables: ClassVar[dict[str, Variable]] = {}

    def __init_subclass__(cls) -> None:
        own = {name: one for name, one in vars(cls).items() if isinstance(one, Variable)}
        cls.variables = cls.variables | own
        jax.tree_util.register_pytree_node(
            cls,
            lambda state: ([vars(state)[name] for name in cls.variables], None),
            lambda _, leaves: cls(**dict(zip(cls.variables, leaves, strict=True))),
        )

    def __init__(self, *unnamed: Any, **values: Any) -> None:
        if unnamed:
            example = ", ".join(f"{name}=..." for name in self.variables)
            raise InputError(f"give each variable by name: State({example}).")
        for name in values.keys() - self.variables.keys():
            raise InputError(unknown("The state", "variable", name, self.variables))
        if missing := [name for name in self.variables if name not in values]:
            raise InputError(f"the state needs a value for {', '.join(map(repr, missing))} too.")
        vars(self).update(values)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(unknown("The state", "variable", name, self.variables))

    def __setattr__(self, name: str, value: Any) -> None:
        raise InputError(f"a state cannot be changed in place. Use state.replace({name}=...).")

    def __getitem__(self, name: str) -> Any:
        if not isinstance(name, str):
            first = next(iter(self.variables))
            raise InputError(f"the state's variables have names, as in state.{first}.")
        return getattr(self, name)

    def __repr__(self) -> str:
        return f"State({', '.join(f'{name}={self[name]}' for name in self.variables)})"

    def replace(self, **values: Any) -> Self:
        return type(self)(**(vars(self) | values))

    @classmethod
    def filled(cls, values: Mapping[str, Any]) -> Self:
        """A state of float arrays in the declared shapes, at `near` where no value is given."""
        given = {name: one.near for name, one in cls.variables.items()} | dict(values)
        state = cls(**given)
        return cls(
            **{
                name: jnp.broadcast_to(jnp.asarray(state[name], jnp.result_type(float)), one.shape)
                for name, one in cls.variables.items()
            }
        )

    def clipped(self, *, only_clamped: bool = False) -> Self:
        """The nearest state within the limits."""
        return self.replace(
            **{
                name: jnp.clip(self[name], one.low, one.high)
                for name, one in self.variables.items()
                if one.limited and (one.clamp or not only_clamped)
            }
        )

    def outside_limits(self) -> Any:
        outside = jnp.zeros((), bool)
        for name, one in self.variables.items():
            if one.limited and not one.clamp:
                outside |= jnp.any((self[name] < one.low) | (self[name] > one.high))
        return outside
