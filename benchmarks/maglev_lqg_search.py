"""The search behind the recorded weights of the maglev's `lqg`. It takes about a minute."""

import poise
from poise.control.tuning import search_lqg

# Asking for more delay than this buys a wider margin with a slower step than the task's 0.07 s.
problem = poise.load_problem("maglev", settings=["vary.delay=0:0.0025"])
_, weights = search_lqg(problem, rounds=16, candidates=100)
print({name: round(value, 2) for name, value in weights._asdict().items()})
