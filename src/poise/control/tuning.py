"""The `lqg` baseline: its weights are found by a search in the full, noisy, varied simulation."""

import dataclasses
from typing import Any

import numpy as np

from poise.control.equilibrium import DesignError
from poise.control.lqg import Lqg
from poise.control.lqg_design import LqgDesigner, LqgWeights
from poise.control.problem import Problem
from poise.core.compiling import side_by_side
from poise.core.random import episode_seeds, host_generator
from poise.core.scoring import LANES, run_episodes
from poise.core.simulator import depth_needed

_WIDER = 1.25
"""The search stretches the rig's ranges by this, so that the design has something to spare."""


def _designers(problem: Problem) -> list[LqgDesigner]:
    """A designer for the tangent model, and for the secant model too; whichever are usable."""
    designers, errors = [], []
    for model in problem.models:
        try:
            designers.append(LqgDesigner(problem, model))
        except DesignError as error:
            errors.append(error)
    if not designers:
        raise errors[0]
    return designers


def search_lqg(problem: Problem, rounds: int = 6, candidates: int = 20) -> tuple[Lqg, LqgWeights]:
    """The best controller of a cross-entropy search, by successes and then by return.

    The search has its own fixed seed and episodes, so one rig always gets one design.
    """
    designers, ranges = _designers(problem), dict(problem.simulator.ranges)
    for name in ranges.keys() & problem.rig.parameters.keys():
        (low, high), declared = ranges[name], problem.rig.parameters[name]
        extra = (_WIDER - 1) * (high - low) / 2
        floor = low / 2 if low >= 0 else declared.low
        ranges[name] = max(low - extra, floor, declared.low), min(high + extra, declared.high)
    ranges.setdefault("delay", (problem.rig.delay, problem.rig.delay + problem.spare_delay))
    depth = depth_needed(problem.rig, ranges, problem.simulator.stride)
    simulator = dataclasses.replace(problem.simulator, ranges=ranges, depth=depth)
    seeds, generator = episode_seeds(0, "lqg search", LANES), host_generator(0, "lqg search")

    def tried(candidate: tuple[LqgDesigner, np.ndarray]) -> tuple[Any, ...] | None:
        designer, weights = candidate
        try:
            controller = designer.design(LqgWeights(*weights))
        except DesignError:
            return None
        return run_episodes(simulator, controller, seeds)[0].rank, controller, designer, weights

    elite: list[tuple[Any, ...]] = []
    centre, spread = np.zeros(len(LqgWeights())), np.full(len(LqgWeights()), 1.5)
    for _ in range(rounds):
        drawn = np.clip(
            centre + spread * generator.standard_normal((candidates, len(centre))), -6, 6
        )
        drawn[0] = centre
        pool = [entry[2] for entry in elite] or designers
        results = side_by_side(tried, [(pool[k % len(pool)], one) for k, one in enumerate(drawn)])
        elite = sorted([*elite, *filter(None, results)], key=lambda entry: entry[0], reverse=True)[
            :5
        ]
        if not elite:
            raise DesignError("No LQG design exists for this rig. `poise check` says why.")
        best = np.array([entry[3] for entry in elite])
        centre, spread = best.mean(axis=0), 0.5 * spread + 0.5 * best.std(axis=0) + 0.05
    return elite[0][1], LqgWeights(*map(float, elite[0][3]))


def lqg(problem: Problem, weights: LqgWeights | None = None) -> Lqg:
    """LQG with integral action, anti-windup and known delay, tuned unless `weights` are given."""
    return search_lqg(problem)[0] if weights is None else _designers(problem)[0].design(weights)
