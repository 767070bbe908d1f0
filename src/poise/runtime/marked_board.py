"""A ball on a tilting board as a device, seen through another device's camera."""

import itertools
from typing import Annotated, Any

import numpy as np

from .detectors import MarkedBoardDetector
from .hardware import Setup
from .loop import Fault
from .options import Between, Positive
from .sight import is_frame

Share = Annotated[float, Between(0, 1)]
Colour = tuple[Annotated[float, Between(0, 360)], Annotated[float, Between(1, 180)], Share, Share]
Point = tuple[float, float]


class MarkedBoard:
    """Gives the ball's place as `signal`, and the board's `slope` as the camera sees it.

    The other settings are those of `MarkedBoardDetector`.
    """

    def __init__(
        self,
        setup: Setup,
        camera: str,
        markers: tuple[Point, Point, Point, Point],
        marker_height: Annotated[float, Between(0)],
        distance: Positive,
        ball_radius: Positive,
        ball_colour: Colour = (0, 20, 0.5, 0.25),
        marker_colour: Colour = (130, 30, 0.5, 0.2),
        signal: str = "ball",
    ) -> None:
        for first, second, third in itertools.combinations(np.array(markers), 3):
            if abs(np.linalg.det([second - first, third - first])) < 0.1 * np.var(markers, 0).sum():
                raise Fault("three of the markers are nearly in a line. Use the corners.", "setup")
        self._camera, self.detects = setup.device(camera, having="read"), (signal,)
        self.detector = MarkedBoardDetector(
            camera, ball_colour, marker_colour, markers, marker_height, ball_radius, distance
        )

    def read(self) -> dict[str, Any]:
        readings, (signal,) = self._camera.read(), self.detects
        for name, frame in readings.items():
            if is_frame(frame):
                found = dict(zip((signal, "slope"), self.detector.look(frame), strict=True))
                time = readings.get(f"{name}.time")
                return found if time is None else found | {f"{signal}.time": time}
        return {}
