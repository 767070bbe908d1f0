"""A stepper's way to its target: limited in speed and acceleration, and braking in time."""

from typing import Any

import numpy as np


def ramped(distance: Any, speed: Any, top_speed: float, acceleration: float, period: float) -> Any:
    """The speed for the next `period`, with `distance` still to go."""
    change = acceleration * period
    # From this speed, losing `change` in each period just covers the distance.
    braking = change * (np.sqrt(0.25 + 2 * np.abs(distance) / (change * period)) - 0.5)
    wanted = np.copysign(
        np.minimum(np.minimum(braking, np.abs(distance) / period), top_speed), distance
    )
    return speed + np.minimum(np.maximum(wanted - speed, -change), change)
