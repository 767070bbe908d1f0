"""A whole fit: several starts, the best carried on, a score on held-out rows, and intervals."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from poise.core.errors import InputError, PoiseError
from poise.core.random import host_generator
from poise.core.simulator import Simulator
from poise.identify.estimates import LOOSE, Estimate, alone, estimates
from poise.identify.evidence import Evidence, Window
from poise.identify.logs import Log
from poise.identify.predictor import Model
from poise.identify.solving import Solver
from poise.identify.unknowns import Unknowns
from poise.identify.validation import Validation, validate

METHODS = ("prediction", "simulation")
HELD_OUT = 0.25
_ROUNDS = 60
_PINNED = 1e5
_HEATS = (10, 20)
"""Rounds that every start gets, and then the better half."""
_DRAWS = 3
_HORIZON = 1 / 8
"""The share of an episode for which a model that never forgets its start is simulated."""


@dataclass(frozen=True)
class Outcome:
    estimates: dict[str, Estimate]
    validation: Validation
    noise: dict[str, float]
    """Each sensor's standard deviation, less that of its declared steps."""
    method: str
    vanished: list[str]
    """The parameters that the fit drove to where they do nothing."""
    stirred: set[str]
    """The sensors that moved by more than their noise, anywhere in the logs."""
    settled: bool
    evidence: Evidence


def _solver(simulator: Simulator, logs: Sequence[Log], unknowns: Unknowns) -> Solver:
    given = dict(zip(unknowns.names, map(float, unknowns.given), strict=True))
    simulator = dataclasses.replace(simulator, rig=simulator.rig.replace(given), ranges={})
    evidence = Evidence(simulator, logs, unknowns.names)
    model = Model(simulator, unknowns.names, evidence.sensors, evidence.earliest)
    return Solver(evidence, model, unknowns)


def _sample(evidence: Evidence, windows: Sequence[Window]) -> list[Window]:
    """One batch of windows, from all through each log in turn."""
    by_log: dict[int, list[Window]] = {}
    for window in windows:
        by_log.setdefault(evidence.log_of[window.stretch], []).append(window)
    golden = (5**0.5 - 1) / 2
    turns = {
        own[int(place)]: turn
        for own in by_log.values()
        for turn, place in enumerate(
            np.argsort(np.argsort(-(np.arange(len(own)) + 1) * golden % 1))
        )
    }
    # The end of a stretch is where a ramp lifts off.
    ends = {
        one
        for one in windows
        if evidence.restraints.leaves[one.stretch].any() and one.stop in evidence.bounds
    }
    return sorted(sorted(windows, key=lambda one: (one not in ends, turns[one]))[: evidence.lanes])


def _suited(solver: Solver, logs: Sequence[Log], spans: Sequence[Window]) -> str:
    """A fit by simulation gives the best simulator where the equations are only roughly right.
    But it needs a stable plant, and disturbances bias it if the commands answered them."""
    evidence = solver.evidence
    engaged = any(log.controlled for log in logs)
    if engaged or evidence.restraints.leaves.any() or evidence.has_feedback():
        return "prediction"
    return "simulation" if solver.forgets(spans) else "prediction"


def _guesses(first: Solver, count: int, seed: int) -> Iterator[Solver]:
    """The others begin up to three times as large or as small, and at ever longer delays."""
    unknowns, generator = first.unknowns, host_generator(seed, "starts")
    low, high = (unknowns.point(end) for end in (unknowns.low, unknowns.high))
    late = unknowns.is_delay
    for number in itertools.count():
        point = generator.uniform(-1, 1, len(low)) * np.where(unknowns.positive, 1.1, 0.5)
        point[late] = low[late] + 4 * (number % count / count) ** 2
        solver = first.fork(point.clip(low, high) * bool(number))
        if number % 2:
            solver.tuner.blame_the_sensors()
        yield solver


