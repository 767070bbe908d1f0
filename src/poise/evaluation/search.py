"""Tuning a few numbers of a controller in closed loop, by the cross-entropy method."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from poise.control.problem import Problem
from poise.core.compiling import side_by_side
from poise.core.controller import Controller
from poise.core.random import episode_seeds, host_generator
from poise.core.scoring import Scores, run_episodes
from poise.evaluation.scenarios import Suite, plants, scenario

_ELITE = 4


def search(
    problem: Problem,
    design: Callable[[Any], Controller],
    start: Sequence[float],
    spread: Sequence[float],
    *,
    suite: Suite = Suite(vary=True),
    episodes: int = 512,
    rounds: int = 10,
    candidates: int = 12,
    merit: Callable[[Scores], Any] = lambda scores: scores.rank,
) -> tuple[list[float], Any]:
    """The numbers for which `design` gives the best controller, and that one's merit.

    By default the best has the most successes, and then the highest return. The search has its own
    fixed seed and episodes, which no evaluation uses.
    """
    seeds, generator = episode_seeds(0, "search", episodes), host_generator(0, "search")
    simulator = dataclasses.replace(
        plants(problem, [scenario(problem, suite, {})])[0], detects=False
    )

    def tried(numbers: np.ndarray) -> tuple[Any, np.ndarray]:
        return merit(run_episodes(simulator, design(numbers.tolist()), seeds)[0]), numbers

    elite: list[tuple[Any, np.ndarray]] = []
    centre, width = np.array(start, float), np.array(spread, float)
    for _ in range(rounds):
        drawn = centre + width * generator.standard_normal((candidates, len(centre)))
        drawn[0] = centre
        elite = sorted([*elite, *side_by_side(tried, drawn.round(4))], key=lambda one: one[0])
        elite = elite[-_ELITE:]
        best = np.array([numbers for _, numbers in elite])
        centre, width = best.mean(axis=0), 0.6 * width + 0.4 * best.std(axis=0)
    return elite[-1][1].tolist(), elite[-1][0]
