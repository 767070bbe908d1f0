"""Levenberg-Marquardt on the errors of prediction, with the noise estimated along the way."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from poise.core.compiling import side_by_side
from poise.identify.evidence import Evidence, Window
from poise.identify.noise import NoiseTuner
from poise.identify.predictor import Filtered, Model, filtered, followed
from poise.identify.unknowns import Unknowns

PRIOR = 1 / 3**2
"""A weak pull towards the given values, which decides only what the logs do not."""
_TRUSTING = 6
"""Rounds before any error counts as a jolt. Until then the model may just be far off."""
_FADED = 4.0
"""Time constants."""
_FREER = 1e3
"""How much further than it varies, in variance, a start may follow the parameters."""
_BLOCKS, _FIRST_ROWS = 32, 8


class Linear(NamedTuple):
    """The misfit about one point, in the scale of `Unknowns`."""

    misfit: float
    squares: float
    curvatures: np.ndarray
    """A matrix for each entry of the readings."""
    pulls: np.ndarray
    """Half the downhill gradient, in blocks of rows."""
    scores: np.ndarray
    batches: list[Filtered]
    """Their `slopes` are those of each window's best start."""
    readings: int
    jolts: int


def _without_starts(slopes: Any, scale: np.ndarray, unknown: np.ndarray) -> tuple[Any, Any]:
    """The slopes in the parameters if each window's start follows them, and how it follows.

    Otherwise a state that nothing measures would seem to fix the scale of its parameters.
    """
    spread = np.sqrt(_FREER * unknown)
    own, starts = slopes[..., : len(scale)] * scale, slopes[..., len(scale) :] * spread
    rows = slopes.shape[1] * slopes.shape[2]
    flat, across = (x.reshape(len(x), rows, x.shape[-1]) for x in (own, starts))
    firmness = np.nan_to_num(across.mT @ across).clip(-1e200, 1e200)
    firmness += np.eye(len(spread)) * (1 + 1e-12 * firmness)
    moves = -np.linalg.solve(firmness, across.mT @ flat)
    return own + (across @ moves).reshape(own.shape), spread[:, None] * moves


