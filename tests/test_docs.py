import csv
import re
import shlex
from pathlib import Path

import jax
import numpy as np
import pytest

import poise
from poise.control.tuning import search_lqg


def test_the_tutorial_runs_as_written(root, cli, monkeypatch, short_films):
    found = []

    def searched_once(problem):  # four of its steps design lqg, for the same rig
        found[:] = found or search_lqg(problem)
        return found

    monkeypatch.setattr("poise.control.tuning.search_lqg", searched_once)
    page = (root / "docs/tutorial.md").read_text()
    blocks = re.findall(r"(?:Save this as `(\S+)`:\s+)?```(\w+)\n(.*?)```", page, re.DOTALL)
    assert len(blocks) >= 6
    for file, language, code in blocks:
        if file:
            Path(file).write_text(code)
        elif language == "python":
            exec(code, {})
        else:
            for line in code.splitlines():
                status, output, errors = cli(*shlex.split(line)[1:])
                assert status == 0, errors
                assert "note " not in output
    with Path("comparison/results.csv").open() as file:
        successes = [int(row["successes"]) for row in csv.DictReader(file)]
    assert min(successes[:2]) >= 990
    assert min(successes[2:]) > 0


def test_the_camera_pages_rig_finds_its_ball_and_a_wrong_stand_in_is_named(root):
    code = re.findall(r"```python\n(.*?)```", (root / "docs/cameras.md").read_text(), re.DOTALL)[0]
    Path("seen.py").write_text(code)
    rig = poise.load_problem("seen.py").rig
    image = jax.jit(lambda: rig.read("image", rig.State.filled({"ball": [0.05, -0.02]})))()
    assert rig.detectors["ball"].find(np.uint8(255 * image)) == pytest.approx(
        [0.05, -0.02], abs=2e-3
    )
    Path("wrong.py").write_text(code.replace("return state.ball", "return state.ball[0]"))
    with pytest.raises(poise.InputError, match=r"BallDetector gives shape \(2,\)"):
        poise.load_problem("wrong.py")


def test_links_lead_somewhere(root):
    for page in [root / "README.md", *(root / "docs").glob("*.md")]:
        for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


@pytest.mark.parametrize("name", ["ball_and_beam", "cart_pole", "furuta", "hall_maglev"])
def test_an_example_has_no_learning_settings_and_a_linear_design(name, root):
    path = root / "examples" / f"{name}.py"
    assert not re.search("recipes|Ppo|reward", path.read_text())
    problem = poise.load_problem(path)
    assert np.abs(problem.model.poles).max() >= 1 - 1e-6
    assert isinstance(poise.lqg(problem, poise.LqgWeights()), poise.Controller)


@pytest.mark.parametrize("name", ["dc_motor", "two_tanks"])
def test_an_example_is_held_by_lqg(name, root):
    path = root / "examples" / f"{name}.py"
    assert not re.search("recipes|Ppo|reward", path.read_text())
    assert poise.evaluate(path, "lqg", episodes=128).results[0].successes >= 125
