"""The fixed-step integrator."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax

Tree = TypeVar("Tree")


def runge_kutta(rate: Callable[[Tree], Tree], start: Tree, period: Any, substeps: Any) -> Tree:
    """Advance by `period` in equal steps of the classical fourth-order method."""
    size = period / substeps

    def moved(state: Tree, slope: Tree, time: Any) -> Tree:
        return jax.tree.map(lambda value, change: value + time * change, state, slope)

    def substep(_: Any, state: Tree) -> Tree:
        first = rate(state)
        second = rate(moved(state, first, size / 2))
        third = rate(moved(state, second, size / 2))
        fourth = rate(moved(state, third, size))
        slope = jax.tree.map(lambda a, b, c, d: a + 2 * (b + c) + d, first, second, third, fourth)
        return moved(state, slope, size / 6)

    return jax.lax.fori_loop(0, substeps, substep, start)
