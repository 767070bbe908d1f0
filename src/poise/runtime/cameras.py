"""Cameras as devices. Each gives its newest frame as red, green and blue bytes, with its time."""

import abc
import sys
import threading
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np

from .hardware import Setup
from .loop import Fault
from .options import Between, Positive

Side = Annotated[int, Between(16, 8192)]
Rate = Annotated[float, Between(1, 1000)]
Exposure = Annotated[float, Between(1e-6, 1)]
CHANNELS = {"RGB888": "BGR", "BGR888": "RGB", "XRGB8888": "BGRX", "XBGR8888": "RGBX"}
"""The order in memory of each of Picamera2's formats."""


def as_rgb(frame: np.ndarray, channels: str) -> np.ndarray:
    return frame[..., :3] if channels.startswith("RGB") else frame[..., 2::-1]


class Camera(abc.ABC):
    """A thread takes every frame and keeps the last, so none waits in a queue, and a capture that
    hangs shows as a frame that grows old."""

    def __init__(self, setup: Setup, signal: str | None) -> None:
        self._setup = setup
        self._signal = signal or next(iter(setup.manifest["bench"].get("cameras", {})), "image")
        self._newest: tuple[np.ndarray, float] | None = None
        self._error: Exception | None = None
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._watch, name=setup.name, daemon=True)

    @abc.abstractmethod
    def capture(self) -> tuple[np.ndarray, float]:
        """Wait for the next frame, and give it with its time."""

    @abc.abstractmethod
    def release(self) -> None: ...

    def _watch(self) -> None:
        try:
            while not self._over.is_set():
                self._newest = self.capture()
        except Exception as error:
            self._error = error

    def read(self) -> dict[str, Any]:
        if self._error:
            raise Fault(f"{self._setup.name} has stopped: {self._error}", "camera")
        if self._thread.ident is None:  # it has no thread, and captures when it is asked
            self._newest = self.capture()
        if (newest := self._newest) is None:
            return {}
        return {self._signal: newest[0], f"{self._signal}.time": newest[1]}

    def close(self) -> None:
        self._over.set()
        if self._thread.ident is not None:
            self._thread.join(1.0)
        if not self._thread.is_alive():  # or else releasing would hang too
            self.release()


class PiCamera(Camera):
    """A Raspberry Pi camera, with fixed exposure and white balance. `size` is width and height."""

    def __init__(
        self,
        setup: Setup,
        signal: str | None = None,
        number: Annotated[int, Between(0)] = 0,
        size: tuple[Side, Side] = (320, 240),
        sensor_size: tuple[Side, Side] | None = None,
        format: Literal["RGB888", "BGR888", "XRGB8888", "XBGR8888"] = "RGB888",
        rate: Rate = 60,
        exposure: Exposure = 0.005,
        gain: Positive = 4.0,
        colour_gains: tuple[Positive, Positive] = (1.8, 1.6),
        wired_to: str | None = None,
    ) -> None:
        super().__init__(setup, signal)
        if exposure > 1 / rate:
            raise Fault(
                f"an exposure of {exposure:g} s is too long for {rate:g} frames/s.", "setup"
            )
        self._channels = CHANNELS[format]
        self._camera = camera = (
            setup.device(wired_to, having="picamera").picamera() if wired_to else self._real(number)
        )
        controls = {
            "AeEnable": False,
            "ExposureTime": round(exposure * 1e6),
            "AnalogueGain": gain,
            "AwbEnable": False,
            "ColourGains": colour_gains,
            "FrameDurationLimits": (round(1e6 / rate),) * 2,
            "AfMode": 0,
        }
        try:
            camera.configure(
                camera.create_video_configuration(
                    main={"size": size, "format": format},
                    controls={
                        key: x for key, x in controls.items() if key in camera.camera_controls
                    },
                    queue=False,
                    sensor={"output_size": sensor_size} if sensor_size else {},
                )
            )
            # Modes see different areas, so a calibration holds only for one.
            mode = camera.camera_configuration()["sensor"]["output_size"]
            self.identity = {"size": list(size), "sensor_size": list(mode)}
            camera.start()
        except Exception:
            camera.close()
            raise
        if not setup.clock.simulated:
            self._thread.start()

    def _real(self, number: int) -> Any:
        self._setup.require_real_time()
        try:
            from picamera2 import Picamera2

            return Picamera2(number)
        except ImportError as error:
            raise Fault(
                f"Picamera2 cannot be imported ({error}). Install it with `sudo apt install "
                "python3-picamera2`, and make the environment with --system-site-packages.",
                "setup",
            ) from None
        except (IndexError, RuntimeError) as error:
            raise Fault(f"camera {number} cannot be opened: {error}", "setup") from None

    def capture(self) -> tuple[np.ndarray, float]:
        request = self._camera.capture_request()
        try:
            frame, taken = request.make_array("main"), request.get_metadata()["SensorTimestamp"]
        finally:
            request.release()
        return as_rgb(frame, self._channels), taken / 1e9

    def release(self) -> None:
        self._camera.stop()
        self._camera.close()


