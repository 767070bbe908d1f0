"""One controller's results over several training seeds, as means with intervals."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from poise.evaluation.statistics import wilson


@dataclass(frozen=True)
class Estimate:
    """`mean` is None if no seed has a value, and `interval` if fewer than two do."""

    mean: float | None
    interval: tuple[float, float] | None
    """95%, by Student's t."""
    values: list[float | None]
    """One for each seed."""


def estimate(values: Sequence[float | None]) -> Estimate:
    from scipy.special import stdtrit

    known = np.array([value for value in values if value is not None], float)
    if len(known) < 2:
        return Estimate(float(known[0]) if len(known) else None, None, list(values))
    mean = float(known.mean())
    half = float(stdtrit(len(known) - 1, 0.975) * known.std(ddof=1) / math.sqrt(len(known)))
    return Estimate(mean, (mean - half, mean + half), list(values))


def success_rate(results: Sequence[Mapping[str, Any] | None]) -> Estimate:
    """From each seed's result. A seed without one counts as having failed every episode.

    Seeds that all score the same do not prove a rate, so the interval is never narrower than that
    of their episodes taken together.
    """
    if not any(results):
        return estimate([None] * len(results))
    found = estimate([one["successes"] / one["episodes"] if one else 0.0 for one in results])
    if found.interval is None:
        return found
    episodes = len(results) * max(one["episodes"] for one in results if one)
    low, high = wilson(sum(one["successes"] for one in results if one), episodes)
    interval = max(min(low, found.interval[0]), 0.0), min(max(high, found.interval[1]), 1.0)
    return Estimate(found.mean, interval, found.values)


@dataclass(frozen=True)
class Spread:
    """One controller in one scenario, for one recipe and its settings."""

    recipe: str
    settings: dict[str, Any]
    controller: str
    scenario: str | None
    """None if no seed finished."""
    seeds: list[int]
    finished: int
    success: Estimate
    metrics: dict[str, Estimate]


def spreads(
    recipe: str,
    settings: dict[str, Any],
    results: Mapping[int, Sequence[Mapping[str, Any]]],
    learned: str,
) -> list[Spread]:
    """From each seed's results, which are none if its training failed.

    That counts against the controller that is `learned`, and not against the baselines.
    """
    by_row: dict[tuple[str, Any], dict[int, Any]] = {}
    for seed, own in results.items():
        for one in own:
            by_row.setdefault((one["controller"], one["scenario"]), {})[seed] = one
    found = []
    for (controller, scenario), by_seed in (by_row or {(learned, None): {}}).items():
        seeds = list(results if controller == learned else by_seed)
        each = [by_seed.get(seed) for seed in seeds]
        names = dict.fromkeys(name for one in by_seed.values() for name in one["metrics"])
        metrics = {n: estimate([one and one["metrics"].get(n) for one in each]) for n in names}
        figures = len(by_seed), success_rate(each), metrics
        found.append(Spread(recipe, settings, controller, scenario, seeds, *figures))
    return found
