"""The search behind the gains of the balancer's `pd`, for each delay. It takes two minutes."""

import poise
from poise.rigs.balancer.pd import Gains, pd

STARTS = {
    0.0: Gains(2.3, 1.05, 0.5, 0.3, 0.55),
    0.05: Gains(1.4, 1.1, 0.5, 0.3, 0.45),
    0.1: Gains(0.8, 1.1, 0.4, 0.2, 0.4),
}

for delay, start in STARTS.items():
    problem = poise.load_problem("balancer", settings={"delay": delay})
    gains, (held, mean_return) = poise.search(
        problem,
        lambda numbers, problem=problem: pd(problem, Gains(*numbers)),
        start,
        [0.4, 0.15, 0.15, 0.15, 0.08],
        suite=problem.task.suites["published"],
        rounds=8,
    )
    print(f"{delay}: Gains{tuple(gains)},  # held {held:.1%}, return {mean_return:.1f}", flush=True)
