"""Finding a coloured object in a camera's frame, with OpenCV.

A frame is red, green and blue bytes of shape (height, width, 3). A place in it is (right, down), in
half heights from its centre, so that a detector's settings hold at any resolution.
"""

import abc
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

_STEEPEST = 0.8
"""The sine of a slope at which markers are more likely to have been mistaken."""


class Blob(NamedTuple):
    column: float
    row: float
    pixels: float

    def place(self, frame: np.ndarray) -> np.ndarray:
        height, width = frame.shape[:2]
        return np.array([2 * self.column + 1 - width, 2 * self.row + 1 - height]) / height


def blobs(
    frame: np.ndarray, colour: Any, *, least: float = 1.0, cleaning: int = 0, most: int = 1
) -> list[Blob]:
    """The largest patches of a colour, largest first, that have at `least` so many pixels.

    `colour` is a hue and its tolerance in degrees, and the least saturation and value from 0 to 1.
    Holes and specks that are smaller than `cleaning` pixels across are removed first.
    """
    import cv2

    hue, tolerance, saturation, value = map(float, colour)
    hues = np.abs((2.0 * np.arange(256) - hue + 180) % 360 - 180) <= tolerance
    converted = cv2.cvtColor(np.ascontiguousarray(frame[..., :3]), cv2.COLOR_RGB2HSV)
    lowest = (0, round(255 * saturation), round(255 * value))
    mask = cv2.inRange(converted, lowest, (255, 255, 255))
    mask &= cv2.LUT(cv2.extractChannel(converted, 0), hues.astype(np.uint8))
    for operation in (cv2.MORPH_CLOSE, cv2.MORPH_OPEN) if cleaning else ():
        mask = cv2.morphologyEx(mask, operation, np.ones((cleaning, cleaning), np.uint8))
    _, _, boxes, centres = cv2.connectedComponentsWithStats(mask)
    sizes = boxes[1:, cv2.CC_STAT_AREA]
    largest = np.argsort(-sizes, kind="stable")[:most]
    return [
        Blob(centres[k + 1, 0], centres[k + 1, 1], sizes[k]) for k in largest if sizes[k] >= least
    ]


def mapped(homography: Any, place: Any) -> Any:
    """A place in a frame, taken through a homography. This works on JAX's arrays too."""
    onto = homography[:, 0] * place[0] + homography[:, 1] * place[1] + homography[:, 2]
    return onto[:2] / onto[2]


@dataclass(frozen=True)
class Detector(abc.ABC):
    """Turns a camera's frame into a reading. All its other fields are numbers or arrays."""

    shape: ClassVar[tuple[int, ...]] = (2,)
    """Of a reading."""

    camera: str
    colour: Any
    """As for `blobs`."""

    @abc.abstractmethod
    def find(self, frame: np.ndarray) -> np.ndarray:
        """The reading, or NaN for "not found", upon which the last one is held."""

    def as_json(self) -> dict[str, Any]:
        settings = {name: np.asarray(value).tolist() for name, value in asdict(self).items()}
        return {"kind": type(self).__name__, **settings}


@dataclass(frozen=True)
class BallDetector(Detector):
    """A ball's x and y, on the plane that its centre moves in."""

    homography: Any
    """From a place in the frame to that plane."""
    least_share: Any = 0.002
    """Of the frame, that the ball covers."""

    def find(self, frame: np.ndarray) -> np.ndarray:
        found = blobs(frame, self.colour, least=self.least_share * frame.shape[0] * frame.shape[1])
        if not found:
            return np.full(2, np.nan)
        return mapped(np.asarray(self.homography, float), found[0].place(frame))


@dataclass(frozen=True)
class TargetDetector(Detector):
    """Pixels right of and below the middle, the depth there, the area in pixels, and 1; or all 0.

    The frame has depth in metres as a fourth channel.
    """

    shape = (5,)

    least_pixels: Any
    cleaning: Any

    def find(self, frame: np.ndarray) -> np.ndarray:
        colour = frame[..., :3].astype(np.uint8)
        for blob in blobs(
            colour, self.colour, least=self.least_pixels, cleaning=int(self.cleaning)
        ):
            depth = frame[round(blob.row), round(blob.column), 3]
            return np.array([*blob.place(frame) * len(frame) / 2, depth, blob.pixels, 1.0])
        return np.zeros(5)


@dataclass(frozen=True)
class MarkedBoardDetector(Detector):
    """A ball's x and y on a board that tilts under a camera, which four markers on it follow.

    The markers are patches of one colour. One is larger than the rest, and tells which way round
    the camera is.
    """

    marker_colour: Any
    markers: Any
    """Their x and y on the board, the large one's first."""
    marker_height: Any
    """Above the surface that the ball rolls on."""
    ball_radius: Any
    distance: Any
    """From the lens down to the markers."""

    def _homography(self, frame: np.ndarray) -> np.ndarray | None:
        """From the markers' plane to the frame."""
        import cv2

        found = blobs(frame, self.marker_colour, least=9, most=5)
        sizes = [blob.pixels for blob in found] + [0] * (5 - len(found))
        # Half hidden, or among others of its colour, a marker would give a wrong place.
        if not sizes[0] / 1.3 > sizes[1] >= sizes[3] > max(0.6 * sizes[1], 2 * sizes[4]):
            return None
        places = _anticlockwise(np.array([blob.place(frame) for blob in found[:4]]) * [1, -1])
        markers = _anticlockwise(np.asarray(self.markers, float))
        return cv2.getPerspectiveTransform(np.float32(markers), np.float32(places * [1, -1]))

    def look(self, frame: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ball, and the angles by which x and y slope away from the camera; each may be NaN."""
        nothing = np.full(2, np.nan)
        if (homography := self._homography(frame)) is None:
            return nothing, nothing
        # A homography's last row says how depth grows across the plane.
        markers = np.asarray(self.markers, float)
        sines = self.distance * homography[2, :2] / (homography[2] @ [*markers.mean(0), 1])
        if not np.hypot(*sines) < _STEEPEST:
            return nothing, nothing
        inverse = np.linalg.inv(homography)
        foot = mapped(inverse, (0, 0)) - self.distance * sines
        lower = 1 + (self.marker_height - self.ball_radius) / self.distance
        for blob in blobs(frame, self.colour, least=4, most=4):
            place, pixel = blob.place(frame), 2 / len(frame)
            seen = mapped(inverse, place)
            side = np.linalg.norm(mapped(inverse, place + np.array([pixel, 0])) - seen)
            share = blob.pixels * side**2 / (np.pi * self.ball_radius**2)
            inside = (markers.min(0) <= seen).all() and (seen <= markers.max(0)).all()
            if inside and 0.25 < share < 2.5:
                return foot + lower * (seen - foot), np.arcsin(sines)
        return nothing, np.arcsin(sines)

    def find(self, frame: np.ndarray) -> np.ndarray:
        return self.look(frame)[0]


def _anticlockwise(points: np.ndarray) -> np.ndarray:
    """The first stays first."""
    angles = np.arctan2(*(points - points.mean(0)).T[::-1])
    return points[np.argsort((angles - angles[0]) % (2 * np.pi))]


def detector_from(stored: Mapping[str, Any]) -> Detector:
    """The reverse of `as_json`."""
    kinds = {kind.__name__: kind for kind in Detector.__subclasses__()}
    return kinds[stored["kind"]](**{key: x for key, x in stored.items() if key != "kind"})
