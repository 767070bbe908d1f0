"""Users' own controllers, in the compiled loop and in the host loop."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from toys import Cart, Park

import poise
from poise.evaluation.adopting import adopted

pytestmark = pytest.mark.usefixtures("unoptimised")

RIG = Path(__file__).parents[1] / "toys.py"
SOURCE = """
import math, random, sys
import jax.numpy as jnp

def traced(position, target, memory, dt):
    speed = memory.seen * (position - memory.last) / dt
    memory.last, memory.seen = position, 1
    return jnp.clip(6 * (target - position) - 4 * speed, -3, 3)

def branching(position, target, memory, dt):
    memory.initially(last=position)
    speed, memory.last = (position - memory.last) / dt, position
    return {"force": min(max(6 * (target - position) - 4 * speed, -3), 3)}

history = []

def with_global(position, target):
    history.append(position)
    speed = (history[-1] - history[-2:][0]) / 0.05
    return [jnp.clip(6 * (target - position) - 4 * speed, -3, 3)]

class Object:
    def __init__(self, problem):
        self.dt = problem.rig.period
    def reset(self):
        self.last = None
    def step(self, **signals):
        position = signals["position"]
        speed = 0 if self.last is None else (position - self.last) / self.dt
        self.last = position
        return max(-3, min(3, 6 * (signals["target"] - position) - 4 * speed))

def raises(position):
    return 1 / 0 if position > 0 else 0.0

def nan(position):
    print("noise on standard output")
    return position * math.nan

def nan_in_python(position):
    return math.nan if position else 0

def exits(position):
    sys.exit(3)

def misspelt(positon):
    return 0.0

def forgets(position):
    position + 1

def forgetful(position, memory):
    return memory.lsat - position

def two(position):
    return 1.0, 2.0
"""


@pytest.fixture(autouse=True)
def _files(_in_scratch_folder):
    Path("mine.py").write_text(SOURCE)
    Path("=broken.py").write_text("def go(:\n")


def test_the_host_loop_and_the_compiled_loop_give_the_same_episodes():
    names = ["mine.py:traced", "mine.py:branching", "mine.py:with_global", "mine.py:Object"]
    settings = {"delay": 0.07, "force.lag": 0.05, "position.dropout": 0.1}
    said = []
    comparison = poise.evaluate(RIG, *names, episodes=6, settings=settings, progress=said.append)
    assert [line.split()[0] for line in said if "plain Python" in line] == names[1:]
    compiled, *hosted = comparison.results
    assert compiled.successes == 6
    for result in hosted:
        assert result.metrics == pytest.approx(compiled.metrics, rel=1e-3)
        commands = (
            comparison.traces[r.controller].steps.command["force"] for r in (compiled, result)
        )
        assert np.allclose(*commands, atol=1e-3)


def test_a_broken_controller_fails_alone_and_many_give_a_csv(cli, short_films):
    expected = {
        "mine.py:raises": "mine.py, line 34: ZeroDivisionError",
        "mine.py:nan": "NaN",
        "mine.py:nan_in_python": "the command force was nan",
        "mine.py:exits": "SystemExit",
        "mine.py:misspelt": "Did you mean 'position'?",
        "mine.py:forgets": "must return a value for force",
        "mine.py:forgetful": "memory.lsat is read, but assigned nowhere",
        "mine.py:two": "force must have shape ()",
        "mine.py:tracd": "Did you mean 'traced'?",
        "=broken.py:go": "line 1: invalid syntax",
    }
    status, output, _ = cli(
        "evaluate", RIG, *expected, "mine.py:traced", "--episodes=8", "--out=out", "--json"
    )
    *broken, good = json.loads(output)["results"]
    assert (status, good["successes"], good["error"]) == (0, 8, None)
    for result in broken:
        assert expected[result["controller"]] in result["error"]
        assert (result["successes"], result["episodes"]) == (0, 8)
    with Path("out/results.csv").open() as file:
        table = list(csv.DictReader(file))
    assert [row["controller"] for row in table[-2:]] == ["'=broken.py:go", "mine.py:traced"]
    assert float(table[-1]["rms_error"]) == good["metrics"]["rms_error"]
    assert cli("evaluate", RIG, "mine.py:forgets", "--episodes=1")[0] == 1


def test_a_function_that_draws_random_numbers_is_not_frozen_by_tracing():
    generator = np.random.default_rng(0)
    entrant = adopted(poise.Problem(Cart(), Park()), lambda: lambda: generator.normal())
    assert not isinstance(entrant, poise.Controller)
