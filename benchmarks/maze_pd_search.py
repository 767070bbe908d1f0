"""The search behind the gains of the maze's `astar-pd`, for each size of board."""

import numpy as np

import poise
from poise.rigs.maze.tracking import Gains, astar_pd

problem = poise.load_problem("maze")
for suite, start in {"real": (60, 25, 7, 0.2, 0.05), "loops": (8, 5, 4, 0.3, 0.05)}.items():
    gains, (solved, time) = poise.search(
        problem,
        lambda numbers: astar_pd(problem, Gains(*numbers)),
        start,
        [*np.multiply(start[:3], 0.4), 0.25, 0.1],
        suite=problem.task.suites[suite],
        episodes=256,
        rounds=8,
        candidates=10,
        merit=lambda scores: (scores.success_rate, -scores.metrics["time_to_exit"].value.mean()),
    )
    print(
        f"{suite}: Gains{tuple(np.abs(gains).tolist())}, {solved:.1%} in {-time:.1f} s", flush=True
    )
