"""The search behind the recorded weights of the maglev's `lqg`. It takes about a minute."""

import poise
from poise.control.tuning import search_lqg

_, weights = search_lqg(poise.load_problem("maglev"), rounds=16, candidates=100)
print({name: round(value, 2) for name, value in weights._asdict().items()})
