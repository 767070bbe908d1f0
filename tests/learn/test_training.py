"""Whole runs: their folder, and all the ways in which they are cut short."""

import csv
import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toys import Cart, Park

import poise
from poise.core.files import read_arrays
from poise.learn.run_folder import claimed

pytestmark = pytest.mark.usefixtures("no_report")
RIG = Path(__file__).parents[1] / "toys.py"
SMALL = ["clone.environments=64", "ppo.environments=64"]
OPTIONS = {"steps": 400_000, "episodes": 32, "margins": False, "settings": SMALL, "seed": 3}
WORDS = ["train", RIG, "--steps=400000", "--episodes=32", "--no-margins", "--seed=3"]
WORDS += [f"--set={setting}" for setting in SMALL]


def weights(run):
    return [
        a.tobytes()
        for a in read_arrays(Path(run, "controllers/tuned.safetensors"), "controller")[1]
    ]


def rows(run):
    with Path(run, "metrics.csv").open() as file:
        return [row | {"seconds": None} for row in csv.DictReader(file)]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return poise.train(RIG, out=tmp_path_factory.mktemp("whole") / "my rün 1", **OPTIONS)


def test_the_folder_says_what_was_run_and_how_it_went(whole):
    record = json.loads((whole.run / "run.json").read_text())
    assert (record["version"], record["identity"]["seed"]) == (1, 3)
    assert record["identity"]["stages"]["tuned"]["environments"] == 64
    assert record["versions"]["jax"] == jax.__version__
    assert (whole.run / "rig.py.txt").read_bytes() == RIG.read_bytes()
    assert [result.controller for result in whole.results] == ["lqg", "clone", "tuned"]
    assert 400_000 <= whole.steps < 420_000
    found = json.loads((whole.run / "results.json").read_text())
    assert min(found["steps"], found["compile_seconds"], found["train_seconds"]) > 0
    curve = EventAccumulator(str(whole.run)).Reload().Scalars("return")
    assert [e.value for e in curve] == pytest.approx(
        [float(row["return"]) for row in rows(whole.run)]
    )
    assert (whole.run / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_the_best_policy_in_closed_loop_is_kept_even_if_fine_tuning_wrecks_it():
    wrecked = poise.train(
        RIG, **OPTIONS | {"settings": [*SMALL, "tuned.learning_rate=3", "tuned.warm_up=0"]}
    )
    found = {result.controller: result.successes for result in wrecked.results}
    assert found["tuned"] < found["clone"] == 32
    assert wrecked.kept == "clone"
    kept, clone = poise.evaluate(RIG, wrecked.run, f"{wrecked.run}:clone", episodes=8).results
    assert kept.metrics == clone.metrics


def test_a_moved_folder_gives_the_same_results_and_can_be_trained_further(whole):
    shutil.copytree(whole.run, "élse where")
    again = poise.evaluate(RIG, "élse where:tuned", episodes=32, seed=3).results[0]
    assert again.metrics == pytest.approx(whole.results[-1].metrics)
    more = poise.train(RIG, start_from="élse where", **OPTIONS | {"steps": 50_000})
    assert [result.controller for result in more.results] == ["lqg", "tuned"]
    assert np.array_equal(more.policy.normaliser.factor, whole.policy.normaliser.factor)


TEACHERS = """
def traced(position, target, memory, dt):
    speed = memory.seen * (position - memory.last) / dt
    memory.last, memory.seen = position, 1
    return 6 * (target - position) - 4 * speed

def branching(position):
    return -1.0 if position > 0 else 1.0
"""


def test_a_function_can_teach_only_if_it_traces():
    Path("mine.py").write_text(TEACHERS)
    options = {"steps": 30_000, "episodes": 16, "margins": False}
    recipe = [poise.Clone(environments=64, horizon=32, epochs=20, validations=1)]
    trained = poise.train(RIG, start_from="mine.py:traced", recipe=recipe, **options)
    assert trained.results[-1].successes == 16
    with pytest.raises(poise.InputError, match=r"mine\.py, line 8: Python cannot decide"):
        poise.train(RIG, start_from="mine.py:branching", **options)


STOPPED = """
import os, pathlib, signal, sys
import poise.learn.training
from poise.cli.main import main

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
poise.learn.training.SAVE_EVERY = 0
count, number, replace = [int(sys.argv.pop(1))], int(sys.argv.pop(1)), pathlib.Path.replace

def mid_save(partial, target):
    count[0] -= target.name == "checkpoint.safetensors"
    if count[0] == 0:
        count[0] = -1
        partial.write_bytes(partial.read_bytes()[:100])
        os.kill(os.getpid(), number)
    return replace(partial, target)

pathlib.Path.replace = mid_save
main()
"""


def stopped(saves, number, *words):
    command = [sys.executable, "-c", STOPPED, saves, int(number), *words]
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=200)