class Solver:
    """Holds a point, the noise and the start of each window, and improves all three."""

    def __init__(self, evidence: Evidence, model: Model, unknowns: Unknowns) -> None:
        self.evidence, self.model, self.unknowns = evidence, model, unknowns
        self.tuner = NoiseTuner(evidence, model.limits())
        self.point = np.zeros(len(unknowns.names))
        self.prior = PRIOR * np.eye(len(self.point))
        self.moving = np.ones(len(self.point), bool)
        self.starts: dict[Window, np.ndarray] = {}
        self.rounds, self.settled, self._damping = 0, False, 1e-3
        self.linear: Linear

    def fork(self, point: np.ndarray) -> Self:
        other = copy.copy(self)
        other.point, other.starts, other.tuner = point, dict(self.starts), copy.copy(self.tuner)
        return other

    def restarted(self, point: np.ndarray) -> Self:
        """With nothing kept of the noise or the states, whose scale may be another there."""
        other = self.fork(point)
        other.starts, other.rounds = {}, 0
        other.use([window for group in self._groups for window in group])
        other.begin()
        other.tuner.blame_the_sensors()
        return other

    def use(self, windows: Sequence[Window]) -> None:
        lanes = self.evidence.lanes
        self._groups = [windows[k : k + lanes] for k in range(0, len(windows), lanes)]
        self._rows = [self.evidence.rows_of(group) for group in self._groups]
        new = {x: self.evidence.first_guess(x) for x in windows if x not in self.starts}
        self.starts |= new
        self._faith = 0.7
        for _ in range(3 if new and self.rounds else 0):  # a poor start would pass for noise
            self.linearise()
            self.recentre(0 * self.point)

    def _each_batch(self, point: np.ndarray, work: Callable[..., Any]) -> list[Any]:
        values = self.unknowns.values(point)
        self.evidence.inputs.prepare(values)
        shifts = self.evidence.shifts(self.unknowns.values(self.point))

        def one(index: int) -> Any:
            starts = np.array([self.starts[window] for window in self._groups[index]])
            starts = np.resize(starts, (self.evidence.lanes, starts.shape[1]))
            return work(index, values, starts, self.evidence.batch(*self._rows[index], shifts))

        return side_by_side(one, range(len(self._groups)))

    def _of_states(self, field: str, rows: slice = slice(None)) -> np.ndarray:
        """A figure for each state at the live rows, but NaN where an experiment holds it."""
        parts = []
        for found, (own, live) in zip(self.linear.batches, self._rows, strict=True):
            held = self.evidence.restraints.held[self.evidence.stretch_of[own]]
            held = np.where(found.states == held, held, np.nan) if field == "states" else held
            parts.append(
                np.where(np.isnan(held), getattr(found, field), np.nan)[:, rows][live[:, rows]]
            )
        return np.concatenate(parts)

    def begin(self) -> None:
        """Guess at the noise, and at the scale of any parameter that has none."""
        self.tuner.forget()
        self.linearise()
        rows = slice(_FIRST_ROWS), slice(1, _FIRST_ROWS)
        self.tuner.guess(*map(self._of_states, ("states", "memories"), rows))
        if np.isnan(self.unknowns.scale).any():
            firmness = np.diag(self.linearise().curvatures.sum(axis=0)) / self.linear.readings
            self.unknowns = self.unknowns.scaled_by(np.where(firmness > 0, firmness, 1.0) ** -0.5)

    def linearise(self) -> Linear:
        scale = self.unknowns.slopes(self.point)
        noise, rows = self.tuner.noise, sum(int(live.sum()) for _, live in self._rows)
        block = int(np.clip(rows // _BLOCKS, 8, self.evidence.length))

        def one(index: int, values: Any, starts: Any, batch: Any) -> tuple[Any, ...]:
            found = filtered(self.model, values, noise, starts, batch)
            errors = np.nan_to_num(found.errors)
            slopes, moves = _without_starts(np.nan_to_num(found.slopes), scale, noise.unknown)
            by_entry = slopes.reshape(errors[..., 0].size, *slopes.shape[2:]).transpose(1, 0, 2)
            pulls = np.einsum("lrm,lrmp->lrp", errors, slopes)
            pulls = np.concatenate(
                np.add.reduceat(pulls, np.arange(0, pulls.shape[1], block), axis=1)
            )
            sums = (
                found.misfit[: len(self._groups[index])].sum(),
                np.sum(errors**2),
                by_entry.mT @ by_entry,
            )
            return *sums, pulls, found._replace(slopes=moves), np.count_nonzero(errors)

        with np.errstate(all="ignore"):
            misfit, squares, curvatures, pulls, batches, counts = zip(
                *self._each_batch(self.point, one), strict=True
            )
            scores = sum(np.nan_to_num(x.scores).sum(axis=0) for x in batches)
        total = float(np.nan_to_num(sum(misfit), nan=np.inf, posinf=np.inf))
        jolts = sum(int(x.jolted.sum()) for x in batches)
        self.linear = Linear(
            total + PRIOR * float(self.point @ self.point),
            sum(squares),
            sum(curvatures),
            np.vstack(pulls),
            scores,
            list(batches),
            max(sum(counts), 1),
            jolts,
        )
        return self.linear

    def _squares(self, point: np.ndarray) -> float:
        def one(index: int, values: Any, starts: Any, batch: Any) -> float:
            known = self.linear.batches[index]
            starts = (starts + known.slopes @ (point - self.point)).clip(*self.model.limits())
            expected, errors = followed(self.model, values, starts, batch, known.gains)
            if not np.isfinite(expected[self._rows[index][1]]).all():
                return math.inf
            squares = np.einsum("lrij,lrj->lri", known.weights, np.nan_to_num(errors)) ** 2
            return float(squares.sum())

        with np.errstate(all="ignore"):
            return sum(self._each_batch(point, one))

    def _step(self) -> float:
        """Move downhill within the bounds, and give the gain in the sum of squares."""
        linear, point = self.linear, self.point
        curvature = linear.curvatures.sum(axis=0) + self.prior
        pull = linear.pulls.sum(axis=0) - self.prior @ point
        low, high = (self.unknowns.point(end) for end in (self.unknowns.low, self.unknowns.high))
        free = self.moving & ~(((point <= low) & (pull < 0)) | ((point >= high) & (pull > 0)))
        own = curvature[np.ix_(free, free)]
        for _ in range(6 if np.isfinite(own).all() else 0):
            step = np.zeros(len(point))
            damped = own + self._damping * np.diag(np.diag(own))
            step[free] = np.linalg.lstsq(damped, pull[free], 1e-15)[0]
            if step @ pull < 1e-3:
                self._damping = max(self._damping / 100, 1e-12)
                break
            tried = (point + step / max(np.abs(step).max(), 1.0)).clip(low, high)
            gain = linear.squares - self._squares(tried)
            gain += (point - tried) @ self.prior @ (point + tried)
            if gain > 0:
                self.point, self._damping = tried, max(self._damping / 10, 1e-12)
                return float(gain)
            if not self.evidence.rig.continuous and math.isfinite(gain):
                # Its own `step` may have impacts, which the least change sets off or not. The
                # slopes are then a better guide than the sum, so follow them ever more warily.
                self._faith *= 0.9
                self.point = point + self._faith * (tried - point)
                return float(self._faith * step @ pull)
            self._damping = min(max(self._damping * 20, 1e-5), 1e3)
        return 0.0

    def recentre(self, step: np.ndarray) -> None:
        """Start each window where the last pass says that it did, had it been a `step` further."""
        limits = self.model.limits()
        for group, found in zip(self._groups, self.linear.batches, strict=True):
            for window, start in zip(group, found.start + found.slopes @ step, strict=False):
                if np.isfinite(start).all():
                    self.starts[window] = start.clip(*limits)

    def improve(self, rounds: int) -> None:
        """Until nothing changes by as much as the logs can tell, or for so many rounds."""
        before, self.settled = math.inf, False
        for _ in range(rounds):
            linear, point = self.linearise(), self.point
            gain, slack = self._step(), 0.5 + 2e-4 * linear.readings
            quiet = (
                self.rounds > _TRUSTING + 1
                and gain < 0.1 * slack
                and abs(before - linear.misfit) < slack
            )
            if not (wary := self.rounds >= _TRUSTING):
                self.tuner.resize(self._of_states("states"))
            self.tuner.retune(linear.scores, linear.jolts / linear.readings, wary=wary)
            self.recentre(self.point - point)
            self.rounds, before = self.rounds + 1, linear.misfit
            self.settled = quiet and self._damping < 1  # if not, no step would work
            if quiet:
                break
        self.linearise()

    def estimates(self) -> tuple[np.ndarray, np.ndarray]:
        """At every row of the evidence, the filtered state or NaN, and whether it was jolted."""
        states = np.full((len(self.evidence.time), len(self.evidence.rest)), np.nan)
        jolted = np.zeros(len(states), bool)
        for found, (rows, live) in zip(self.linear.batches, self._rows, strict=True):
            states[rows[live]], jolted[rows[live]] = found.states[live], found.jolted[live]
        return states, jolted

    def growth(self) -> float:
        """The logarithm of the factor by which an error in the state grows in a row."""
        pairs = zip(self._groups, self.linear.batches, strict=True)
        moves = np.concatenate([x.transition[: len(group)] for group, x in pairs])
        radii = np.abs(np.linalg.eigvals(np.nan_to_num(moves))).max(axis=1)
        return float(np.log(np.quantile(radii[radii > 0], 0.9))) if radii.any() else -20.0

    def forgets(self, spans: Sequence[Window]) -> bool:
        """Whether the model's start fades early enough in these runs to simulate them whole."""
        return self.growth() * max(one.stop - one.start for one in spans) < -_FADED
