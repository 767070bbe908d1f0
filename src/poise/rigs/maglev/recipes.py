"""How the levitator's controllers are tuned and trained."""

import poise
from poise.rigs.maglev import published
from poise.rigs.maglev.rig import Maglev

_SEARCHED = poise.LqgWeights(0.16, -1.76, 0.2, 1.16, 3.13, 2.86, 3.07)
"""From `benchmarks/maglev_lqg_search.py`, a longer search than the default one."""


def lqg(problem: poise.Problem) -> poise.Controller:
    """With the recorded weights for the rig as published, and tuned afresh for any other."""
    return poise.lqg(problem, _SEARCHED if problem.rig.values == Maglev().values else None)


# Holding still teaches little, and a policy learns nothing from failures that it hardly ever meets.
# So training has a start and an event every second, and is a little harder than the task.
_BUSY = {
    "duration": 1.0,
    "start_spread": "1.25x",
    "vary.event_time": (0.3, 0.6),
}
_FIXED = ("resistance", "inductance", "delay", "setpoint", "tap", "setpoint_step")
_DRIFT_ONLY = {"vary.magnet_constant": 0.2} | {f"vary.{name}": 0 for name in _FIXED}

RECIPES = {
    "default": [
        poise.Clone(teacher="lqg", steps=200_000, settings=_BUSY),
        poise.Ppo(
            name="tuned",
            steps=4_000_000,
            noise=0.15,
            learning_rate=3e-4,
            spare_delay=True,
            discount=0.99,
            settings=_BUSY,
        ),
    ],
    "published": [
        poise.Clone(
            teacher="lqr",
            policy=poise.PolicyPlan(
                features=published.inputs, width=64, direct=False, normalise=False, centred=False
            ),
            steps=300_000,
            environments=75,
            horizon=4000,
            keep=1,
            epochs=25,
            dagger=False,
            settings=_DRIFT_ONLY | {"vary.magnet_constant": 0},
        ),
        poise.Ppo(
            name="tuned",
            steps=1_000_000,
            environments=8,
            horizon=1024,
            minibatch=2048,
            epochs=10,
            learning_rate=3e-4,
            final_rate=1 / 3,
            discount=0.998,
            smoothing=0.97,
            caution=0.0,
            noise=0.1,
            critic_width=64,
            settings=_DRIFT_ONLY,
        ),
    ],
    "scratch": [
        poise.Ppo(
            name="scratch",
            spare_delay=True,
            steps=8_000_000,
            learning_rate=2e-3,
            discount=0.99,
            settings=_BUSY,
        )
    ],
}
