import queue
from pathlib import Path
from typing import get_args, get_type_hints

import cv2
import numpy as np
import pytest
from benches import eventually, fake, plate_bundle

from poise.runtime import Fault, RealClock, Setup
from poise.runtime.calibration import Calibration, View
from poise.runtime.cameras import OpenCvCamera, PiCamera
from poise.runtime.recorder import read_log
from poise.runtime.running import run
from poise.runtime.sight import Sight, framed

CARD = np.random.default_rng(0).integers(20, 236, (8, 8, 3)).astype(np.uint8)
"""As the simulator would give it: red, green and blue."""
MANIFEST = {"bench": {"cameras": {"image": {"shape": [8, 8, 3]}}}}
SETUP = Setup("camera", MANIFEST, Path(), RealClock())


def filmed(card=CARD):
    """Thirty times as fine and wider, with stripes that only averaging cancels."""
    stripes = np.resize([20, -10, -10], 240)[:, None]
    fine = (card.repeat(30, 0).repeat(30, 1) + stripes).astype(np.uint8)
    return np.pad(fine, [(0, 0), (40, 40), (0, 0)])


def controllers_input(camera):
    readings = eventually(camera.read)
    Sight(MANIFEST, Calibration()).look(readings, ["image"])
    return readings["image"]


@pytest.mark.parametrize("layout", get_args(get_type_hints(PiCamera.__init__)["format"]))
def test_a_colour_card_comes_through_each_pi_format_as_in_the_simulator(layout, monkeypatch):
    library = fake(monkeypatch, "picamera2")
    library.scene.put(filmed())
    camera = PiCamera(SETUP, format=layout)
    assert np.array_equal(controllers_input(camera), CARD)
    library.scene.put(None)
    camera.close()
    (opened,) = library.opened
    assert (opened.started, opened.is_open, opened.unreleased) == (False, False, 0)
    controls = opened.camera_config["controls"]
    assert (controls["ExposureTime"], controls["AwbEnable"]) == (5000, False)
    assert opened.camera_config["queue"] is False


def test_only_the_newest_frame_is_given_and_a_dead_camera_is_a_fault(monkeypatch):
    library = fake(monkeypatch, "picamera2")
    for card in (CARD, CARD[::-1], 255 - CARD):
        library.scene.put(filmed(card))
    camera = PiCamera(SETUP)
    eventually(lambda: np.array_equal(controllers_input(camera), 255 - CARD))
    assert library.scene.empty()
    library.scene.put(None)
    with pytest.raises(Fault, match="timed out") as raised:
        eventually(lambda: not camera.read())
    assert raised.value.name == "camera"
    with pytest.raises(Fault, match="camera 1 cannot be opened"):
        PiCamera(SETUP, number=1)


def test_a_capture_that_hangs_is_a_stale_sensor(monkeypatch):
    library = fake(monkeypatch, "picamera2")
    library.scene.put(filmed())
    plate_bundle()
    text = 'safety = { stale = 0.1, hung = 60 }\ndevices.camera.kind = "picamera2"'
    Path("rig.toml").write_text(text)
    monkeypatch.setattr(PiCamera, "close", lambda self: library.scene.put(None))
    assert run("bundle", hardware="rig.toml", seconds=60).fault == "stale-sensor"


def test_a_usb_camera_gives_the_card_and_a_repeated_picture_grows_old(monkeypatch):
    frames, settings, said = queue.Queue(), {}, []

    class VideoCapture:
        def __init__(self, index):
            self.isOpened, self.release = lambda: index == 0, lambda: None

        def set(self, propId, value):
            settings[propId] = value
            return propId != cv2.CAP_PROP_AUTO_WB

        def read(self):
            return (frame := frames.get()) is not None, frame

    monkeypatch.setattr(cv2, "VideoCapture", VideoCapture)
    frames.put(filmed()[..., ::-1])
    camera = OpenCvCamera(Setup("usb", MANIFEST, Path(), RealClock(), say=said.append))
    assert np.array_equal(controllers_input(camera), CARD)
    first = camera.read()["image.time"]
    for _ in range(2):
        frames.put(filmed()[..., ::-1])
    eventually(frames.empty)
    assert camera.read()["image.time"] == first
    frames.put(None)
    camera.close()
    assert cv2.CAP_PROP_EXPOSURE in settings
    assert said == ["usb does not let these be set: auto_wb."]


def test_a_video_plays_at_its_own_speed_into_the_log():
    plate_bundle()
    writer = cv2.VideoWriter("film é.avi", cv2.VideoWriter.fourcc(*"FFV1"), 25, (320, 240))
    for k in range(10):
        writer.write(filmed(np.roll(CARD, k, axis=0))[..., ::-1].copy())
    writer.release()
    text = 'clock = "simulated"\n[devices.film]\nkind = "video"\npath = "film é.avi"'
    Path("rig.toml").write_text(text, encoding="utf-8")
    ran = run("bundle", hardware="rig.toml", seconds=9)
    assert (ran.steps, ran.fault) == (4, "video-ended")
    log = read_log(ran.log)
    assert log.table()["image.age"] == pytest.approx([0, 0.02, 0, 0.02], abs=1e-9)
    cards = [np.roll(CARD, k, axis=0) for k in (0, 2, 5, 7)]
    assert np.array_equal(log.frames("image")[:, ::2, ::2], cards)


@pytest.mark.parametrize(("turn", "zoom"), [(90, 1), (-30, 1), (160, 1.5)])
def test_a_view_turns_clockwise_and_enlarges_about_the_middle(turn, zoom):
    frame = np.zeros((101, 141, 3), np.uint8)
    frame[48:53, 88:93] = 255
    weights = framed(frame, (64, 64), View(turn, zoom))[..., 0]
    rows, columns = np.indices(weights.shape) - 50
    found = np.average(columns + 1j * rows, weights=weights)
    assert found == pytest.approx(20 * zoom * np.exp(1j * np.radians(turn)), abs=0.1)