def test_killed_mid_save_and_interrupted_a_run_ends_with_the_same_weights(whole):
    assert stopped(2, signal.SIGKILL, *WORDS).returncode == -signal.SIGKILL  # while cloning
    interrupted = stopped(30, signal.SIGINT, "train", RIG, "--resume", "--no-margins")  # in PPO
    assert interrupted.returncode == 130
    assert f"poise train {RIG} --resume --out runs/toys-1" in interrupted.stderr
    assert (
        read_arrays(Path("runs/toys-1/checkpoint.safetensors"), "checkpoint")[0]["current"][
            "update"
        ]
        > 20
    )
    with pytest.raises(poise.InputError, match="has not finished"):
        poise.evaluate(RIG, "runs/toys-1")

    poise.train(RIG, resume=True, episodes=32, margins=False)
    assert weights("runs/toys-1") == weights(whole.run)
    assert rows("runs/toys-1") == rows(whole.run)
    assert len(EventAccumulator("runs/toys-1").Reload().Scalars("return")) == len(rows(whole.run))


def test_a_full_disk_keeps_the_last_checkpoint(whole, monkeypatch):
    calls, fsync = iter(range(40)), os.fsync

    def filling(descriptor):
        if next(calls, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr("poise.learn.training.SAVE_EVERY", 0)
        patch.setattr(os, "fsync", filling)
        with pytest.raises(poise.PoiseError, match="No space left"):
            poise.train(RIG, out="full", **OPTIONS)
    assert (
        read_arrays(Path("full/checkpoint.safetensors"), "checkpoint")[0]["current"]["update"] > 5
    )
    assert not list(Path("full").glob("*.partial"))
    poise.train(RIG, out="full", resume=True, **OPTIONS)
    assert weights("full") == weights(whole.run)


def test_changed_settings_are_shown_and_refused(whole):
    changed = OPTIONS | {"seed": 4, "settings": [*SMALL, "mass=2"]}
    with pytest.raises(poise.InputError) as caught:
        poise.train(RIG, out=whole.run, resume=True, **changed)
    assert "seed: was 3, is now 4" in str(caught.value)
    assert "parameters.mass: was 1.0, is now 2.0" in str(caught.value)


def test_nothing_is_overwritten_and_no_folder_is_shared(whole):
    with pytest.raises(poise.InputError, match="already holds a run"):
        poise.train(RIG, out=whole.run)
    with pytest.raises(poise.InputError, match="holds a training run"):
        poise.evaluate(RIG, "lqg", out=whole.run)
    Path("notes.txt").write_text("mine")
    with pytest.raises(poise.InputError, match="holds other files"):
        poise.train(RIG, out=".", resume=True)
    with claimed(Path("busy"), resume=False), pytest.raises(poise.InputError, match="Another run"):
        poise.train(RIG, out="busy")


def test_a_damaged_checkpoint_is_named(whole):
    shutil.copytree(whole.run, "copy")
    Path("copy/checkpoint.safetensors").write_bytes(b"cut short")
    with pytest.raises(poise.InputError, match=r"checkpoint\.safetensors is damaged"):
        poise.train(RIG, out="copy", resume=True)


class Faulty(Cart):
    """It ticks faster than its sensor, and some episodes diverge."""

    period = 0.025
    position = poise.Sensor("m", noise=1e-3, period=0.075)

    edge: float = poise.parameter(0.97, "m")
    doom: float = poise.parameter(0.0, between=(0, 1))

    def derivative(self, state, force):
        broken = (self.doom > self.edge) & (jnp.abs(state.speed) > 0.2)
        return self.State(position=state.speed, speed=jnp.where(broken, jnp.nan, force))


class Untaught(Park):
    baselines = {"lqg": lambda problem: poise.lqg(problem, poise.LqgWeights(effort=6))}


# The tests below train one stage on one rig, so it is compiled once.
BRIEF = {"settings": {"scratch.environments": 64, "policy.period": 0.1}, "margins": False}
FROM_SCRATCH = BRIEF | {"task": Untaught(), "recipe": "scratch", "steps": 200_000}


def test_a_few_diverged_episodes_are_counted_and_leave_the_weights_finite():
    trained = poise.train(Faulty(), **FROM_SCRATCH)
    assert sum(float(row["training_diverged"]) for row in rows(trained.run)) > 10
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(trained.policy))
    assert 500 < trained.results[-1].successes < 1000
    assert "NaN" in trained.results[-1].error


def test_widespread_divergence_stops_with_a_diagnosis_and_a_good_checkpoint():
    with pytest.raises(
        poise.PoiseError, match=r"NaN or infinite in \d+ episodes.*last good checkpoint"
    ):
        poise.train(Faulty(edge=0.1), out="run", **FROM_SCRATCH)
    assert read_arrays(Path("run/checkpoint.safetensors"), "checkpoint")[0]["current"] is not None


def test_a_slow_policy_learns_from_scratch_where_the_fast_teacher_cannot_do_the_task():
    said, options = [], {"task": Untaught(), "steps": 500_000}
    trained = poise.train(Faulty(edge=2), progress=said.append, **options, **BRIEF)
    assert any("clone: skipped, since lqg succeeds in" in line for line in said)
    assert (trained.kept, trained.comparison.best) == ("scratch", "scratch")
    assert trained.results[-1].successes >= 950
    traces = trained.comparison.traces
    assert (len(traces["lqg"].live), len(traces["scratch"].live)) == (240, 60)
