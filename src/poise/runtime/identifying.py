"""How a ball in a picture answers the actuators, and what wiring would explain that.

The fit is to x'' = pull u(t - lag) + drift - damping x', seen as x + shift u(t - lag), where u is
the actuators' positions. Export fits the model in the same way, and the two results are compared.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

_WINDOW = 1.3
"""Seconds over which the fit must predict. Each window has its own first place and speed."""
_DAMPINGS = (0.001, 0.3, 0.6, 0.9, 1.3, 2.0)
_LONGEST_LAG = 0.3
_MOVE = 0.04
"""Seconds that a probe's move is taken to last."""


class Trial(NamedTuple):
    """One row a step. Each position was commanded just after that row's place was seen."""

    times: Any
    places: Any
    shares: Any
    """Of the frame, that the ball covers."""
    positions: Any


class Response(NamedTuple):
    pull: Any
    shift: Any
    swell: Any
    """The change in the logarithm of the ball's share, for each actuator."""
    drift: Any
    size: float
    """The ball's share in the middle of the picture."""
    lag: float
    misfit: float
    """What the fit leaves unexplained, as a share of the motion that the probes caused."""

    @property
    def level(self) -> np.ndarray:
        """The nearest positions at which the ball does not roll."""
        return -np.linalg.pinv(self.pull) @ self.drift

    @property
    def heave(self) -> np.ndarray:
        """A way to move that does not pull the ball; zeros if there is none."""
        if self.pull.shape[1] < 3:
            return np.zeros(2)
        way = np.linalg.svd(self.pull)[2][-1]
        return way / np.abs(way).max()

    def as_json(self) -> dict[str, Any]:
        return {name: np.asarray(value).tolist() for name, value in self._asdict().items()}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Response":
        return cls(**{n: np.array(x) if np.ndim(x) else x for n, x in stored.items()})


def dither(generator: np.random.Generator, count: int, period: float) -> Iterator[np.ndarray]:
    """Steps between -1 and 1, each soon undone, so that on the whole the ball is not pushed."""

    def one() -> Iterator[float]:
        while True:
            held = max(round(generator.uniform(0.08, 0.34) / period), 1)
            way = generator.choice([-1.0, 1.0])
            yield from [way] * held + [-way] * (2 * held) + [way] * held

    return map(np.array, zip(*(one() for _ in range(count)), strict=True))


def heaving(period: float) -> Iterator[float]:
    """Between -1 and 1 and back, with rests, and slowly enough for the ball to stay down."""
    for step in itertools.count():
        yield float(np.clip(2.5 * math.sin(2 * math.pi * step * period / 2.8), -1, 1))


def _terms(trial: Trial, lag: float, damping: float) -> np.ndarray:
    """The columns that pull, shift and drift multiply."""

    def pushed(seconds: np.ndarray) -> np.ndarray:
        seconds = np.maximum(seconds, 0.0)
        return (seconds + np.expm1(-damping * seconds) / damping) / damping

    moves, first = np.diff(trial.positions, axis=0, prepend=trial.positions[:1]), trial.positions[0]
    since = trial.times[:, None] - trial.times - lag
    steady = pushed(trial.times - trial.times[0])[:, None]
    done = np.clip(since / _MOVE + 0.5, 0, 1) * (since > -lag)
    return np.hstack([pushed(since) @ moves + steady * first, done @ moves + first, steady])


def _windows(trials: Sequence[Trial]) -> list[np.ndarray]:
    """Rows of all the trials, but for those whose past is not known."""
    windows, before = [], 0
    for times, places, _, _ in trials:
        rows = np.flatnonzero((times > times[0] + _LONGEST_LAG / 2) & np.isfinite(places[:, 0]))
        parts = np.array_split(rows + before, max(round(np.ptp(times) / _WINDOW), 1))
        windows += [part for part in parts if len(part) >= 5]
        before += len(times)
    return windows


