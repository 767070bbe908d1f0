from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from poise.runtime import Fault, SimulatedClock
from poise.runtime.hardware import Setup
from poise.runtime.servos import Servos
from poise.runtime.tilt_servos import TiltServos

TABLE = {"pulses": [[1000, 1500, 2000], [1000, 2000]], "angles": [[-0.1, 0, 0.2], [0.1, -0.1]]}


def opened(mode="rate", kind=Servos, calibration=None, **options):
    orders, manifest = [], {"period": 0.1, "commands": {"move": {"mode": mode, "shape": [2]}}}
    devices = {"board": SimpleNamespace(write=orders.append)}
    setup = Setup("servos", manifest, Path(), SimulatedClock(), True, devices, calibration or {})
    return kind(setup, "board", **TABLE | options), orders


@pytest.mark.parametrize(
    ("mode", "angles", "pulses", "ramp"),
    [
        ("rate", [0.02, 0.01], [1450, 1550], 0.1),
        ("increment", [0.2, 0.1], [1000, 2000], 0),
        ("absolute", [0.1, 0.05], [1250, 1750], 0),
    ],
)
def test_commands_become_pulses_on_their_channels(mode, angles, pulses, ramp):
    servos, orders = opened(mode, channels=[1, 0], signal="tilt")
    servos.read()
    assert not orders
    for _ in range(2):
        servos.write({"move": [0.1, 0.05]})
    assert (orders[-1]["pulses"], orders[-1]["ramp"]) == (pytest.approx(pulses), ramp)
    assert servos.read()["tilt"] == pytest.approx(angles)
    servos.write({"move": [-9, -9]})
    assert orders[-1]["pulses"] == pytest.approx([2000, 1000])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"channels": [1, 1]}, "each of 0 to 1 once"),
        ({"pulses": [[1000, 2000]]}, "2 lists each"),
        ({"pulses": [[1, 1.5, 2], [1, 2]]}, "in microseconds"),
        ({"angles": [[-10, 0, 10], [-10, 10]]}, "in radians"),
        ({"angles": [[0, 0.1], [0, 0.1]]}, "as many angles as pulses"),
        ({"angles": [[0, 0.2, 0.1], [0, 0.1]]}, "rise or fall all the way"),
        ({"angles": [[0, 0.1, 0.2], [0.1, 0.1]]}, "rise or fall all the way"),
        ({"command": "mvoe"}, "Did you mean 'move'"),
        ({"calibration": {"pulses": []}}, "calibration is unusable"),
    ],
)
def test_an_impossible_table_is_refused(options, message):
    with pytest.raises(Fault, match=message) as raised:
        opened(**options)
    assert raised.value.name == "setup"


@pytest.mark.parametrize(
    ("gains", "message"),
    [
        ([[1, 0], [0, 0]], "servo 1 tilts the board by 0.0 degrees"),
        ([[1, 1], [0, 0]], "an axis of its own"),
        ([[np.nan, 0], [0, 1]], "does not see the four markers"),
        ([[1, 0], [0, 1]], "does not roll east"),
    ],
)
def test_calibration_names_a_dead_servo_hidden_markers_and_a_stuck_ball(gains, message):
    servos, _ = opened(kind=TiltServos)

    def step(*_):
        return {"slope": 2e-4 * np.array(gains) @ servos.read()["pulses"], "ball": np.zeros(2)}

    with pytest.raises(Fault, match=message):
        servos.calibrate(SimpleNamespace(step=step, wait=step, place=str, period=0.1))
    assert servos.read()["pulses"] == pytest.approx([1500, 1500])
