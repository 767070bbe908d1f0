import base64
import io
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from toys import Cart, Constant, Park

import poise
from poise.views.drawing import Canvas, extent, outlines


def test_a_report_is_self_contained_animated_and_keeps_text_as_text():
    label = r"<script>$\oops{$"
    poise.evaluate(
        Cart(),
        {label: "lqg", "falls": Constant({"force": 4.0})},
        task=Park(),
        episodes=8,
        out="out",
    )
    page = Path("out/report.html").read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    sources = re.findall(r'src="([^"]*)"', page)
    plot, film = (
        Image.open(io.BytesIO(base64.b64decode(s.partition("base64,")[2]))) for s in sources
    )
    assert (plot.format, film.format, film.width) == ("PNG", "GIF", 560)
    assert film.n_frames > 40


def test_a_report_does_not_replace_a_file_of_the_users():
    Path("results.csv").write_text("mine")
    with pytest.raises(poise.InputError, match=r"results\.csv of its own"):
        poise.evaluate(Cart(), "lqg", task=Park(), out=".")
    assert Path("results.csv").read_text() == "mine"


def test_shapes_are_drawn_where_they_are_with_height_upwards():
    class Shown(Cart):
        def scene(self, state):
            return [poise.Box((0, 0), (2, 2), colour="blue"), poise.Sphere((0.5, 0.5), 0.1, "red")]

    scene = outlines(Shown(), None)
    pixels = np.array(Canvas(extent([scene]), (100, 100), 0, []).picture(scene, ""))
    rows, columns = np.nonzero((pixels == (255, 0, 0)).all(axis=2))
    assert (columns.mean(), rows.mean()) == pytest.approx((70, 29), abs=1.5)
