"""What a sweep's file may say, and what is made of the seeds' results. Nothing is trained."""

import csv
import io
import sys
from pathlib import Path

import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from poise.api.sweep_file import Variant, read_sweep
from poise.api.sweep_inputs import inputs_of
from poise.core.errors import InputError, Problems
from poise.evaluation.across_seeds import estimate, spreads
from poise.views.sweep_tables import sweep_csv, sweep_table


def read(text):
    Path("study.toml").write_text(text)
    with Problems() as problems:
        return read_sweep(Path("study.toml"), problems)


def test_the_example_in_the_manual_is_every_recipe_at_every_point(root):
    asked = read((root / "docs/sweeps.md").read_text().split("```toml")[1].split("```")[0])
    assert [one.label for one in asked.variants] == [
        f"{recipe} ppo.noise={noise}" for recipe in ("default", "benchmark") for noise in (0.2, 1.0)
    ]
    assert asked.seeds == [0, 1, 2, 3, 4]
    assert asked.arguments(asked.variants[1], 3)["settings"] == {"mass": 1.2, "ppo.noise": 1.0}


def test_all_problems_come_at_once_and_before_any_work(cli):
    Path("study.toml").write_text(
        'rig = "pendulum"\nrecipes = ["default", "defualt"]\nseeds = [1, 1]\nepisode = 5\n'
        "files = 'absent/*'\n[set]\nlength = 1\nwhen = 2024-01-01\n"
        "[grid]\nmass = [1, -1]\nLength = [2]\nppo.learning_rat = [0.1]\ndamping = 0.1\n"
    )
    status, output, errors = cli("sweep", "study.toml", "--workers=0")
    assert (status, output) == (2, "")
    for part in (
        "workers must be at least 1",
        "Did you mean 'episodes'?",
        "seeds has 1 twice",
        "Did you mean 'default'?",
        "when must be a number",
        "Length is given twice",
        "damping in [grid] must be a list",
        "mass must be above 0",
        "Did you mean 'learning_rate'?",
        "No file matches 'absent/*'",
    ):
        assert errors.count(part) >= 1, part
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seeds = 2", "rig is missing"),
        ('rig = "absent.py"', "Cannot read absent.py"),
        ('rig = "pendulum"\nversion = 2', "format version 2"),
        ('rig = "pendulum"\nseeds = 0', "seeds must be from 1 to 10000"),
        ('rig = "pendulum"\n[grid]\nmass = []', "mass is an empty list"),
        ('rig = "pendulum"\nseeds = 9000\n[grid]\nmass = [1, 2]', "18,000 runs; the limits"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(cli, text, message):
    Path("study.toml").write_text(text)
    status, _, errors = cli("sweep", "study.toml")
    assert status == 2
    assert message in errors


_VALUES = st.recursive(
    st.sampled_from(["1", "-2.5", "nan", "true", "'a/../b'", '"\\u0000"', "1979-05-27", "{}"]),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | inner.map(lambda value: f"{{ mass = {value} }}")
    ),
    max_leaves=4,
)


@given(st.dictionaries(st.sampled_from(["recipes", "seeds", "files", "set", "grid"]), _VALUES))
def test_any_values_are_read_or_refused_in_words(table):
    try:
        asked = read("rig = 'a'\n" + "\n".join(f"{key} = {x}" for key, x in table.items()))
    except InputError:
        return
    assert len({one.folder for one in asked.variants}) == len(asked.variants) > 0


def test_a_folders_name_is_safe_and_does_not_depend_on_spelling():
    one = Variant("default", {"mass": 2.0, "ppo.learning_rate": "../=é"}).folder
    assert one == Variant("Default", {"PPO.learning-rate": "../=é", "mass": 2}).folder
    assert one != Variant("default", {"mass": 2.0, "ppo.learning_rate": "../=è"}).folder
    assert Path(one).name == one


def test_the_inputs_are_the_rig_what_it_imports_and_the_files_that_are_named(monkeypatch):
    files = {
        "tank.py": "import json, near\ndef f(): from parts.pump import x",
        "near.py": "import far",
    }
    files |= dict.fromkeys(["far.py", "parts/pump.py", "map.txt", "data/a/b.csv"], "")
    for name, text in (files | {"other.py": "", "json/mine.py": ""}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.setattr("sys.path", [*sys.path, str(Path.cwd())])
    asked = read(f"rig = 'tank.py'\nfiles = 'data/**'\nset.map = '{Path('map.txt').absolute()}'")
    assert asked.common["settings"] == {"map": "map.txt"}
    assert inputs_of(asked) == {name: text.encode() for name, text in files.items()}


def test_an_interval_is_students():
    values = [-150.0, -162.5, None, -171.0]
    known = scipy.stats.ttest_1samp([-150.0, -162.5, -171.0], 0).confidence_interval()
    assert estimate(values).interval == pytest.approx(known)
    assert (estimate([3.0]).mean, estimate([3.0]).interval) == (3.0, None)


def result(controller, successes):
    own = {"controller": controller, "scenario": "=calm", "episodes": 10, "successes": successes}
    return own | {"metrics": {"return": -float(successes)}}


def test_a_failed_seed_counts_against_the_policy_and_no_figure_is_invented():
    finished = [result("lqg", 10), result("policy", 9)]
    lqg, policy = spreads("a", {"map": "@x"}, {0: finished, 1: [], 2: finished}, "policy")
    assert (policy.finished, policy.success.values) == (2, [0.9, 0.0, 0.9])
    assert policy.metrics["return"].values == [-9, None, -9]
    assert lqg.success.interval == pytest.approx(
        scipy.stats.binomtest(20, 20).proportion_ci(method="wilson")
    )
    rows = [lqg, policy, *spreads("b", {"map": -1}, {0: [], 1: []}, "policy")]
    assert sweep_table(rows, {"return": ""}).rows[-1][-4:] == ["0/2", "-", "-", "-"]
    first, _, last = csv.DictReader(io.StringIO(sweep_csv(rows, {"return": ""})))
    assert (first["map"], first["scenario"], first["return"]) == ("'@x", "'=calm", "-10.0")
    assert (last["map"], last["success"], last["return_low"]) == ("-1", "", "")
