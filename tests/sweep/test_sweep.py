"""Whole sweeps of a tiny rig, here and on Ray, with workers that die."""

import json
import socket
from pathlib import Path

import numpy as np
import pytest
from clusters import cluster

import poise
from poise.core.files import read_arrays
from poise.learn.run_folder import held

RIG = """
import os, pathlib, signal
import poise
from leak_rate import RATE

class Leak(poise.Rig):
    gain: float = poise.parameter(1.0)
    period = 1.0
    level = poise.Sensor()
    pump = poise.Actuator(limit=1)

    class State(poise.State):
        level = poise.variable()

    def step(self, state, pump):
        return self.State(level=RATE * state.level + self.gain * pump)

class Drain(poise.Task):
    duration = 4
    starts = {"level": (-1, 1)}
    plan = poise.PolicyPlan(features=poise.raw_features, layers=0)
    recipes = {"default": [poise.Ppo(policy=plan, environments=32, horizon=4, shared_trunk=True)]}

    def reward(self, rig, step):
        return -step.state.level ** 2

print("Words that must not get into the results")
if trap := os.environ.get("LEAK_TRAP"):
    from poise.learn import ppo, training

    training.SAVE_EVERY, advance = 0, ppo.PpoTrainer.advance
    with open(trap, "a") as log:
        print(__file__, file=log)

    def fatal(trainer, state, index):
        with open(trap, "a") as log:
            print(index, file=log)
        if index == 5 and pathlib.Path(trap).read_text().split().count("5") == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        if trainer._stage.clip == 0.5:
            raise poise.PoiseError("It went wrong.")
        return advance(trainer, state, index)

    ppo.PpoTrainer.advance = fatal
"""
STUDY = (
    "rig = '../my rïgs/leak.py'\nseeds = 2\nsteps = 1024\nepisodes = 16\n[grid]\ngain = [1, 0.5]\n"
)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    files = {"my rïgs/leak.py": RIG, "my rïgs/leak_rate.py": "RATE = 0.9", "plans/a.toml": STUDY}
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    poise.load_problem(folder / "my rïgs/leak.py")  # now, while it sets no trap in this process
    return folder / "plans/a.toml"


@pytest.fixture(scope="module")
def whole(study):
    """It also has a point of the grid at which training fails, and its first worker is killed."""
    (file := study.with_name("b.toml")).write_text(STUDY + "ppo.clip = [0.2, 0.5]", "utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LEAK_TRAP", str(trap := study.with_name("trap")))
        said = []
        swept = poise.api.sweep(file, out=study.with_name("b"), workers=1, progress=said.append)
    return swept, said, trap.read_text().splitlines()


def weights(run):
    arrays = read_arrays(run / "controllers/policy.safetensors", "controller")[1]
    return [array.tobytes() for array in arrays]


def test_another_worker_resumes_the_run_of_a_killed_one_and_ends_as_train_does(study, whole):
    swept, said, trapped = whole
    assert sum("killed by signal 9, so another carries on" in line for line in said) == 1
    assert [int(line) for line in trapped if line.isdigit()][:9] == [0, 1, 2, 3, 4, 5, 5, 6, 7]
    options = {"steps": 1024, "episodes": 16, "margins": False, "report": False}
    alone = poise.train(study.parents[1] / "my rïgs/leak.py", **options)
    assert weights(swept.runs[0].run) == weights(alone.run) != weights(swept.runs[1].run)
    returns = swept.results[0].metrics["return"]
    assert returns.values[0] == alone.results[0].metrics["return"]
    assert returns.interval[0] < returns.mean == np.mean(returns.values) < returns.interval[1]


def test_runs_that_fail_are_reported_and_the_others_finish(whole):
    swept = whole[0]
    assert [run.error for run in swept.runs] == [None, None, *["It went wrong."] * 2] * 2
    assert [one.finished for one in swept.results] == [2, 0, 2, 0]
    assert len((swept.sweep / "results.csv").read_text().splitlines()) == 5


def test_what_is_finished_is_not_touched_and_another_sweep_is_refused(study, whole, cli):
    swept, file = whole[0], study.with_name("c.toml")
    stamps = {path: path.stat().st_mtime_ns for path in swept.sweep.glob("*/*/*")}
    file.write_text(STUDY + "PPO.clip = [0.2]", "utf-8")
    status, output, errors = cli("sweep", file, "--out", swept.sweep, "--json")
    assert (status, "4 of 4 runs were already finished" in errors) == (0, True)
    assert json.loads(output)["results"][1]["metrics"]["return"]["values"] == (
        swept.results[2].metrics["return"].values
    )
    assert "2/2" in cli("sweep", file, "--out", swept.sweep)[1]
    with held(swept.sweep, "sweep"):
        assert "Another sweep is using" in cli("sweep", file, "--out", swept.sweep)[2]
    assert "holds other files" in cli("sweep", file, "--out", swept.runs[0].run)[2]

    file.write_text(STUDY.replace("1024", "2048"), "utf-8")
    (rate := study.parents[1] / "my rïgs/leak_rate.py").write_text("RATE = 0.8")
    status, _, errors = cli("sweep", file, "--out", swept.sweep)
    rate.write_text("RATE = 0.9")
    assert status == 2
    assert "steps: was 1024, is now 2048" in errors
    assert "leak_rate.py has changed" in errors
    assert stamps == {path: path.stat().st_mtime_ns for path in swept.sweep.glob("*/*/*")}


@pytest.mark.filterwarnings("ignore:os.fork")  # Ray starts its programs so
def test_ray_gives_the_same_results_from_copies_of_the_files(study, whole):
    pytest.importorskip("ray")
    with cluster(1, LEAK_TRAP=str(trap := Path("trap").absolute())) as nodes:
        swept = poise.api.sweep(study, address=nodes.address)
    assert [one.metrics for one in swept.results] == [one.metrics for one in whole[0].results[::2]]
    assert weights(swept.runs[0].run) == weights(whole[0].runs[0].run)
    trapped = trap.read_text().splitlines()
    assert sum(line.isdigit() for line in trapped) == 4 * 8 + 1  # one update is done again
    assert str(study.parents[1]) not in trap.read_text()


def test_an_address_that_leads_nowhere_is_named_at_once(study, cli):
    pytest.importorskip("ray")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        status, _, errors = cli("sweep", study, f"--address=127.0.0.1:{closed.getsockname()[1]}")
    assert (status, "No Ray cluster answers" in errors) == (1, True)
    assert cli("sweep", study, "--address=head")[0] == 2