def _best_start(first: Solver, count: int, seed: int) -> Solver:
    """If no second start comes as far as the best, as many again are tried."""
    guesses, finalists = _guesses(first, count, seed), list[Solver]()
    if count == 1:
        return next(guesses)
    for _ in range(_DRAWS):
        field = list(itertools.islice(guesses, count))
        for rounds in _HEATS:
            for solver in field:
                solver.improve(rounds - solver.rounds)
            field = sorted(field, key=lambda one: one.linear.misfit)[: max(count // 2, 2)]
        finalists = sorted([*finalists, *field], key=lambda one: one.linear.misfit)
        if _as_good(finalists[1], finalists[0]):
            break
    return finalists[0]


def _as_good(solver: Solver, best: Solver) -> bool:
    return solver.linear.misfit < best.linear.misfit + 10 + 0.03 * best.linear.readings


def _nearest_equal(solver: Solver) -> Solver:
    """Where many points fit equally, the search wanders. Take the one nearest the given values."""
    firmness, ways = np.linalg.eigh(np.nan_to_num(solver.linear.curvatures.sum(axis=0)))
    loose = ways[:, (firmness < LOOSE**-2) & (np.abs(ways).max(axis=0) < 0.95)]
    along = loose @ loose.T
    if np.linalg.norm(along @ solver.point) < 0.1:
        return solver
    unknowns = solver.unknowns
    other = solver.restarted(unknowns.point(unknowns.values(solver.point - along @ solver.point)))
    other.prior = other.prior + _PINNED * along
    other.improve(_ROUNDS)
    return other if _as_good(other, solver) else solver


def _without_the_unseen(solver: Solver) -> tuple[Solver, list[str]]:
    """What the logs say nothing of goes back to its given value, so that it hides no other.

    If that spoils the fit, they did say something: that it is about zero, or has the other sign.
    Such parameters are named.
    """
    if not (unseen := solver.moving & (alone(solver) > LOOSE)).any():
        return solver, []
    other = solver.fork(np.where(unseen, 0.0, solver.point))
    other.moving = solver.moving & ~unseen
    other.improve(_ROUNDS)
    if _as_good(other, solver):
        return other, []
    moved = unseen & (np.abs(solver.point) > 1)
    return solver, [name for name, one in zip(solver.unknowns.names, moved, strict=True) if one]


def fit_logs(
    simulator: Simulator,
    logs: Sequence[Log],
    held_out: Sequence[Log],
    unknowns: Unknowns,
    *,
    method: str | None,
    starts: int,
    seed: int,
    progress: Callable[[str], None],
) -> Outcome:
    """With no `held_out` logs, the last quarter of each log is. It joins the fit once scored."""
    solver = _solver(simulator, [*logs, *held_out], unknowns)
    evidence, own = solver.evidence, range(len(logs))
    if held_out:
        used, tested = (
            evidence.spans(own),
            evidence.spans(range(len(logs), len(logs) + len(held_out))),
        )
    else:
        used, tested = (
            evidence.spans(own, (0, 1 - HELD_OUT)),
            evidence.spans(own, (1 - HELD_OUT, 1)),
        )
    rows = sum(one.stop - one.start for one in used)
    if not tested or rows < 20 + 3 * (len(unknowns.names) + len(evidence.rest)):
        raise InputError(f"That leaves {rows} rows to fit to, which is too few. Log for longer.")
    progress(f"Fitting {', '.join(unknowns.names)} to {rows:,} rows")
    windows = evidence.windows(used)
    solver.use(sample := _sample(evidence, windows))
    solver.begin()
    if (method := method or _suited(solver, logs, used)) == "simulation":
        solver.tuner.blame_the_sensors(for_good=True)
    solver = _best_start(solver, starts, seed)
    solver.improve(_ROUNDS)
    if len(sample) < len(windows):
        solver.use(windows)
        solver.improve(_ROUNDS)
    if not np.isfinite(solver.linear.misfit):
        raise PoiseError(
            "The model's equations give NaN or infinity on these logs, from every start. Check the "
            "logs' units, and that `poise check` passes; a stiff model may need more substeps."
        )
    solver = _nearest_equal(solver)
    if held_out:
        solver, vanished = _without_the_unseen(solver)
    progress("Simulating the rows that were held out")
    validation = validate(solver, tested, _HORIZON * simulator.task.duration)
    if not held_out:
        solver.use([*windows, *evidence.windows(tested)])
        solver.improve(_ROUNDS)
        solver, vanished = _without_the_unseen(solver)
    found = estimates(solver, validation.scores, doubtful=bool(vanished))
    return Outcome(
        found,
        validation,
        solver.tuner.to_declare(),
        method,
        vanished,
        solver.tuner.stirred,
        solver.settled,
        evidence,
    )


def judge_logs(
    simulator: Simulator, logs: Sequence[Log], unknowns: Unknowns
) -> tuple[Evidence, Validation, dict[str, Estimate]]:
    """The score of the model as it is, and a quick fit from there to a sample of the logs."""
    solver = _solver(simulator, logs, unknowns)
    spans, longest = solver.evidence.spans(range(len(logs))), _HORIZON * simulator.task.duration
    solver.use(_sample(solver.evidence, solver.evidence.windows(spans)))
    solver.begin()
    fitted = solver.fork(solver.point)
    solver.moving = ~solver.moving
    for one in (solver, fitted):
        one.improve(_HEATS[-1])
    found = estimates(fitted, validate(fitted, spans, longest).scores)
    return solver.evidence, validate(solver, spans, longest), found