def _fitted(trials: Sequence[Trial], windows: list[np.ndarray]) -> tuple[float, Any, Any, Any]:
    """The best lag, with its coefficients, and each row's motion and what is left of it."""
    times, places = (np.concatenate([trial[k] for trial in trials]) for k in (0, 1))
    fits = []

    def fit(lag: float, damping: float, free: list[np.ndarray]) -> tuple[float, float, Any]:
        whole = np.hstack([np.vstack([_terms(one, lag, damping) for one in trials]), places])
        left = np.vstack(
            [whole[k] - q @ (q.T @ whole[k]) for k, q in zip(windows, free, strict=True)]
        )
        terms, motion = left[:, :-2], left[:, -2:]
        weights = np.linalg.lstsq(terms, motion, rcond=None)[0]
        errors = motion - terms @ weights
        probed = motion - terms[:, -1:] @ weights[-1:]
        return float(np.mean(errors**2)), lag, (weights, probed, errors)

    for damping in _DAMPINGS:
        coasts = [np.expm1(-damping * (times[k] - times[k[0]])) for k in windows]
        free = [np.linalg.qr(np.column_stack([np.ones_like(one), one]))[0] for one in coasts]
        rough = min(fit(lag, damping, free)[:2] for lag in np.arange(0, _LONGEST_LAG, 0.02))[1]
        fine = rough + np.arange(-0.0125, 0.013, 0.0025)
        fits += [fit(lag, damping, free) for lag in fine[fine >= 0]]
    _, lag, (weights, probed, errors) = min(fits, key=lambda one: one[0])
    return float(lag), weights, probed, errors


def identify(trials: Sequence[Trial]) -> Response | None:
    """None if there is too little to go on. A window in which the ball was touched is left out."""
    count, windows = trials[0].positions.shape[1] if trials else 0, _windows(trials)
    if sum(len(one) - 2 for one in windows) < 4 * (2 * count + 1):
        return None
    lag, weights, probed, errors = _fitted(trials, windows)
    parts = np.split(errors, np.cumsum([len(one) for one in windows])[:-1])
    sizes = np.array([np.sqrt(np.mean(part**2)) for part in parts])
    if (wild := sizes > 3 * np.median(sizes)).any():
        windows = [one for one, bad in zip(windows, wild, strict=True) if not bad]
        lag, weights, probed, errors = _fitted(trials, windows)
    rows = np.concatenate(windows)
    places, shares = (np.concatenate([trial[k] for trial in trials])[rows] for k in (1, 2))
    reached = np.vstack([_terms(one, lag, 1.0) for one in trials])[rows, count:-1]
    terms = np.column_stack([np.ones(len(rows)), places, reached])
    growth = np.linalg.lstsq(terms, np.log(shares), rcond=None)[0]
    misfit = float(np.linalg.norm(errors) / max(np.linalg.norm(probed), 1e-12))
    pull, shift = weights[:count].T, weights[count:-1].T
    return Response(pull, shift, growth[3:], weights[-1], math.exp(growth[0]), lag, misfit)


class Match(NamedTuple):
    """What takes a rig's response to the model's."""

    order: list[int]
    signs: list[int]
    turn: float
    zoom: float
    strength: float
    """The rig's pull as a share of the model's."""
    misfit: float


def match(found: Response, expected: Response) -> Match:
    """Pulls alone cannot tell a turned camera from renumbered motors, or from all of them reversed.
    Heaving does: it shifts the ball in the picture, and brings it nearer."""

    def plane(pair: Any) -> Any:
        return pair[0] + 1j * pair[1]

    count, zoom, heave = len(expected.swell), math.sqrt(expected.size / found.size), expected.heave
    pull, shift, swell = plane(expected.pull), plane(expected.shift @ heave), expected.swell @ heave
    ranked = []
    for order in map(list, itertools.permutations(range(count))):
        for signs in map(list, itertools.product((1, -1), repeat=count)):
            own = plane(found.pull)[order] * signs
            factor = np.vdot(own, pull) / np.vdot(own, own) + 1e-12
            misfit = float(np.linalg.norm(factor * own - pull) / np.linalg.norm(pull))
            shifted = plane(found.shift)[order] * signs @ heave * zoom * factor / abs(factor)
            cues = abs(shifted - shift) ** 2 / (abs(shift) ** 2 + 0.02**2)
            cues += (found.swell[order] * signs @ heave - swell) ** 2 / (swell**2 + 0.02**2)
            turn = math.degrees(np.angle(factor))
            changes = signs.count(-1) + (order != sorted(order)) + abs(turn) / 90
            one = Match(order, signs, turn, zoom, float(zoom / abs(factor)), misfit)
            ranked.append((misfit**2 + 0.05 * min(cues, 4) + 0.001 * changes, one))
    return min(ranked)[1]
