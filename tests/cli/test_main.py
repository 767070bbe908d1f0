import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


def test_rigs_lists_signals_and_names(cli):
    status, output, _ = cli("rigs", "--json")
    rigs = {rig["name"]: rig for rig in json.loads(output)["rigs"]}
    assert rigs.keys() == {"arms", "balancer", "maglev", "maze", "pendulum"}
    maglev = rigs["maglev"]
    assert (status, maglev["name"], list(maglev["signals"])) == (
        0,
        "maglev",
        ["gap", "current", "setpoint"],
    )
    assert maglev["suites"] == ["drift", "tap", "setpoint", "capture", "delay"]
    assert "magnet_constant" in cli("rigs", "maglev")[1]


def test_evaluate_prints_the_documented_json(cli):
    words = [
        "evaluate",
        "maglev",
        "lqr",
        "lqg",
        "--sweep",
        "magnet_constant=0.7x,1x",
        "--episodes",
        8,
    ]
    status, output, _ = cli(*words, "--json")
    results = json.loads(output)["results"]
    assert status == 0
    assert [(r["controller"], r["scenario"][16:]) for r in results] == [
        ("lqr", "0.7x"),
        ("lqr", "1x"),
        ("lqg", "0.7x"),
        ("lqg", "1x"),
    ]
    assert {"episodes", "successes", "interval", "metrics"} < results[0].keys()
    assert "Best: lqg" in cli(*words)[1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train maglve", "Did you mean 'maglev'?"),
        ("train absent.py", "Cannot read absent.py"),
        ("train maglev --recipe scrach", "Did you mean 'scratch'?"),
        ("train maglev --task fly", "It has: hold."),
        ("train maglev --sed 1", "--sed"),
        ("train maglev --resume", "no runs/maglev-N to resume"),
        ("train maglev --config absent.toml", "Cannot read absent.toml"),
        ("evaluate maglev", "at least one controller"),
        ("evaluate maglev lqq", "Did you mean"),
        ("evaluate maglev pretrained:best", "It has: default, published, scratch."),
        ("evaluate maglev lqr --suite taps", "Did you mean 'tap'?"),
        ("evaluate maglev lqr --sweep mass=1,-1", "mass must be above 0"),
        ("evaluate maglev lqr --sweep period=0.001,0.002", "use --set"),
        ("evaluate maglev lqr --episodes 0", "episodes must be from 1"),
        ("evaluate maglev pid:kq=1", "pid has no setting 'kq'"),
        ("evaluate maglev .", "not a run folder"),
        ("evaluate maglev pretrained --set period=0.002", "the period was 0.001 s"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(words, message, cli):
    status, output, errors = cli(*words.split())
    assert (status, output) == (2, "")
    assert message in errors
    assert not list(Path().iterdir())


def test_a_new_rig_is_held_with_no_display_an_unusable_cache_and_an_awkward_path(cli):
    assert cli("new", "mön rig/my tank")[0] == 0
    assert cli("new", "mön rig/my tank")[0] == 2
    Path("cache").write_text("a file, so no folder can be made here")
    environment = {
        k: v for k, v in os.environ.items() if k not in ("DISPLAY", "JAX_COMPILATION_CACHE_DIR")
    }
    environment["XDG_CACHE_HOME"] = str(Path("cache").resolve())
    words = ["evaluate", "mön rig/my tank.py", "lqg", "--out", "mön rig/my report", "--json"]
    command = [sys.executable, "-m", "poise", *words]
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr
    assert json.loads(done.stdout)["results"][0]["successes"] >= 990
    assert Path("mön rig/my report/animation.gif").exists()
