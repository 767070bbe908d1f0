"""What the tests of twins share."""

import ctypes.util
import os
import sys

import numpy as np
import pytest

from poise.evaluation.scenarios import plants, scenario
from poise.evaluation.twins import episode_of, open_twin

needs_gl = pytest.mark.skipif(
    sys.platform == "linux"
    and "DISPLAY" not in os.environ
    and not ctypes.util.find_library("OSMesa"),
    reason="needs OSMesa, or a display",
)
SEED = (np.uint32(1), np.uint32(2))


def plant_of(problem, suite):
    return plants(problem, [scenario(problem, problem.task.suites[suite], {})])[0]


def started_twin(simulator):
    twin = open_twin(simulator.rig)
    twin.reset(episode_of(simulator, SEED)[0])
    return twin
