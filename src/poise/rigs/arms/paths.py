"""The leader's paths, as offsets from their centre at each tick."""

from collections.abc import Callable
from typing import Any

import numpy as np

_REACH = np.array([0.08, 0.125, 0.125])
PERIOD = 5.0
TOP_SPEED = 2 * np.pi / PERIOD * np.hypot(_REACH[1], _REACH[2])
"""Of the published path: where its eight crosses the middle."""
_SETTING_OFF = 0.4
"""Seconds in which the leader gets from the centre onto its path."""


def _published(time: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    phase = 2 * np.pi * time / PERIOD
    rise = np.where(time // PERIOD % 2, np.sin(2 * phase) / 2, np.sin(phase))
    return _REACH * np.column_stack([np.sin(phase), np.cos(phase), rise])


def _within_speed(path: np.ndarray, time: np.ndarray, share: float) -> np.ndarray:
    fastest = np.linalg.norm(np.diff(path, axis=0), axis=1).max() / time[1]
    return path * min(share * TOP_SPEED / fastest, 1.0)


def _random(time: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Three waves on each axis. Training sees only these."""
    rates, phases = generator.uniform(0.5, 3.0, (3, 3)), generator.uniform(0, 2 * np.pi, (3, 3))
    sizes = generator.dirichlet([0.5] * 3, 3) * _REACH[:, None]
    path = np.sum(sizes * np.sin(np.float32(rates * time[:, None, None] + phases)), axis=2)
    return _within_speed(1.2 * path, time, generator.uniform(0.8, 1.2))


_SHAPES: dict[str, Callable[[np.ndarray], Any]] = {
    "square": lambda p: (np.tanh(2 * np.cos(p)), np.tanh(2 * np.sin(p))),
    "triangle": lambda p: (
        0.8 * np.cos(p) + 0.2 * np.cos(2 * p),
        0.8 * np.sin(p) - 0.2 * np.sin(2 * p),
    ),
    "clover": lambda p: (np.cos(1.5 * p) * np.cos(p / 2), np.cos(1.5 * p) * np.sin(p / 2)),
    "spiral": lambda p: (0.6 + 0.4 * np.sin(p / 4)) * np.array([np.cos(p), np.sin(p)]),
    "stop and go": lambda p: (np.sin(p) ** 3, np.sin(p / 2) ** 3),
}


def _unseen(time: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """One of the shapes, turned anyhow, with a period of 3.5 to 7 s and a depth of its own."""
    shape, turn = (
        list(_SHAPES.values())[generator.integers(len(_SHAPES))],
        generator.uniform(0, 2 * np.pi),
    )
    phase, depth = 2 * np.pi * (time / generator.uniform(3.5, 7, (2, 1)) + generator.random((2, 1)))
    across, up = shape(phase)
    turned = np.cos(turn) * across - np.sin(turn) * up, np.sin(turn) * across + np.cos(turn) * up
    return _within_speed(
        _REACH * np.column_stack([np.sin(depth), *np.clip(turned, -1.3, 1.3)]), time, 1.0
    )


PATHS = {"random": _random, "published": _published, "unseen": _unseen}


def path(kind: str, time: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    begun = np.minimum(time / _SETTING_OFF, 1.0)[:, None]
    return np.float32(PATHS[kind](time, generator) * begun**2 * (3 - 2 * begun))
