"""PPO on the maglev: Poise beside Stable-Baselines3, at the same settings, in one run.

    python benchmarks/ppo_speed.py PEERS/bin/python

See docs/results.md for the peers' environment. Both get 256 environments of 64 steps, 4 epochs,
minibatches of 1,024, and separate 32 x 32 tanh networks. Compiling and start-up are left out.
"""

import json
import subprocess
import sys
import tempfile

from measuring import ROOT, heading, machine, row

import poise

STEPS = 8_000_000
stage = poise.Ppo(
    policy=poise.PolicyPlan(features=poise.raw_features, direct=False), steps=STEPS, discount=0.99
)


def ours():
    """From `train`, so with its validation episodes and checkpoints."""
    with tempfile.TemporaryDirectory() as out:
        run = poise.train("maglev", recipe=[stage], out=out, episodes=1, margins=False)
    return run.steps / run.train_seconds


def theirs(kind):
    command = [sys.argv[1], ROOT / "benchmarks/peers/sb3_maglev.py", kind]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


machine()
rates = {"poise": [], "gymnasium": [], "vectorised": []}
for _ in range(3):
    for name, found in rates.items():
        found.append(ours() if name == "poise" else theirs(name))
medians = {name: sorted(found)[1] for name, found in rates.items()}
heading("PPO on the maglev, median of three", "Trainer", "Steps a second", "Poise is faster by")
for name, label in (
    ("poise", "Poise"),
    ("gymnasium", "Stable-Baselines3, a Gymnasium environment in plain Python"),
    ("vectorised", "Stable-Baselines3, a hand-vectorised NumPy environment"),
):
    row(
        label,
        f"{medians[name]:,.0f}",
        f"{medians['poise'] / medians[name]:.1f}x" * (name != "poise"),
    )
