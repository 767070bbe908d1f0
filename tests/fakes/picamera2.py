"""As much of Picamera2 0.3 as the runtime uses, with its signatures. It films `scene`."""

import queue
import time

import numpy as np

scene = queue.Queue()
opened = []
_ORDERS = {
    "RGB888": [2, 1, 0],
    "BGR888": [0, 1, 2],
    "XRGB8888": [2, 1, 0, 3],
    "XBGR8888": [0, 1, 2, 3],
}


class CompletedRequest:
    def __init__(self, camera, frame):
        self._camera, self._frame, self._taken = camera, frame, time.monotonic_ns()
        camera.unreleased += 1

    def make_array(self, name):
        padded = np.dstack([self._frame, np.full_like(self._frame[..., 0], 255)])
        return padded[..., _ORDERS[self._camera.camera_config[name]["format"]]]

    def get_metadata(self):
        return {"SensorTimestamp": self._taken}

    def release(self):
        self._camera.unreleased -= 1


class Picamera2:
    camera_controls = dict.fromkeys(
        [
            "AeEnable",
            "ExposureTime",
            "AnalogueGain",
            "AwbEnable",
            "ColourGains",
            "FrameDurationLimits",
        ]
    )

    def __init__(self, camera_num=0, verbose_console=None, tuning=None, allocator=None):
        [None][camera_num]
        self.started, self.is_open, self.unreleased = False, True, 0
        opened.append(self)

    def create_video_configuration(self, main=None, *, controls=None, queue=True, sensor=None):
        return {"main": main, "controls": controls, "queue": queue, "sensor": sensor}

    def configure(self, camera_config=None):
        for name in camera_config["controls"].keys() - self.camera_controls.keys():
            raise RuntimeError(f"Control {name} is not advertised by libcamera")
        self.camera_config = camera_config | {
            "sensor": {"output_size": (640, 480), "bit_depth": 10}
        }

    def camera_configuration(self):
        return self.camera_config

    def start(self, config=None, show_preview=False):
        self.started = True

    def capture_request(self, wait=None, signal_function=None, flush=None):
        assert self.started
        if (frame := scene.get()) is None:
            raise RuntimeError("Camera frontend has timed out")
        return CompletedRequest(self, frame)

    def stop(self):
        self.started = False

    def close(self):
        self.is_open = False
