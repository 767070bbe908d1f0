import colorsys
import math

import jax
import numpy as np
import pytest

import poise
from poise.runtime import BallDetector, mapped

pytestmark = pytest.mark.usefixtures("unoptimised")

ABOVE = poise.Camera((0, 0, 2.0), (0, 0, 0), 2 * math.atan(0.5), (40, 60))
FLAT, DARK = poise.Light(ambient=1.0), poise.Floor(-1.0, ("black", "black"))


def seen(shapes, camera=ABOVE, light=FLAT, floor=DARK):
    return jax.device_get(jax.jit(lambda: camera.render(shapes, light, floor))())


@pytest.mark.parametrize(
    ("shape", "area", "depth"),
    [
        (poise.Disc((0.2, 0.1, 0), 0.3, colour="red"), math.pi * 6**2, 2.0),
        (poise.Box((0.2, 0.1, -0.05), (0.62, 0.43, 0.1), colour="red"), 12.4 * 8.6, 2.0),
        (poise.Sphere((0.2, 0.1, 0), 0.2, "red"), math.pi * 4**2 / 0.99, 1.8),
        (poise.Rod((0, 0.1, 0), (0.4, 0.1, 0), 0.1, "red"), math.pi * 2**2 + 8 * 4, 1.9),
    ],
)
def test_a_shape_has_its_area_place_and_depth(shape, area, depth):
    frame = seen([shape])
    red, (rows, columns) = frame.colour[..., 0], np.indices(ABOVE.size) + 0.5
    assert red.sum() == pytest.approx(area, rel=0.03)
    assert [np.average(x, weights=red) for x in (columns, rows)] == pytest.approx([34, 18], abs=0.1)
    assert frame.depth[17:19, 33:35].mean() == pytest.approx(depth, abs=0.01)
    assert frame.depth[0, 0] == pytest.approx(3.0)
    assert not frame.colour[..., 1:].any()


def test_the_nearer_shape_hides_the_other_in_either_order_and_a_sphere_casts_a_shadow():
    shapes = [poise.Disc((0, 0, 0), 1.0, colour="white"), poise.Sphere((0, 0, 0.4), 0.15, "blue")]
    light = poise.Light((1, 0, 1), ambient=0.4)
    for frame in (seen(shapes, light=light), seen(shapes[::-1], light=light)):
        assert frame.colour[20, 30, 0] == 0
        assert frame.colour[20, 22, 0] == pytest.approx(0.4)
        assert frame.colour[20, 38, 0] == pytest.approx(0.4 + 0.6 * math.sqrt(0.5))


def test_blur_widens_an_edge_and_keeps_the_area():
    disc = [poise.Disc((0, 0, 0), 0.5, colour="red")]
    sharp, soft = (seen(disc, ABOVE._replace(blur=blur)).colour[..., 0] for blur in (1.0, 3.0))
    assert soft.sum() == pytest.approx(sharp.sum(), rel=0.02)
    assert np.sum(soft % 1 > 0) == pytest.approx(3 * np.sum(sharp % 1 > 0), rel=0.2)


@pytest.mark.parametrize("hue", [0, 28, 130, 355])
def test_the_detector_finds_a_ball_of_its_hue_where_it_is_and_none_of_another(hue):
    assert np.allclose(
        poise.hsv(hue, 0.9, 0.8), colorsys.hsv_to_rgb(hue / 360, 0.9, 0.8), atol=1e-6
    )
    camera, place = poise.Camera((0.3, -1, 2), (0, 0, 0), 0.8, (64, 96)), np.array([0.3, -0.2, 0.1])
    assert np.allclose(
        mapped(camera.onto_plane(0.1), camera.project(place)[0]), place[:2], atol=1e-5
    )
    frame = np.uint8(
        255 * seen([poise.Sphere(place, 0.1, poise.hsv(hue, 0.9, 1.0))], camera).colour
    )
    found, other = (
        BallDetector("", (hue + off, 20, 0.5, 0.5), camera.onto_plane(0.1)).find(frame)
        for off in (10, 90)
    )
    assert found == pytest.approx(place[:2], abs=0.006)
    assert np.isnan(other).all()
