"""A user's plain function as a controller."""

import ast
import functools
import inspect
import linecache
import sys
from collections.abc import Callable, Mapping
from types import CodeType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from poise.core.controller import BRIEFING, Controller, Signals, static
from poise.core.errors import InputError, unknown
from poise.core.layout import Layout

EXTRAS = ("memory", "dt", "applied", BRIEFING)
"""What a function may ask for besides signals."""


@functools.cache
def _assigned_in(file: str, code: CodeType) -> set[str] | None:
    """The attributes that a function's file assigns to anywhere, if its text is to be had."""
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except SyntaxError:
        return None
    targets = (node for node in ast.walk(tree) if isinstance(node, ast.Attribute))
    return {node.attr for node in targets if isinstance(node.ctx, ast.Store)} if tree.body else None


class Memory:
    """A function's own variables. One that it has not set yet reads as 0."""

    def initially(self, **values: Any) -> None:
        """Give variables the values that they have in the first step, such as an array."""
        own = vars(self)
        for name, value in values.items():
            begun = own.get(f"{name}_begun", False)
            if isinstance(begun, bool):
                own[name] = own[name] if begun else value
            else:
                own[name] = jnp.where(begun, own[name], value)
            own[f"{name}_begun"] = True

    def __getattr__(self, name: str) -> float:
        if name.startswith("__"):
            raise AttributeError(name)
        code = sys._getframe(1).f_code
        assigned = _assigned_in(code.co_filename, code) if name in code.co_names else None
        if assigned is not None and name not in assigned:
            raise InputError(f"memory.{name} is read, but assigned nowhere in this file.")
        return 0.0


def wanted_by(
    function: Callable[..., Any], signals: Mapping[str, Any], extras: tuple[str, ...]
) -> tuple[str, ...]:
    """The names of the arguments that a function is to be called with."""
    names: list[str] = []
    for name, declared in inspect.signature(function).parameters.items():
        if declared.kind is declared.VAR_KEYWORD:
            names += [signal for signal in signals if signal not in names]
        elif name in signals or name in extras:
            names.append(name)
        elif declared.default is declared.empty and declared.kind is not declared.VAR_POSITIONAL:
            raise InputError(unknown("The rig", "signal", name, [*signals, *extras]))
    return tuple(names)


def as_commands(result: Any, commands: Layout) -> Signals:
    """What a function returned, by name: a dict, one value, or a value for each actuator."""
    names = [name for name, _ in commands]
    if isinstance(result, Mapping):
        for name in result.keys() - set(names):
            raise InputError(unknown("The rig", "actuator", name, names))
        values = [result.get(name) for name in names]
    elif len(names) == 1:
        values = [result]
    else:
        values = list(result) if isinstance(result, tuple | list) or np.ndim(result) else [result]
    if len(values) != len(names) or any(value is None for value in values):
        raise InputError(f"the controller must return a value for {' and '.join(names)}.")
    found = {}
    for (name, shape), value in zip(commands, values, strict=True):
        if shape or not isinstance(value, float):
            traced = any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(value))
            value = (jnp if traced else np).asarray(value, np.float32)
            if value.size != np.prod(shape):
                raise InputError(f"{name} must have shape {shape}, not {value.shape}.")
            value = value.reshape(shape)
        found[name] = value
    return found


class FunctionController(Controller):
    """A function that JAX can trace."""

    function: Callable[..., Any] = static()
    arguments: tuple[str, ...] = static()
    commands: Layout = static()
    interval: float = static()
    remembered: Layout = static(default=())

    def reset(self) -> Any:
        return {name: jnp.zeros(shape) for name, shape in self.remembered}

    def step(self, memory: Any, signals: Signals, applied: Signals) -> tuple[Any, Signals]:
        own = Memory()
        vars(own).update(memory)
        offered = {"memory": own, "dt": self.interval, "applied": applied} | signals
        result = self.function(**{name: offered[name] for name in self.arguments})
        memory = {name: jnp.asarray(value, jnp.float32) for name, value in vars(own).items()}
        commands = as_commands(result, self.commands)
        return memory, {name: jnp.asarray(value, jnp.float32) for name, value in commands.items()}
