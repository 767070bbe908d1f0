"""PPO on the maglev: Poise beside Stable-Baselines3, at the same settings, in one run.

    python benchmarks/ppo_speed.py PEERS/bin/python

See docs/results.md for the peers' environment. Both get 256 environments of 64 steps, 4 epochs,
minibatches of 1,024, and separate 32 x 32 tanh networks. Compiling and start-up are left out.
"""

import json
import subprocess
import sys
import tempfile
import time

import jax
import numpy as np
from measuring import ROOT, heading, machine, row

import poise
from poise.learn.stage import Context

STEPS = 8_000_000
stage = poise.Ppo(
    policy=poise.PolicyPlan(features=poise.raw_features, direct=False), steps=STEPS, discount=0.99
)


def ours():
    """Collecting and learning, which is all that the peer's `learn` does."""
    trainer = stage.trainer(Context(poise.load_problem("maglev"), 0, STEPS, None, None))
    state = trainer.advance(trainer.begin(), 0)[0]
    began = time.monotonic()
    for index in range(1, trainer.updates):
        state = trainer.advance(state, index)[0]
    jax.block_until_ready(state)
    return (trainer.updates - 1) * trainer.steps_an_update / (time.monotonic() - began)


def whole():
    with tempfile.TemporaryDirectory() as out:
        run = poise.train("maglev", recipe=[stage], out=out, episodes=1, margins=False)
    return run.steps / run.train_seconds


def theirs(kind):
    command = [sys.argv[1], ROOT / "benchmarks/peers/sb3_maglev.py", kind]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


TRAINERS = {
    "Poise": ours,
    "Poise, with its validation episodes and checkpoints": whole,
    "Stable-Baselines3, a Gymnasium environment in plain Python": lambda: theirs("gymnasium"),
    "Stable-Baselines3, a hand-vectorised NumPy environment": lambda: theirs("vectorised"),
}
machine()
rounds = [[measure() for measure in TRAINERS.values()] for _ in range(3)]
medians = np.median(rounds, axis=0)
heading("PPO on the maglev, median of three", "Trainer", "Steps a second", "Poise's lead")
for label, rate in zip(TRAINERS, medians, strict=True):
    row(label, f"{rate:,.0f}", f"{medians[0] / rate:.1f}x" * label.startswith("Stable"))
