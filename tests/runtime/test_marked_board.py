"""The detector, on frames drawn through OpenCV's own model of a camera."""

from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from poise.runtime import Fault, SimulatedClock
from poise.runtime.hardware import Setup
from poise.runtime.marked_board import MarkedBoard

MARKERS = [(0.16, -0.1), (-0.16, 0.1), (-0.16, -0.1), (0.15, 0.11)]
RED, GREEN = (220, 40, 30), (30, 180, 50)
BALL = (0.12, 0.07)


def picture(tilt=(0, 0), turn=0, markers=MARKERS, others=((BALL, 0.006, RED),)):
    """Markers stand 20 mm above the floor, and the rest 6 mm; the lens is 0.5 m above them."""
    frame, lens = (
        np.full((480, 640, 3), 200, np.uint8),
        [[500, 0, 319.5], [0, 500, 239.5], [0, 0, 1]],
    )
    board = Rotation.from_euler("yxz", [tilt[0], -tilt[1], turn], degrees=True)
    pose = (Rotation.from_euler("x", np.pi) * board).as_rotvec()
    around = np.linspace(0, 2 * np.pi, 40)
    discs = [(place, 0.008 if k else 0.012, GREEN, 0) for k, place in enumerate(markers)]
    for (x, y), radius, colour, height in [*discs, *((*one, -0.014) for one in others)]:
        rim = np.c_[x + radius * np.cos(around), y + radius * np.sin(around), 0 * around + height]
        seen = cv2.projectPoints(rim, pose, np.array([0.02, -0.01, 0.5]), np.array(lens), None)[0]
        cv2.fillPoly(frame, [np.int32(np.round(16 * seen))], colour, shift=4)
    return frame


def seen_in(frame, markers=MARKERS):
    camera = SimpleNamespace(read=lambda: {"image": frame, "image.time": 3.0})
    setup = Setup("ball", {}, Path(), SimulatedClock(), devices={"camera": camera})
    return MarkedBoard(setup, "camera", markers, 0.02, 0.5, 0.006).read()


@pytest.mark.parametrize(("tilt", "turn"), [((0, 0), 0), ((12, 0), 97), ((-5, 10), 200)])
def test_the_ball_is_placed_on_the_board_however_that_tilts_and_the_camera_turns(tilt, turn):
    found = seen_in(picture(tilt, turn))
    assert found["ball"] == pytest.approx(BALL, abs=0.0005)
    assert np.degrees(found["slope"]) == pytest.approx(tilt, abs=0.4)
    assert found["ball.time"] == 3


def test_a_larger_patch_or_one_beside_the_board_is_not_the_ball():
    hand, toy = ((-0.05, 0), 0.04, RED), ((0.22, 0), 0.007, RED)
    assert np.isnan(seen_in(picture(others=[hand, toy]))["ball"]).all()
    found = seen_in(picture(others=[hand, toy, (BALL, 0.006, RED)]))
    assert found["ball"] == pytest.approx(BALL, abs=0.0005)


@pytest.mark.parametrize(
    "other",
    [(MARKERS[1], 0.02, (0, 0, 0)), ((-0.157, 0.1), 0.008, (0, 0, 0)), ((0, 0), 0.008, GREEN)],
    ids=["hidden", "half hidden", "a fifth"],
)
def test_nothing_is_found_unless_there_are_four_whole_markers(other):
    found = seen_in(picture(others=[(BALL, 0.006, RED), other]))
    assert np.isnan([found["ball"], found["slope"]]).all()


def test_markers_in_a_line_are_refused():
    with pytest.raises(Fault, match="in a line"):
        seen_in(picture(), [(0, 0), (0.1, 0), (0.2, 0), (0.1, 0.1)])
