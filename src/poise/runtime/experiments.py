"""What an experiment is, and the excitation that one adds to a controller's commands."""

import dataclasses
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import numpy as np

from .options import Between, Positive

HELD, LEAVES = "held.", "leaves."
"""Before a state variable's name: the log's columns that say where it was held, and to which
side, -1 or 1, it was free to move."""
_SIZES = {"excite": 0.1, "steps": 0.5, "ramp": 0.5}
_FADE = 8
"""Levels over which an excitation grows to its full size, so that the controller catches first."""
MAX_SECONDS = 86_400


@dataclass(frozen=True)
class Experiment:
    """A way to stir a rig for `poise fit`.

    Args:
        kind: "excite" adds random levels to the controller's commands. With no controller,
            "steps" goes through random levels, and "ramp" rises steadily.
        size: For "excite", a share of half the actuator's range; by default 0.1. Otherwise the
            share of the way from its safe value to its limits; by default 0.5.
        seconds: Of the whole excitation, or of each trial. By default 2,000 decisions.
        dwell: Mean seconds a level. By default 5 decisions for "excite", and 50 for "steps".
        held: State variables that a hand or a spacer keeps at known values. A list gives a trial
            for each of its values.
        leaves: The first of them only rests there, and can go "below" or "above" that value.
        watch, jump: A trial ends once this reading has changed by this much within a twentieth of
            `seconds`.
        ask: What to do before a trial. `{NAME}` stands for the held value.
    """

    kind: Literal["excite", "steps", "ramp"] = "excite"
    size: Annotated[float, Between(0, 1)] | None = None
    seconds: Annotated[float, Between(1e-9, MAX_SECONDS)] | None = None
    dwell: Positive | None = None
    held: dict[str, Any] = field(default_factory=dict)
    leaves: Literal["below", "above"] | None = None
    watch: str | None = None
    jump: Positive | None = None
    ask: str = ""

    def as_table(self) -> dict[str, Any]:
        return {key: value for key, value in dataclasses.asdict(self).items() if value is not None}

    def filled(self, period: float) -> tuple[float, float, int]:
        """The size, the seconds, and the decisions a level."""
        dwell = round((self.dwell or period * (5 if self.kind == "excite" else 50)) / period)
        size = _SIZES[self.kind] if self.size is None else self.size
        return size, self.seconds or min(2000 * period, 3600.0), max(dwell, 1)

    def trials(self) -> list[dict[str, float]]:
        """The held values of each."""
        columns = np.broadcast_arrays(*map(np.atleast_1d, self.held.values()), [0])
        return [
            dict(zip(self.held, map(float, row), strict=False))
            for row in zip(*columns, strict=True)
        ]

    def problems(self, variables: Mapping[str, str] | None, signals: list[str]) -> Iterator[str]:
        if self.kind not in _SIZES or self.leaves not in (None, "below", "above"):
            yield f"kind is one of {', '.join(_SIZES)}, and leaves is below or above."
        if not 0 <= (self.size or 0) <= 1:
            yield f"size must be from 0 to 1, not {self.size}."
        for name, given in self.held.items():
            values = given if isinstance(given, list | tuple) else [given]
            if variables is not None and name not in variables:
                yield f"held: there is no state variable '{name}', only {', '.join(variables)}."
            elif not values or not all(type(x) in (int, float) and abs(x) < 1e30 for x in values):
                yield f"held.{name} must be a number or a list of numbers, not {given!r}."
        if len({len(x) for x in self.held.values() if isinstance(x, list | tuple)} - {1}) > 1:
            yield "the lists in held must have the same length."
        if self.kind == "excite" and (self.held or self.watch):
            yield 'held and watch are for the kinds "steps" and "ramp".'
        if self.leaves and not self.held:
            yield "leaves needs a variable that is held."
        if (self.watch is None) != (self.jump is None):
            yield "watch and jump go together."
        elif self.watch is not None and self.watch not in signals:
            yield f"watch: there is no signal '{self.watch}'. There are: {', '.join(signals)}."


def levels(shape: tuple[int, ...], dwell: int, seed: int, *, binary: bool) -> Iterator[Any]:
    """A level from -1 to 1 for each decision. Each lasts a random time, to stir many rates."""
    generator = np.random.default_rng(seed)
    while True:
        level = generator.choice([-1.0, 1.0], shape) if binary else generator.uniform(-1, 1, shape)
        for _ in range(generator.integers(1, 2 * dwell, endpoint=dwell == 1)):
            yield level


class Excitation:
    """Bounded offsets for one episode. That of a rate or an increment is bounded as a position."""

    def __init__(self, sizes: Mapping[str, Any], dwell: int, episode: int) -> None:
        self._sizes, self._fade, self._steps = sizes, _FADE * dwell, 0
        self._levels = {
            name: levels(np.shape(size), dwell, 1000 * episode + index, binary=True)
            for index, (name, size) in enumerate(sizes.items())
        }
        self._last: dict[str, Any] = dict.fromkeys(sizes, 0.0)

    def offsets(self, moving: Container[str]) -> dict[str, Any]:
        """For the next step. `moving` names the rates and increments."""
        self._steps += 1
        found, share = {}, min(self._steps / self._fade, 1.0)
        for name, size in self._sizes.items():
            level = share * size * next(self._levels[name])
            found[name] = level - self._last[name] if name in moving else level
            self._last[name] = level
        return found
