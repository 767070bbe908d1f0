"""Why episodes did not succeed, in words."""

import numpy as np

from poise.core.scoring import Scores

_CLEAR = 3.5
"""Standard errors by which the missed episodes must differ from all, to be worth a mention."""


def misses_in_words(scores: Scores) -> str | None:
    """How the episodes that missed ended, and what sets them apart; None if none missed."""
    missed = ~scores.succeeded
    if not missed.any():
        return None
    counts = {limit: int(np.sum(beyond & missed)) for limit, beyond in scores.limits.items()}
    beyond_any = np.any([scores.diverged, *scores.limits.values()], axis=0)
    counts["the numbers stopped being finite"] = int(np.sum(scores.diverged))
    counts["the task's own rule ended it"] = int(np.sum(scores.failed & ~beyond_any))
    counts["the goal was not met in time"] = int(np.sum(missed & ~scores.failed & ~beyond_any))
    endings = sorted((one for one in counts.items() if one[1]), key=lambda one: -one[1])
    text = "; ".join(f"{ending} in {count:,}" for ending, count in endings)
    shifts = {
        name: (values[missed].mean() - values.mean()) / values.std() * np.sqrt(missed.sum())
        for name, values in ((name, np.asarray(x, float)) for name, x in scores.conditions.items())
        if np.ptp(values) > 0
    }
    clear = sorted((n for n in shifts if abs(shifts[n]) > _CLEAR), key=lambda n: -abs(shifts[n]))
    traits = ", ".join(f"{'high' if shifts[name] > 0 else 'low'} {name}" for name in clear[:3])
    return f"{text}." + f" Those tend to have {traits}." * bool(traits)
