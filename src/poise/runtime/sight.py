"""From a camera's frame to what the controller was trained on, and to what a detector finds."""

import base64
import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .calibration import Calibration, View
from .detectors import blobs, detector_from
from .loop import Fault

TOO_LARGE = 3.0
"""A patch of so many times the expected area is something else, such as a hand."""
_LOGGED_ROWS = 96


def is_frame(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 3 and value.dtype == np.uint8


def resized(frame: np.ndarray, height: int, width: int) -> np.ndarray:
    """By area averaging, so that every pixel counts."""
    import cv2

    if frame.shape[:2] == (height, width):
        return frame
    small = cv2.resize(frame, (width, height), interpolation=cv2.INTER_AREA)
    return small.reshape(height, width, -1)


def framed(frame: np.ndarray, shape: Any, view: View = View()) -> np.ndarray:
    """The middle of a frame, upright and in the proportions of `shape`, at its own resolution."""
    quarters = round(view.turn / 90)
    frame, turn = np.rot90(frame, -quarters), view.turn - 90 * quarters
    rows, columns = frame.shape[:2]
    scale = min(rows / shape[0], columns / shape[1])
    height, width = round(shape[0] * scale), round(shape[1] * scale)
    if not turn and view.zoom == 1:
        top, left = (rows - height) // 2, (columns - width) // 2
        return np.ascontiguousarray(frame[top : top + height, left : left + width])
    import cv2

    matrix = cv2.getRotationMatrix2D(((columns - 1) / 2, (rows - 1) / 2), -turn, view.zoom)
    matrix[:, 2] -= (columns - width) / 2, (rows - height) / 2
    whole = np.ascontiguousarray(frame)
    warped = cv2.warpAffine(whole, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)
    return warped.reshape(height, width, -1)


def spotted(frame: np.ndarray, colour: Any, size: float) -> tuple[np.ndarray, float] | None:
    """The place of the largest patch of a colour and its share of the frame, if that is anything
    like `size`."""
    pixels = frame.shape[0] * frame.shape[1]
    for blob in blobs(frame, colour, least=size * pixels / 8):
        if blob.pixels < TOO_LARGE * size * pixels:
            return blob.place(frame), float(blob.pixels / pixels)
    return None


class Sight:
    """Turns the frames among a step's readings into inputs, and adds what the detectors find."""

    def __init__(self, manifest: Mapping[str, Any], calibration: Calibration) -> None:
        self._cameras = manifest["bench"].get("cameras", {})
        self._sizes = dict(manifest["bench"].get("sizes", {}))
        self._views = calibration.views
        self.detectors = {n: detector_from(x) for n, x in manifest.get("detectors", {}).items()}
        for name in calibration.colours.keys() & self.detectors.keys():
            colour = calibration.colours[name]
            self.detectors[name] = dataclasses.replace(self.detectors[name], colour=colour)
        self.frames: dict[str, np.ndarray] = {}
        """The last of each camera, framed but not yet shrunk."""

    def look(self, readings: dict[str, Any], cameras: list[str]) -> None:
        for name in cameras:
            frame = readings[name]
            if name not in self._cameras:
                rows, columns = frame.shape[:2]
                height = min(rows, _LOGGED_ROWS)
                readings[name] = resized(frame, height, columns * height // rows).copy()
                continue
            shape = self._cameras[name]["shape"]
            if not is_frame(frame) or frame.shape[2] != shape[2]:
                raise Fault(f"{name} must be bytes of shape (height, width, {shape[2]}).", "device")
            self.frames[name] = whole = framed(frame, shape, self._views.get(name, View()))
            readings[name] = resized(whole, shape[0], shape[1]).copy()
        for name, detector in self.detectors.items():
            if name not in readings and detector.camera in self.frames:
                frame = self.frames[detector.camera]
                readings[name] = found = detector.find(frame)
                if name in self._sizes and not spotted(frame, detector.colour, self._sizes[name]):
                    readings[name] = np.full_like(found, math.nan)

    def beside_training(self, name: str, image: np.ndarray) -> bytes:
        """A PNG of an input on the left, and of a frame from training on the right."""
        import cv2

        camera = self._cameras[name]
        trained = np.frombuffer(base64.b64decode(camera["example"]), np.uint8)
        gap = np.full((len(image), 2, image.shape[2]), 255, np.uint8)
        pair = np.hstack([image, gap, trained.reshape(camera["shape"])])[..., :3][..., ::-1]
        factor = max(384 // len(image), 1)
        return cv2.imencode(".png", pair.repeat(factor, 0).repeat(factor, 1))[1].tobytes()