class OpenCvCamera(Camera):
    """A USB camera, by number or as a path such as /dev/video0."""

    def __init__(
        self,
        setup: Setup,
        signal: str | None = None,
        source: Annotated[int, Between(0)] | Path = 0,
        size: tuple[Side, Side] = (640, 480),
        rate: Rate = 30,
        exposure: Exposure = 0.01,
    ) -> None:
        import cv2

        super().__init__(setup, signal)
        setup.require_real_time()
        self._capture = capture = cv2.VideoCapture(
            source if isinstance(source, int) else str(source)
        )
        if not capture.isOpened():
            raise Fault(f"camera {source} cannot be opened.", "setup")
        # Video4Linux counts in 0.1 ms, and Windows in powers of two.
        linux = sys.platform == "linux"
        settings = {
            "FRAME_WIDTH": size[0],
            "FRAME_HEIGHT": size[1],
            "FPS": rate,
            "AUTO_WB": 0,
            "AUTO_EXPOSURE": 1 if linux else 0.25,
            "EXPOSURE": round(exposure * 1e4 if linux else np.log2(exposure)),
        }
        refused = [
            key.lower()
            for key, value in settings.items()
            if not capture.set(getattr(cv2, f"CAP_PROP_{key}"), value)
        ]
        if refused:
            setup.say(f"{setup.name} does not let these be set: {', '.join(refused)}.")
        self.identity = {"size": list(size)}
        self._thread.start()

    def capture(self) -> tuple[np.ndarray, float]:
        there, frame = self._capture.read()
        if not there:
            raise Fault("it gives no frame. Is it unplugged?")
        now, frame = self._setup.clock.now(), as_rgb(frame, "BGR")
        # A live sensor has noise, so the very same picture is not a new one.
        if self._newest and np.array_equal(frame[::7, ::7], self._newest[0][::7, ::7]):
            return self._newest
        return frame, now

    def release(self) -> None:
        self._capture.release()


class VideoFile(Camera):
    """A recording, played at its own speed."""

    def __init__(
        self, setup: Setup, path: Path, signal: str | None = None, repeat: bool = False
    ) -> None:
        import cv2

        super().__init__(setup, signal)
        if not path.is_file():
            raise Fault(f"there is no file {path}.", "setup")
        self._path, self._repeat, self._capture = path, repeat, cv2.VideoCapture(str(path))
        self._rate = self._capture.get(cv2.CAP_PROP_FPS)
        if not (self._capture.isOpened() and self._rate > 0):
            raise Fault(f"{path} is not a video that OpenCV can read.", "setup")
        self._began, self._taken = 0.0, 0

    def capture(self) -> tuple[np.ndarray, float]:
        now = self._setup.clock.now()
        if self._newest is None:
            self._began = now
        due = int((now - self._began) * self._rate + 1e-6) + 1
        if self._newest and due <= self._taken:
            return self._newest
        for _ in range(due - self._taken):
            if not self._capture.grab() and not (
                self._repeat and self._capture.open(str(self._path)) and self._capture.grab()
            ):
                raise Fault(f"{self._path} has ended.", "video-ended")
        self._taken = due
        return as_rgb(self._capture.retrieve()[1], "BGR"), self._began + (due - 1) / self._rate

    def release(self) -> None:
        self._capture.release()
