"""A twin in another process, to which the real camera and stepper devices are wired."""

import math
import multiprocessing
import os
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from .children import end_child, start_child
from .hardware import Setup
from .loop import Fault
from .options import Between, Positive
from .pins import Pins
from .steppers import Pin, require_distinct
from .twin import Episode
from .twin_device import Scripted, Seed
from .twin_process import decoded, encoded

Tilt = Annotated[float, Between(-20, 20)]


class WiredTwin(Scripted):
    """The pins are those that the model's motors listen to, in its own order. They, `reversed`,
    the camera's turn and zoom, and the table's `tilt` can be wrong on purpose. Angles are degrees.
    """

    def __init__(
        self,
        setup: Setup,
        rig: str,
        step_pins: list[Pin],
        dir_pins: list[Pin],
        enable_pin: Pin | None = None,
        reversed: list[bool] | None = None,
        steps_per_turn: Positive = 3200,
        camera_turn: Annotated[float, Between(-360, 360)] = 0.0,
        camera_zoom: Annotated[float, Between(0.5, 2)] = 1.0,
        tilt: tuple[Tilt, Tilt] = (0.0, 0.0),
        task: str | None = None,
        suite: str | None = None,
        seed: Seed = 0,
        config: Path | None = None,
        set: dict[str, Any] | None = None,
        model: str | None = None,
    ) -> None:
        pins, flips = (
            Pins(step_pins, dir_pins, enable_pin, []),
            reversed or [False] * len(step_pins),
        )
        motors = math.prod(next(iter(setup.manifest["commands"].values()))["shape"])
        require_distinct(pins, flips, motors)
        choices = {"task": task, "suite": suite, "seed": seed, "config": config}
        super().__init__(setup, rig, model, settings=set or {}, **choices)
        (self._socket, theirs), (wire, self._wire) = multiprocessing.Pipe(), os.pipe()
        settings: dict[str, Any] = {"socket": theirs.fileno(), "wire": wire, "pins": pins}
        settings |= {"flips": flips, "step": 2 * math.pi / steps_per_turn, "tilt": tilt}
        settings |= {"model": self._model, "view": (camera_turn, camera_zoom)}
        self._child = start_child("twin_process", settings, [theirs.fileno(), wire])
        theirs.close()
        os.close(wire)
        self._lock = threading.Lock()
        try:
            self._restart(self._script.episode(0), self._clock.now())
            self.outcome()  # the first takes long
        except BaseException:
            self.close()
            raise

    def ask(self, request: str, **arguments: Any) -> Any:
        try:
            with self._lock:
                self._socket.send_bytes(encoded([request, arguments]))
                reply = self._socket.recv_bytes()
        except (EOFError, OSError):
            raise Fault("the twin's process has ended.", "twin") from None
        if reply.startswith(b"f"):
            raise Fault(*decoded(reply[1:]))
        return reply[1:] if reply.startswith(b"b") else decoded(reply[1:])

    def _restart(self, episode: Episode, time: float) -> None:
        self.ask("restart", time=time, **vars(episode))

    def truth(self) -> Mapping[str, Any]:
        return dict(self.ask("truth", time=self._clock.now()))

    def read(self) -> dict[str, Any]:
        """Nothing: it is seen only through its camera."""
        return {}

    def wire(self) -> int:
        """The pipe that takes the drivers' edges."""
        return self._wire

    def picamera(self) -> "Picamera2":
        return Picamera2(self, self._clock)

    def close(self) -> None:
        self._socket.close()
        os.close(self._wire)
        end_child(self._child)


class CompletedRequest:
    def __init__(self, frame: np.ndarray, time: float) -> None:
        self._streams, self._time = {"main": frame}, time

    def make_array(self, name: str) -> np.ndarray:
        return self._streams[name].copy()

    def get_metadata(self) -> dict[str, Any]:
        return {"SensorTimestamp": round(self._time * 1e9)}

    def release(self) -> None:
        self._streams = {}


class Picamera2:
    """The twin's camera, with as much of Picamera2's interface as the runtime uses."""

    camera_controls = {"FrameDurationLimits": (1_000, 1_000_000, None)}

    def __init__(self, twin: WiredTwin, clock: Any) -> None:
        self._twin, self._clock, self._started = twin, clock, False

    def create_video_configuration(
        self, main: Any, *, controls: Any, queue: bool, sensor: Any
    ) -> dict[str, Any]:
        mode = {"output_size": main["size"], **sensor}
        return {"main": main, "controls": controls, "queue": queue, "sensor": mode}

    def configure(self, camera_config: dict[str, Any]) -> None:
        self._config = camera_config

    def camera_configuration(self) -> dict[str, Any]:
        return self._config

    def start(self) -> None:
        self._started = True

    def capture_request(self) -> CompletedRequest:
        if not self._started:
            raise RuntimeError("Camera is not started")
        main, interval = (
            self._config["main"],
            self._config["controls"]["FrameDurationLimits"][0] / 1e6,
        )
        if not self._clock.simulated:
            self._clock.sleep_until((self._clock.now() // interval + 1) * interval)
        time = self._clock.now()
        content = self._twin.ask("frame", time=time, size=main["size"], format=main["format"])
        frame = np.frombuffer(content, np.uint8).reshape(*main["size"][::-1], -1)
        return CompletedRequest(frame, time)

    def stop(self) -> None:
        self._started = False

    def close(self) -> None:
        self.stop()
