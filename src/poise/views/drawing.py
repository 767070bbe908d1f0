"""A rig's scene as a picture, with no display or GL."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from poise.core.errors import InputError, place_of, users_code
from poise.core.rig import Rig
from poise.core.scene import Box, Disc, Point, Rod, Sphere, Tilt, in_space, rgb
from poise.core.units import quantity

_FINER = 2
_PROJECTIONS = {
    # Depth recedes up and to the right, so a flat scene keeps its true shape.
    "front": np.array([[1.0, 0.45, 0.0], [0.0, 0.35, 1.0]]),
    "side": np.array([[-0.6, 1.0, 0.0], [-0.15, 0.0, 1.0]]),
    "above": np.array([[1.0, 0.0, 0.0], [0.0, 0.9, 0.436]]),
    "top": np.eye(2, 3),
}


class Outline(NamedTuple):
    """Polygons in the picture's plane, in metres, each drawn with a round pen of `radius`."""

    polygons: list[np.ndarray]
    radius: float
    colour: tuple[int, ...]
    open: bool = False
    """It is a line, and not filled."""


def as_vector(point: Point) -> np.ndarray:
    return np.array([float(value) for value in in_space(point)])


def colour_of(shape: Any) -> tuple[int, ...]:
    """Red, green and blue from 0 to 255."""
    if not isinstance(shape, Sphere | Disc | Box | Rod):
        raise InputError(
            f"a scene is a list of poise.Sphere, Disc, Box and Rod, not of {type(shape).__name__}."
        )
    return tuple(round(255 * min(max(float(part), 0), 1)) for part in rgb(shape.colour))


def _disc(shape: Disc) -> list[np.ndarray]:
    normal = np.nan_to_num(as_vector(shape.normal))
    turns = np.linspace(0, 2 * math.pi, 48, endpoint=False)
    circle = np.column_stack([np.cos(turns), np.sin(turns)]) @ np.linalg.svd(normal[None])[2][1:]
    face = as_vector(shape.centre) + float(shape.radius) * circle
    if not shape.thickness:
        return [face]
    back = face - float(shape.thickness) * normal / np.linalg.norm(normal)
    sides = np.stack([face, np.roll(face, 4, 0), np.roll(back, 4, 0), back], axis=1)
    return [face, back, *sides[::4]]


def _outline(shape: Any, projection: np.ndarray) -> Outline:
    colour = colour_of(shape)
    if isinstance(shape, Disc):
        points, radius = _disc(shape), 0.0
    elif isinstance(shape, Box):
        edges = shape.edges(np) * as_vector(shape.size)[:, None] / 2
        square = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
        faces = [
            np.insert(square, axis, side, axis=1)
            for axis, side in itertools.product(range(3), (-1, 1))
            if (projection @ edges[2]).any() or (axis, side) == (2, 1)
        ]
        points, radius = [as_vector(shape.centre) + face @ edges for face in faces], 0.0
    else:
        ends = [shape.centre] if isinstance(shape, Sphere) else [shape.start, shape.end]
        points, radius = [np.array([as_vector(end) for end in ends])], float(shape.radius)
    return Outline([one @ projection.T for one in points], radius, colour)


def _outlines(rig: Rig, method: str, *arguments: Any) -> list[Outline]:
    with users_code(place_of(getattr(type(rig), method))):
        shapes = getattr(rig, method)(*arguments)
        found = [_outline(x, _PROJECTIONS[rig.view]) for x in shapes if not isinstance(x, Tilt)]
    return [x for x in found if np.isfinite(np.vstack(x.polygons) + x.radius).all()]


def outlines(rig: Rig, state: Any) -> list[Outline]:
    """The rig's scene in a state; empty if it has none."""
    return _outlines(rig, "scene", state)


def backdrop(rig: Rig) -> list[Outline]:
    return _outlines(rig, "backdrop")


def trails(rig: Rig, states: Sequence[Any]) -> list[Outline]:
    """A line through the states, for each of the rig's trails."""
    points = zip(*(_outlines(rig, "trails", state) for state in states), strict=False)
    return [
        Outline(
            [np.vstack([one.polygons[0] for one in line])], line[0].radius, line[0].colour, True
        )
        for line in points
    ]


def roaming(state: Any) -> Iterator[Any]:
    """Copies of a state, spread over wherever its limits and angles let it go."""
    generator, variables = np.random.default_rng(0), state.variables.items()
    spans = {n: (-np.pi, np.pi) if one.wraps else (one.low, one.high) for n, one in variables}
    spans = {name: span for name, span in spans.items() if np.isfinite(span).all()}
    for _ in range(64 if spans else 1):
        drawn = {n: generator.uniform(*span, state.variables[n].shape) for n, span in spans.items()}
        yield state.replace(**drawn)


def extent(scenes: Iterable[Sequence[Outline]]) -> np.ndarray:
    """The lower left and upper right corners of a view that holds all the scenes."""
    reached = [
        polygon + side * one.radius
        for scene in scenes
        for one in scene
        for polygon in one.polygons
        for side in (-1, 1)
    ]
    points = np.concatenate(reached or [np.zeros((1, 2))])
    return np.array([points.min(axis=0), points.max(axis=0)])


class Canvas:
    """Pictures of one view, on a backdrop that is drawn only once."""

    def __init__(
        self, view: np.ndarray, size: tuple[int, int], lines: int, behind: Sequence[Outline] = ()
    ) -> None:
        self._fine, self._middle = np.array(size) * _FINER, view.mean(axis=0)
        self._heading = np.array([0, min(17 * lines, size[1] // 2) * _FINER])
        room = (self._fine - self._heading) / np.maximum(view[1] - view[0], 1e-9)
        self._scale = (0.96 if behind else 0.82) * np.min(room)
        self._blank = self._drawn(Image.new("RGB", tuple(self._fine.tolist()), "white"), behind)

    def _drawn(self, image: Image.Image, scene: Sequence[Outline]) -> Image.Image:
        pen, fine = ImageDraw.Draw(image), self._fine
        for polygons, radius, colour, is_line in scene:
            for polygon in polygons:
                placed = (fine + self._heading) / 2 + (polygon - self._middle) * self._scale * (
                    1,
                    -1,
                )
                points = [(x, y) for x, y in np.clip(placed, -4 * fine, 5 * fine).tolist()]
                if len(points) > 2 and not is_line:
                    pen.polygon(points, colour)
                    continue
                reach = min(max(radius * self._scale, 1.0), 5.0 * fine.max())
                pen.line([points[0], *points], colour, round(2 * reach))
                for x, y in (points[0], points[-1]):
                    pen.ellipse((x - reach, y - reach, x + reach, y + reach), colour)
        return image

    def picture(self, scene: Sequence[Outline], caption: str = "") -> Image.Image:
        image = self._drawn(self._blank.copy(), scene).reduce(_FINER)
        ImageDraw.Draw(image).text((6, 4), caption, "black", font_size=13)
        return image


def readout(rig: Rig, state: Any, size: tuple[int, int]) -> Image.Image:
    """The state as text, for a rig without a scene."""
    lines = [
        f"{name}: " + ", ".join(quantity(x, rig.unit(name)) for x in np.ravel(state[name])[:4])
        for name in state.variables
    ]
    return Canvas(extent([]), size, len(lines)).picture([], "\n".join(lines))
