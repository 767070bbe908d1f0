import numpy as np
import pytest
from benches import Scripted, make_bundle, run_with

from poise.runtime import Fault
from poise.runtime.recorder import read_log

LIFT = {"kind": "ramp", "seconds": 1, "held": {"gap": [1, 2], "speed": 0}, "leaves": "below"}
BENCH = {
    "experiments": {"lift": LIFT | {"ask": "Rest it at {gap}."}},
    "variables": {"gap": "m", "speed": "m/s"},
}


def test_an_excitation_fades_in_on_top_of_the_controller_is_bounded_and_ends():
    make_bundle(gains=(-1, 0, 0))
    tables = "[experiments.Excite]\nsize = 0.2\nseconds = 3\n[actuators.push]\nhigh = 0.6"
    ran = run_with(Scripted(lambda time: -0.5 + 1e-6 * time), tables=tables, experiment="excite")
    log = read_log(ran.log)
    added = log.table()["push"] - log.table()["push.wanted"]
    assert (ran.engaged_steps, log.about["experiment"]["size"]) == (300, 0.2)
    assert (added.min(), added.max()) == pytest.approx((-0.16, 0.1), abs=1e-4)
    assert np.abs(added[:5]).max() < 0.03
    assert np.count_nonzero(np.diff(np.sign(added))) > 15


def test_the_excitation_of_an_increment_neither_wanders_nor_is_undone():
    make_bundle(gains=(0, 0, -1), mode="increment")
    device = Scripted(lambda time: 1e-6 * time)
    run_with(device, experiment="excite", seconds=5)
    assert np.abs(np.cumsum(device.written))[50:-1] == pytest.approx(0.1)


def test_on_a_simulated_clock_an_excitation_that_never_engages_ends():
    make_bundle(period=1.0, bench={"starts": {"gap": [5, 6]}})
    ran = run_with(
        Scripted(np.sin), tables="[experiments.excite]\nseconds = 4", experiment="excite"
    )
    assert (ran.steps, ran.engaged_steps) == (100, 0)


def test_nothing_moves_in_any_experiment_without_arm():
    make_bundle(bench=BENCH)
    device = Scripted(np.sin)
    run_with(device, experiment="excite", seconds=1, arm=False)
    with pytest.raises(Fault, match=r"up to 50% .* in 2 trial\(s\) of at most 1 s. Add --arm"):
        run_with(device, experiment="lift", arm=False)
    assert set(device.events) == {"close"}


def test_a_ramp_stops_when_the_reading_jumps_and_logs_what_was_held():
    make_bundle(bench=BENCH)
    device = Scripted(lambda _: float(device.written.size and device.written[-1] > 0.3))
    said = []
    device.hold = lambda held: None
    tables = '[experiments.lift]\nwatch = "gap"\njump = 0.5\nheld = {gap = [0.5, 0.7, 0.9]}'
    ran = run_with(device, tables=tables, experiment="LIFT", progress=said.append)
    assert (ran.episodes, device.events[-2:]) == (["moved"] * 3, ["safe", "close"])
    assert device.written.max() == pytest.approx(0.305)
    assert "Trial 2 of 3. Rest it at 0.7 m." in said
    table = read_log(ran.log).table()
    during = table["phase"] == "experiment"
    assert np.unique(table["held.gap"][during]).tolist() == [0.5, 0.7, 0.9]
    assert (set(table["leaves.gap"]), set(table["held.speed"][during])) == ({-1}, {0})
    assert not table["push"][~during].any()


def test_on_a_real_rig_each_trial_waits_for_the_user_with_the_actuators_safe():
    make_bundle(bench=BENCH, period=0.02)
    device, asked = Scripted(np.sin), []
    tables = '[experiments.mine]\nkind = "steps"\nsize = 0.3\nseconds = 0.2\ndwell = 0.02'
    tables += "\nheld = {gap = [1, 2]}"
    tables += "\n[safety]\nlate_steps = 1000\nhung = 60"
    options = {"tables": tables, "experiment": "mine", "clock": "real"}
    with pytest.raises(Fault, match="Use a terminal"):
        run_with(device, **options)
    run_with(device, ask=lambda text: asked.append((text, device.written[-1])), **options)
    assert asked == [(f"Trial {k} of 2. Hold gap at {k} m. Then press Enter.", 0) for k in (1, 2)]
    assert -0.3 <= device.written.min() < 0 < device.written.max() <= 0.3


@pytest.mark.parametrize(
    ("tables", "name", "message"),
    [
        ("", "lfit", "no experiment 'lfit'. Did you mean 'lift'"),
        ("[experiments.excite]\nsize = 20", "excite", "size must be from 0 to 1"),
        ("[experiments.lift]\nheld = {gapp = 1}", "lift", "no state variable 'gapp'"),
        ("[experiments.lift]\nheld = {speed = [1, 2, 3]}", "lift", "the same length"),
        ('[experiments.lift]\nheld = {gap = "far"}', "lift", "must be a number"),
        ('[experiments.lift]\nwatch = "gap"', "lift", "watch and jump go together"),
    ],
)
def test_a_bad_experiment_moves_nothing(tables, name, message):
    make_bundle(bench=BENCH)
    device = Scripted(np.sin)
    with pytest.raises(Fault, match=message):
        run_with(device, tables=tables, experiment=name)
    assert not device.events
