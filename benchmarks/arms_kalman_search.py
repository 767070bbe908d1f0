"""The search behind the tuning of the arms' `kalman`, on random paths with and without noise."""

import poise
from poise.rigs.arms.estimating import Tuning, kalman

problem = poise.load_problem("arms", settings={"duration": 8})
tuning, merit = poise.search(
    problem,
    lambda numbers: kalman(problem, Tuning(*numbers)),
    Tuning(-1.0, -1.5, -3.0, 0.5, 12.0, 0.04),
    [0.5, 0.5, 0.3, 0.5, 4.0, 0.03],
    episodes=128,
    rounds=8,
    merit=lambda scores: -sum(scores.metrics[f"mae_{axis}"].value.mean() for axis in "xyz") / 3,
)
print(f"Tuning{tuple(tuning)}, with a mean error of {-1e3 * merit:.2f} mm")
