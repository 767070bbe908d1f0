import contextlib
import json
from pathlib import Path

import pytest
from benches import make_bundle
from hypothesis import given
from hypothesis import strategies as st

from poise.runtime import Fault
from poise.runtime.hardware import read_hardware
from poise.runtime.running import run

MANIFEST = {
    "bench": {},
    "signals": {"gap": {"shape": []}, "setpoint": {"shape": [], "reference": True}},
    "ignored": [],
    "commands": {"push": {"low": -1, "high": 1, "unit": "N", "mode": "increment", "safe": 0}},
}


def read(text, encoding="utf-8"):
    Path("rig.toml").write_bytes(text.encode(encoding))
    return read_hardware(Path("rig.toml"), MANIFEST)


def test_every_problem_is_reported_at_once_with_the_nearest_name():
    with pytest.raises(Fault) as raised:
        read("""
            clok = "real"
            safety = { bridge = -1, stale = "0,5" }
            devices.a = { kind = "stepers" }
            devices.b = { kind = "steppers", step_pin = [1], dir_pins = [2.5] }
            devices.c = { kind = "picamera2", size = [320], format = "YUV420", rate = nan }
            devices.d = { kind = "missing.py:Thing" }
            signals = { gapp = {}, gap = { value = 1, start = [2, 1] }, setpoint.value = [1, 2] }
            actuators.push = { high = 2, travel = [1, 2] }""")
    for expected in [
        "rig.toml: there is no setting 'clok'. Did you mean 'clock'?",
        "[safety]: bridge must be from 0 to 3600, not -1.",
        "[safety]: stale must be a number, not '0,5'.",
        "[devices.a]: there is no kind 'stepers'. Did you mean 'steppers'?",
        "[devices.b]: there is no setting 'step_pin'. Did you mean 'step_pins'?",
        "[devices.b]: dir_pins must be a list in which each is a whole number, not [2.5].",
        "[devices.c]: size must be a list of 2",
        "[devices.c]: format must be one of 'RGB888'",
        "[devices.c]: rate must be a number, not nan.",
        "[devices.d]: missing.py:Thing cannot be loaded",
        "[signals]: there is no signal 'gapp'. Did you mean 'gap'?",
        "[signals.gap]: only a reference",
        "[signals.gap]: start must rise",
        "[signals.setpoint]: value must have shape ()",
        "[actuators.push]: low and high can only narrow the rig's own -1 to 1 N.",
        "[actuators.push]: its limits and its travel must have 0 between their ends.",
    ]:
        assert expected in str(raised.value)


def test_a_file_from_notepad_in_any_letter_case_is_read():
    text = 'Version = 1\nCLOCK = "Simulated"\n[Devices.Motors]\nKind = "Steppers"\n'
    text += "Step-Pins = [19.0]\nDIR_PINS = [26]\n[Signals.SetPoint]\nValue = 1\n"
    hardware = read(text.replace("\n", "\r\n"), "utf-8-sig")
    assert hardware.devices["Motors"].arguments == {"step_pins": [19], "dir_pins": [26]}
    assert (hardware.clock, hardware.signals["setpoint"].value) == ("simulated", 1.0)


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        ("", "utf-8", "at least one table"),
        ("actuators.push.low = 0.5", "utf-8", "must allow its safe value, 0"),
        ("version = 2", "utf-8", "format version 2"),
        ("[devices.a]", "utf-16", "not UTF-8"),
        ("[devices]\nkind = 'twin'", "utf-8", r"headed \[devices.NAME\]"),
        ("[devices.a]\nkind = twin", "utf-8", "not valid TOML.*line 2"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(text, encoding, message):
    with pytest.raises(Fault, match=message):
        read(text, encoding)


_VALUES = st.recursive(
    st.one_of(st.booleans(), st.integers(), st.floats(), st.sampled_from(["", "steppers", "a:"])),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=4,
)
_KEYS = [
    *("clock", "calibration", "devices", "safety", "signals", "signals.gap", "devices.a"),
    *(f"devices.b.{key}" for key in ("step_pins", "enable_pin", "top_speed", "chip")),
    *(f"signals.setpoint.{key}" for key in ("value", "low", "start")),
    *(f"actuators.push.{key}" for key in ("low", "high", "travel")),
]


@given(st.dictionaries(st.sampled_from(_KEYS), _VALUES, max_size=4))
def test_any_value_anywhere_is_either_taken_or_named(tmp_path_factory, values):
    values = {
        "devices.b.kind": "steppers",
        "devices.b.dir_pins": [1],
        "devices.b.step_pins": [2],
    } | values
    text = "\n".join(f"{key} = {json.dumps(x).lower()}" for key, x in values.items())
    with contextlib.chdir(tmp_path_factory.getbasetemp()):
        try:
            assert all(
                type(x) is int
                for x in read(text.replace("infinity", "inf")).devices["b"].arguments["step_pins"]
            )
        except Fault as fault:
            assert (fault.name, "rig.toml" in str(fault)) == ("setup", True)


def test_a_class_in_a_file_beside_the_hardware_file_is_a_device():
    make_bundle()
    (folder := Path("my rig é")).mkdir()
    (folder / "coil.py").write_text("""
from pathlib import Path
class Coil:
    def __init__(self, notes: Path, offset=0.0):
        self.notes, self.offset, self.pushes = notes, offset, []
    def read(self):
        return {"gap": self.offset}
    def write(self, commands):
        self.pushes.append(commands["push"])
    def safe(self):
        self.notes.write_text(str(self.pushes))
class Careless:
    def write(self, commands): ...
""")
    text = 'clock = "simulated"\n[devices.coil]\nkind = "coil.py:Coil"\nnotes = "a"\noffset = 0.5'
    (folder / "rig.toml").write_text(text)
    run("bundle", hardware=folder / "rig.toml", seconds=0.03, arm=True)
    assert (folder / "a").read_text() == "[0.0, -0.5, -0.5]"
    (folder / "rig.toml").write_text('devices.coil.kind = "coil.py:Careless"')
    with pytest.raises(Fault, match="it has write, so it needs safe too"):
        run("bundle", hardware=folder / "rig.toml", seconds=1)
