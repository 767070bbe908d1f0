"""The folder for a Pi, in an environment like Bookworm's: Python 3.11, NumPy 1.24, and no Poise."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import plates
import pytest
from benches import plate_bundle
from exports import SHORT

import poise
from poise.core.files import write_folder
from poise.export.pi import pi_files
from poise.runtime.hardware import read_hardware

pytestmark = pytest.mark.usefixtures("unoptimised")


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    out = tmp_path_factory.mktemp("pi")
    return poise.api.export("maglev", "pretrained", to="pi", out=out, settings=SHORT).out


@pytest.fixture(scope="module")
def on_pi(exported):
    """Runs Python in a folder, with only what that folder's requirements install."""
    if not (python := shutil.which("python3.11", path=os.defpath) or shutil.which("python3.11")):
        pytest.skip("needs Python 3.11")
    home = exported.with_name("bookworm")
    wanted = ["-r", exported / "requirements.txt", "numpy==1.24.*", "--no-compile-bytecode"]
    for words in (["venv", home], ["pip", "install", *wanted]):
        options = ["--quiet", "--python", python if words[0] == "venv" else home]
        subprocess.run([sys.executable, "-m", "uv", *words, *options], check=True)

    def call(folder, *words):
        command = [home / "bin/python", "-E", *words]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, input="")

    return call


def test_an_export_runs_there_once_its_device_is_filled_in(exported, on_pi):
    listing = "import importlib.util as u, numpy; "
    listing += "print(numpy.__version__, u.find_spec('poise'), u.find_spec('jax'))"
    assert on_pi(".", "-c", listing).stdout.startswith("1.24.4 None None")
    folder = shutil.copytree(exported, "moved é")
    words = ["-m", "poise", "run", ".", "--hardware", "hardware.toml", "--json"]
    blank = on_pi(folder, *words)
    assert (blank.returncode, "fill in device.py" in blank.stderr) == (2, True)
    device = Path(folder, "device.py")
    text = (
        device.read_text()
        .replace("raise Fault", "")
        .replace(
            "def read(self):", "def read(self):\n        return {'gap': 0.0101, 'current': 0.81}"
        )
    )
    device.write_text(text)
    done = on_pi(folder, *words, "--seconds", "0.6", "--clock", "simulated", "--arm")
    assert done.returncode == 0, done.stderr
    assert (json.loads(done.stdout)["engaged_steps"], json.loads(done.stdout)["fault"]) == (
        99,
        None,
    )


def test_it_calibrates_and_runs_a_camera_rig_there(on_pi):
    files = pi_files(manifest := plate_bundle("made"))
    write_folder(
        Path("pi"), files | {path.name: path.read_bytes() for path in Path("made").iterdir()}
    )
    devices = read_hardware(Path("pi/hardware.toml"), manifest).devices
    assert [one.maker.__name__ for one in devices.values()] == ["PiCamera", "Steppers"]
    assert devices["motors"].arguments["dir_pins"] == [26, 21, 13]
    shutil.copy(plates.__file__, "pi")
    text = 'clock = "simulated"\ndevices.plate = { kind = "plates.py:Plate", turn = 180 }'
    Path("pi/rig.toml").write_text(text)
    common = [".", "--hardware", "rig.toml"]
    calibrated = on_pi("pi", "-m", "poise", "calibrate", *common)
    assert calibrated.returncode == 0, calibrated.stderr
    ran = on_pi("pi", "-m", "poise", "run", *common, "--arm")
    assert "Episodes: 1 lasted." in ran.stdout, ran.stderr
