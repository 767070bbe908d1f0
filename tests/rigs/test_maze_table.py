"""The maze as a builder meets it: camera frames in, and servo pulses out."""

import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from boards import SERVOS, Bench, built_for_host
from exports import needs
from libraries import made_up_signals, quickly_exported
from twins import needs_gl

import poise
from poise.runtime.calibration import read_calibration
from poise.runtime.recorder import read_log

pytestmark = [needs_gl, pytest.mark.usefixtures("unoptimised")]

MISWIRED = """
from poise.rigs.maze.twin import TableTwin

class Twin(TableTwin):
    def write(self, commands):
        first, second = commands["pulses"]
        super().write(commands | {"pulses": [3000 - second, first + 60]})
"""


@pytest.fixture(scope="module")
def bundle(tmp_path_factory, root):
    config, out = root / "examples/hardware/maze-board.toml", tmp_path_factory.mktemp("maze")
    with made_up_signals(0.1):
        return quickly_exported("maze", "astar-pd", to="onnx", out=out, config=config).out


@pytest.fixture
def hardware(root):
    shutil.copy(root / "examples/hardware/maze-board.toml", ".")
    text = (root / "examples/hardware/maze-twin.toml").read_text()
    Path("twin.toml").write_text(text.replace("takes = []", "takes = []\nseed = 2027"))
    return Path("twin.toml")


def test_a_maze_is_solved_from_rendered_frames_to_servo_pulses(bundle, hardware):
    ran = poise.api.run(bundle, hardware=hardware, arm=True)
    assert (ran.fault, ran.episodes) == (None, ["finished"])
    log = read_log(ran.log).table()
    assert np.ptp(log["pulses"], axis=0).min() > 100
    assert np.abs(log["ball"][-1] - log["goal"][-1]).max() < 0.02


@needs("cc", "c++")
def test_the_real_tables_file_takes_the_pulses_through_the_firmware(bundle, hardware, root):
    camera = hardware.read_text().split("[devices.twin]")[1].split("[devices.")[0]
    text = (root / "examples/hardware/maze-table.toml").read_text()
    with Bench(built_for_host(SERVOS.read_text())) as bench:
        text = text.replace('kind = "opencv"', camera).replace("/dev/ttyACM0", bench.port)
        hardware.write_text(text)
        ran = poise.api.run(bundle, hardware=hardware, seconds=1, arm=True, clock=bench.clock())
    assert ran.fault is None
    ordered = read_log(ran.log).table()["pulses"][-5:]
    made = np.array([(world.first, world.second) for world in bench.history])
    assert np.abs(ordered - 1500).max() > 50
    assert np.abs(made - ordered[:, None]).max(axis=2).min(axis=1).max() <= 2
    assert not made[-1].any()


def test_calibration_finds_swapped_reversed_weak_and_unlevel_servos(bundle, hardware):
    Path("miswired.py").write_text(MISWIRED)
    faults = {"linkage_error": -0.2, "level_error_x": math.radians(1), "level_error_y": 0}
    # Giving `vary` here keeps the suite's own from being drawn.
    fixed = ", ".join(f'{name} = {x}, "vary.{name}" = [-1e-9, 1e-9]' for name, x in faults.items())
    model = f'model = "miswired.py:Twin"\nset = {{{fixed}}}\n# '
    hardware.write_text(hardware.read_text().replace("model = ", model))
    poise.api.calibrate(bundle, hardware=hardware)
    found = read_calibration(Path("twin.calibration.json"), "maze").devices["servos"]
    assert found["channels"] == [1, 0]
    horns = (np.array(found["pulses"]) - [[1500], [1440]]) * [[-1], [1]] * math.pi / 2000
    tilts = np.arcsin(0.15 * 0.8 * np.sin(horns)) + np.radians([[1], [0]])
    assert np.degrees(found["angles"]) == pytest.approx(np.degrees(tilts), abs=0.25)
    assert poise.api.run(bundle, hardware=hardware, arm=True).episodes == ["finished"]
