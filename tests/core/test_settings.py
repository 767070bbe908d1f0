from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import Cart, Park

import poise
from poise.core.compiling import CompileClock
from poise.core.errors import Problems
from poise.core.settings import configure, gather


def apply(settings=(), config=None):
    rig, task = Cart(), Park()
    with Problems() as problems:
        found = gather(config, settings, problems)
        return configure(rig, task, rig.ranges() | task.ranges(), found, problems)


def test_all_problems_come_at_once_and_before_compiling(monkeypatch):
    monkeypatch.setattr("jax._src.compiler.compile_or_get_cached", None)
    settings = ["magnet_konstant=1", "mass=-1", "gravity=nan", "vary.delay=0.002:0.001", "tap"]
    with CompileClock(), pytest.raises(poise.InputError) as caught:
        poise.train("maglev", settings=[*settings, "ppo.epoch=3", "ppo.clip=wide"], seed=-1)
    for part in (
        "no parameter 'magnet_konstant'. Did you mean 'magnet_constant'?",
        "mass must be above 0, not -1",
        "gravity must be a finite number",
        "the range of delay is reversed",
        "'tap' is not of the form KEY=VALUE",
        "Did you mean 'epochs'?",
        "clip must be a number, not 'wide'",
        "seed must be at least 0",
    ):
        assert part in str(caught.value)
    assert not Path("runs").exists()


def test_a_fraction_follows_the_new_value_and_a_range_is_fixed_by_it():
    rig, _, ranges = apply(["mass=2x", "target=0.1"])
    assert rig.mass == 2
    assert ranges == {"mass": (1.6, 2.4), "target": (0.1, 0.1)}


@pytest.mark.parametrize("text", ["0.1", "10%", "0.9:1.1", "0.9x:1.1x"])
def test_ways_to_write_a_range(text):
    assert apply([f"vary.mass={text}"])[2]["mass"] == pytest.approx((0.9, 1.1))


@pytest.mark.parametrize(
    "content",
    [
        b"mass = 2\nposition.noise = 0.1\nvary.load = [-1, 1]\n",
        b"\xef\xbb\xbf# mine\r\n\r\nVersion = 1\r\nMASS = '2.0'\r\n"
        b"[Position]\r\nnoise = 1e-1\r\n[vary]\r\nload = '-1:1'",
    ],
)
def test_a_file_as_people_save_it_gives_the_same_settings(content):
    Path("rig.toml").write_bytes(content)
    rig, _, ranges = apply(config="rig.toml")
    assert (rig.mass, rig.values["position.noise"], ranges["load"]) == (2, 0.1, (-1, 1))
    assert apply(["mass=3"], "rig.toml")[0].mass == 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"mass = 0,5", "not valid TOML.*line 1"),
        (b"mass = '0,5'", "decimal point"),
        (b"mass = '5 g'", "without its unit"),
        (b"mass = true", "must be a number"),
        (b"mass = 1\nMass = 2", "given twice"),
        (b"version = 2", "format version 2"),
        ("mass = 1".encode("utf-16"), "Save it as UTF-8"),
        (b"vary.mass = 20", "such as 0.2 for 20%"),
        (b"vary.period = 0.1", "cannot vary"),
        (b"#" * 2_000_000, "the limit"),
    ],
    ids=range(10),
)
def test_a_bad_file_gets_its_cause_named(content, message):
    Path("rig.toml").write_bytes(content)
    with pytest.raises(poise.InputError, match=message):
        apply(config="rig.toml")


@given(st.floats(1e-6, 1e6), st.sampled_from(["mass={!r}", " Mass = {:.17e} ", "MASS={!r}x"]))
def test_any_positive_mass_is_read_back(mass, form):
    assert apply([form.format(mass)])[0].mass == mass


KEYS = st.sampled_from(
    ["mass", "vary.mass", "vary.load", "substeps", "force.lag", "vary.force.lag", ""]
)
VALUES = st.text("0123456789.,:%xe-+naif ", max_size=8) | st.text(max_size=5)


@given(st.lists(st.builds("{}={}".format, KEYS, VALUES) | st.text(max_size=8), max_size=3))
def test_any_text_gives_sound_settings_or_an_input_error(settings):
    try:
        rig, _, ranges = apply(settings)
    except poise.InputError:
        return
    assert 0 < rig.mass < 1e38
    assert all(-1e38 < low <= high < 1e39 for low, high in ranges.values())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": ["duration=1e6"]}, r"1,000,000,000 decisions; the limits are 10,000,000"),
        ({"settings": ["delay=30"]}, r"30,000 ticks; the limit is 2,000"),
        (
            {"settings": ["ppo.environments=1e6", "ppo.horizon=1000"]},
            r"about \d+ GB; the limit is 4",
        ),
        ({"steps": 10**12}, r"at most 1e\+10"),
        ({"episodes": 10**7}, "from 1 to 1,000,000"),
    ],
)
def test_too_large_is_refused_with_the_limit(options, message):
    with pytest.raises(poise.InputError, match=message):
        poise.train("maglev", **options)
    assert not Path("runs").exists()
