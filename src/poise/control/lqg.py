"""The LQG controller as it runs. `lqg_design` works out its matrices."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from poise.control.curves import InverseCurve
from poise.core.controller import Controller, Part, Signals, static
from poise.core.effects import pushed
from poise.core.layout import Layout, joined, pack, unpack
from poise.core.state import wrap


class Estimator(Part):
    """A Kalman filter of the state and of steady disturbances, which predicts across the delay.

    It tracks s, the state as it was at the oldest reading, and the disturbances. Its matrices act
    on w = [s, the commands since then, powers of the references], all as deviations from rest.
    It is driven by the commands really applied, so saturation cannot wind it up.
    """

    readings: Layout = static()
    commands: Layout = static()
    references: tuple[tuple[str, float, float, int], ...] = static()
    """For each: its name, its value at rest, half its range, and the highest power used."""
    reading_wraps: tuple[bool, ...] = static()
    state_wraps: tuple[bool, ...] = static()
    history: int = static()
    """Commands remembered: the delay in decisions, and one more."""
    reading_at_rest: Any
    command_at_rest: Any
    predict: Any
    expect: Any
    correct: Any
    first: Any
    """Takes the first readings to the first estimate."""
    report: Any
    curves: tuple[InverseCurve, ...] = ()
    """Each turns a reading into what it would be if its sensor were as linear as the model."""

    def reset(self) -> Any:
        return {
            "estimate": jnp.zeros(len(self.predict)),
            "commands": jnp.zeros((self.history, len(self.command_at_rest))),
            "started": jnp.zeros((), bool),
        }

    def step(self, memory: Any, signals: Signals, applied: Signals) -> tuple[Any, Any]:
        """The next memory, and [present state less its target, disturbances, reference powers]."""
        commands = pushed(memory["commands"], pack(applied, self.commands) - self.command_at_rest)
        powers = []
        for name, centre, half_range, degree in self.references:
            share = (signals[name] - centre) * (1 / half_range)
            powers += [share, *(jnp.clip(share, -2, 2) ** k for k in range(2, degree + 1))]
        signals = signals | {one.sensor: one(signals[one.sensor]) for one in self.curves}
        reading = pack(signals, self.readings) - self.reading_at_rest

        def applying(matrix: Any, estimate: Any) -> Any:
            return matrix @ joined([estimate, commands, *powers])

        prior = applying(self.predict, memory["estimate"])
        surprise = _wrapped(reading - applying(self.expect, prior), self.reading_wraps)
        first = self.first @ _wrapped(reading, self.reading_wraps)
        estimate = jnp.where(memory["started"], prior + self.correct @ surprise, first)
        report = applying(self.report, estimate)
        if any(self.state_wraps):  # a whole turn away is the same place
            turns = (report - _wrapped(report, self.state_wraps))[: len(estimate)]
            estimate, report = estimate - turns, _wrapped(report, self.state_wraps)
        return {"estimate": estimate, "commands": commands, "started": jnp.ones((), bool)}, report


def _wrapped(vector: Any, wraps: tuple[bool, ...]) -> Any:
    if not any(wraps):
        return vector
    return jnp.where(np.pad(wraps, (0, len(vector) - len(wraps))), wrap(vector), vector)


class Lqg(Controller):
    """An optimal regulator on an `Estimator`. Cancelling its disturbances is integral action."""

    estimator: Estimator
    gain: Any
    low: Any
    high: Any

    def reset(self) -> Any:
        return self.estimator.reset()

    def step(self, memory: Any, signals: Signals, applied: Signals) -> tuple[Any, Signals]:
        memory, report = self.estimator.step(memory, signals, applied)
        command = jnp.clip(self.estimator.command_at_rest + self.gain @ report, self.low, self.high)
        return memory, unpack(command, self.estimator.commands)
