"""Intervals and summaries."""

import math
from statistics import NormalDist

import numpy as np

from poise.core.trace import Metric

_Z = NormalDist().inv_cdf(0.975)


def wilson(successes: int, episodes: int) -> tuple[float, float]:
    """The 95% Wilson score interval of a success rate."""
    centre = successes + _Z**2 / 2
    half = _Z * math.sqrt(successes * (episodes - successes) / episodes + _Z**2 / 4)
    low, high = ((centre + side * half) / (episodes + _Z**2) for side in (-1, 1))
    return 0.0 if successes == 0 else low, 1.0 if successes == episodes else high


def clearly_higher(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether the 95% interval of the mean paired difference is above zero."""
    gain = np.asarray(first, float) - np.asarray(second, float)
    return len(gain) > 1 and bool(gain.mean() > _Z * gain.std(ddof=1) / math.sqrt(len(gain)))


def paired_difference(first: np.ndarray, second: np.ndarray) -> tuple[float, float, float]:
    """The first's success rate less the second's on the same episodes, and the ends of its 95%
    interval. That is Bonett and Price's, which holds even where the two never differ."""
    first, second = np.asarray(first, bool), np.asarray(second, bool)
    won, lost, count = int(np.sum(first & ~second)), int(np.sum(second & ~first)), len(first)
    centre = (won - lost) / (count + 2)
    half = _Z * math.sqrt(((won + lost + 2) / (count + 2) - centre**2) / (count + 2))
    return (won - lost) / count, max(centre - half, -1.0), min(centre + half, 1.0)


def summary(metric: Metric, failed: np.ndarray) -> float | None:
    """A metric over the episodes that count for it, or None if there are none."""
    values = np.asarray(metric.value, float)
    values = values[~failed] if metric.over == "survivors" else values
    values = values[np.isfinite(values)]
    return float(getattr(np, metric.summary)(values)) if len(values) else None
