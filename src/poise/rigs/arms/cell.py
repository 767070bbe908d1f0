"""The two arms and where they stand, from their makers' tables and the published layout."""

import numpy as np

PANDA_BASE, UR5_BASE = np.array([2.0, 0.2, 0.42]), np.array([0.5, 0.0, 0.52])
"""Both are turned by half a turn about the vertical."""

PANDA_D = (0.333, 0.0, 0.316, 0.0, 0.384, 0.0, 0.0)
PANDA_A = (0.0, 0.0, 0.0, 0.0825, -0.0825, 0.0, 0.088)
PANDA_ALPHA = np.radians([0, -90, 90, 90, -90, 90, 90])
"""Modified Denavit-Hartenberg parameters."""
PANDA_FLANGE = 0.107
PANDA_HOME = np.radians([0, -45, 0, -135, 0, 180, 90])
PANDA_LOW = np.array([-2.8973, -1.7628, -2.8973, -3.0718, -2.8973, -0.0175, -2.8973])
PANDA_HIGH = np.array([2.8973, 1.7628, 2.8973, -0.0698, 2.8973, 3.7525, 2.8973])

UR5_D = (0.089159, 0.0, 0.0, 0.10915, 0.09465, 0.0823)
UR5_A = (0.0, -0.425, -0.39225, 0.0, 0.0, 0.0)
UR5_ALPHA = np.radians([90, 0, 0, 90, -90, 0])
"""Standard Denavit-Hartenberg parameters."""
UR5_HOME = np.radians([0, -90, 90, 180, -90, 0])

CUBE = 0.04
PICKED_AT = np.array([0.8, -0.3, UR5_BASE[2] + CUBE / 2])
PATH_CENTRE = np.array([0.975, 0.109, 1.129])

CAMERA_AHEAD = 0.15
PICTURE = (240, 320)
FIELD_OF_VIEW = np.radians(60)
FOCAL_LENGTH = PICTURE[0] / 2 / np.tan(FIELD_OF_VIEW / 2)
"""In pixels."""
FRAME_PERIOD = 1 / 30
WORKSPACE = np.array([[-0.16, -0.35, -0.3], [0.14, 0.25, 0.1]])
"""The corners of the box that the flange is kept in, from where it starts."""
