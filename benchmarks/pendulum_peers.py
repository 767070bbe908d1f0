"""PPO on the pendulum: Poise beside RLtools, rejax and Stable-Baselines3, in one run.

    python benchmarks/pendulum_peers.py RLTOOLS/bin/python REJAX/bin/python SB3/bin/python

See docs/results.md for the peers' environments; `-` leaves a peer out. All do the work in
peers/fixed_work.py on seeds 0 to 9, Stable-Baselines3 on seed 0 alone, and one function judges
all their policies. A time is from the first weights to the last, with compiling apart.
"""

import json
import os
import subprocess
import sys
import tempfile
import time

import jax
import numpy as np
from measuring import ROOT, heading, machine, row
from peers import fixed_work as work

import poise
from poise.core.compiling import CompileClock
from poise.learn.stage import Context

SEEDS = range(10)
PEERS = [
    # Which interpreter, script, seeds and environment. RLtools itself gives MKL one thread.
    (0, "rltools", SEEDS, {"RL_TOOLS_FORCE_MKL": "1"}),
    (0, "rltools", SEEDS[:3], {"RL_TOOLS_DISABLE_MKL": "1", "OPENBLAS_NUM_THREADS": "1"}),
    (1, "rejax", SEEDS, {}),
    (2, "sb3", SEEDS[:1], {}),
]


def judged(policy):
    def torque(seen):
        signals = {"angle": jax.numpy.arctan2(seen[1], seen[0]), "velocity": seen[2]}
        return policy.step(policy.reset(), signals, {"torque": 0.0})[1]["torque"]

    return work.mean_return(jax.jit(jax.vmap(torque)))


def updates_alone(seed):
    """What the peers are timed on: no validation, checkpoint or log."""
    (stage,) = problem.task.recipes["benchmark"]
    with CompileClock() as clock:
        began = time.perf_counter()
        trainer = stage.trainer(Context(problem, seed, stage.steps, None, None))
        state = trainer.begin()
        for index in range(trainer.updates):
            state = trainer.advance(state, index)[0]
        jax.block_until_ready(state)
        seconds = time.perf_counter() - began - clock.seconds
    assert trainer.updates * trainer.steps_an_update == work.STEPS
    return seconds, trainer.policy(state)


def whole(recipe):
    def train(seed):
        with tempfile.TemporaryDirectory() as out:
            options = {"seed": seed, "out": out, "margins": False, "report": False}
            trained = poise.train("pendulum", recipe=recipe, **options)
        return trained.train_seconds, trained.policy

    return train


def ours(about, train):
    jax.clear_caches()
    with CompileClock() as clock:
        train(100)
    seconds, policies = zip(*map(train, SEEDS), strict=True)
    found = {"seconds": seconds, "returns": [*map(judged, policies)]}
    return found | {"compile_seconds": clock.seconds, "about": about}


def theirs(python, name, seeds, environment):
    command = [python, ROOT / f"benchmarks/peers/{name}_pendulum.py", *map(str, seeds)]
    output = subprocess.check_output(command, env=os.environ | environment)
    return json.loads(output.splitlines()[-1])


jax.config.update("jax_enable_compilation_cache", False)
problem, pythons = poise.load_problem("pendulum"), [*sys.argv[1:], "-", "-", "-"]
machine()
columns = "Seconds, median", "Range", "Times Poise's", "Compiling (s)", "Return, median", "Range"
heading("PPO on the pendulum", "Trainer", *columns, "Seeds at -170 or above")


def show(found, first):
    seconds, returns = found["seconds"], found["returns"]
    row(
        found["about"],
        f"{np.median(seconds):.2f}",
        f"{min(seconds):.2f} to {max(seconds):.2f}",
        f"{np.median(seconds) / np.median(first['seconds']):.2f}",
        f"{found['compile_seconds']:.1f}",
        f"{np.median(returns):.1f}",
        f"{min(returns):.0f} to {max(returns):.0f}",
        f"{sum(one >= -170 for one in returns)} of {len(returns)}",
    )


first = ours("Poise", updates_alone)
show(first, first)
for index, *peer in PEERS:
    if pythons[index] != "-":
        show(theirs(pythons[index], *peer), first)
show(ours("Poise, all of `train_seconds`", whole("benchmark")), first)
show(ours("Poise's default recipe, all of `train_seconds`", whole("default")), first)
