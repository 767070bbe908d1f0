"""A levitator whose values are hidden: from a bad run, through experiments, to a good model."""

import json
from pathlib import Path

import pytest
from libraries import quickly_exported

import poise

HIDDEN = {"magnet_constant": 4.8e-5, "resistance": 2.0, "inductance": 0.1, "delay": 0.002}


@pytest.fixture(scope="module")
def bench(tmp_path_factory, root):
    folder = tmp_path_factory.mktemp("bench")
    quickly_exported("maglev", "lqg", to="onnx", out=folder / "bundle")
    hardware = root / "examples/hardware/maglev-model.toml"

    def run(name, **options):
        return poise.api.run(
            folder / "bundle", hardware=hardware, arm=True, out=folder / name, **options
        )

    return folder / "bundle", run


def test_experiments_alone_find_the_hidden_values_and_replay_blames_the_model_until_then(
    bench, cli
):
    bundle, run = bench
    coil, lift = run("coil", experiment="coil", seconds=1.5), run("lift", experiment="lift")
    assert (coil.fault, lift.episodes) == (None, ["moved"] * 4)
    found = poise.fit("maglev", coil.log, lift.log, starts=1)
    assert {n: x.value for n, x in found.parameters.items()} == pytest.approx(HIDDEN, rel=0.02)
    assert found.noise == pytest.approx({"gap": 50e-6, "current": 5e-3}, rel=0.1)

    bad = run("bad", episodes=2)
    assert bad.episodes == ["failed"] * 2
    before = json.loads(cli("replay", bundle, bad.log, "--json", "--out", "replay")[1])
    topics = ("commands", "timing", "inputs", "plant")
    assert [before[topic]["sound"] for topic in topics] == [True, True, False, False]
    assert "did not respond as modelled" in before["verdict"]
    assert before["plant"]["strays"]["inductance"] == pytest.approx(0.1, rel=0.05)
    error = before["metrics"]["rms_error"]
    assert error["logged"] > 1e-3 and 50e-6 < error["simulated"] < 80e-6
    assert "return" not in before["metrics"]
    assert Path("replay/plot.png").exists()
    assert poise.api.replay(bundle, bad.log, config=found.config).answers["plant"].sound
