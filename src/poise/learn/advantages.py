"""Generalised advantage estimation."""

from typing import Any

import jax
import jax.numpy as jnp


def advantages(
    reward: Any, values: Any, terminal: Any, live: Any, discount: Any, smoothing: Any
) -> Any:
    """Each step's advantage; `values` has one more step than the rest.

    After an episode's last step comes one that is not `live`, whose value is that of the final
    state. A time-out counts that value, a `terminal` step does not, and neither looks further.
    """

    def back(later: Any, step: tuple[Any, ...]) -> tuple[Any, Any]:
        reward, value, next_value, terminal, live = step
        surprise = reward + discount * jnp.where(terminal, 0.0, next_value) - value
        advantage = jnp.where(live, surprise + discount * smoothing * later, 0.0)
        return advantage, advantage

    steps = (reward, values[:-1], values[1:], terminal, live)
    return jax.lax.scan(back, jnp.zeros_like(values[0]), steps, reverse=True)[1]
