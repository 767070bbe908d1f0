"""What happened in a step or an episode, and figures taken from it."""

from typing import Any, Literal, NamedTuple

import equinox as eqx
import jax.numpy as jnp


class Step(NamedTuple):
    """One decision and its consequence, in true values."""

    time: Any
    """Seconds from the episode's start to the end of this step."""
    before: Any
    """The state at the decision."""
    state: Any
    """The state after it."""
    reference: dict[str, Any]
    errors: dict[str, Any]
    """For each goal, its quantity in `state` less its target."""
    command: dict[str, Any]
    """The commands, within their limits."""
    previous: dict[str, Any]
    """The commands before those."""
    failed: Any
    finished: Any


class Trace(NamedTuple):
    """An episode: each array has one row a decision. Rows after its end are not `live`."""

    steps: Step
    signals: dict[str, Any]
    reward: Any
    live: Any
    diverged: Any

    @property
    def failed(self) -> Any:
        return jnp.any(self.steps.failed & self.live)

    @property
    def finished(self) -> Any:
        return jnp.any(self.steps.finished & self.live)

    def mean(self, values: Any, after: Any = 0.0) -> Any:
        """The mean of a series over the live steps that end later than `after` seconds."""
        counted = self.live & (self.steps.time > after)
        each = jnp.mean(jnp.reshape(values, (len(counted), -1)).astype(jnp.float32), axis=1)
        return jnp.sum(jnp.where(counted, each, 0.0)) / jnp.sum(counted)

    def last_time(self, condition: Any) -> Any:
        """The end of the last live step in which `condition` held, or 0 if it never did."""
        return jnp.max(jnp.where(condition & self.live, self.steps.time, 0.0))


class Metric(eqx.Module):
    """One episode's figure, and how to sum it up over many.

    A figure `over` "survivors" leaves out the episodes that failed, and is missing if all did.
    """

    value: Any
    unit: str = eqx.field(static=True, default="")
    summary: Literal["mean", "median", "max", "sum"] = eqx.field(static=True, default="mean")
    over: Literal["survivors", "all"] = eqx.field(static=True, default="survivors")
