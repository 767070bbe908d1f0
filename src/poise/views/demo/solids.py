"""A rig's shapes as stretched and turned copies of three meshes, for drawing in 3D."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from poise.core.errors import InputError, place_of, users_code
from poise.core.rig import Rig
from poise.core.scene import Box, Disc, Rod, Sphere, Tilt
from poise.views.drawing import as_vector, colour_of

MOST_SHAPES = 20_000
_THIN = 0.004
"""The thickness of what has none, as a share of its width."""
_UNTURNED = np.eye(3)


def _turned(profile: Sequence[tuple[float, float]], sides: int) -> tuple[np.ndarray, np.ndarray]:
    """The surface that a line of (radius, height) sweeps. A point given twice is a sharp edge."""
    turns = np.linspace(0, 2 * math.pi, sides, endpoint=False)
    vertices = [(r * math.cos(t), r * math.sin(t), z) for r, z in profile for t in turns]
    faces = []
    for ring, side in itertools.product(range(len(profile) - 1), range(sides)):
        if profile[ring] != profile[ring + 1]:
            here, beside = ring * sides + side, ring * sides + (side + 1) % sides
            faces += [(here, beside, beside + sides), (here, beside + sides, here + sides)]
    return np.float32(vertices), np.uint32(faces)


def _meshes() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    arc = [(math.sin(t) / 2, -math.cos(t) / 2) for t in np.linspace(0, math.pi, 15)]
    drum = [(0.0, -0.5), (0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (0.5, 0.5), (0.0, 0.5)]
    square = np.array([[-1, -1, 1], [1, -1, 1], [1, 1, 1], [-1, 1, 1]]) / 2
    sides = [np.roll(square[::way] * (1, 1, way), k, axis=1) for k in range(3) for way in (1, -1)]
    halves = 4 * np.arange(6)[:, None, None] + np.array([[0, 1, 2], [0, 2, 3]])
    box = np.float32(np.vstack(sides)), np.uint32(halves.reshape(-1, 3))
    return {"ball": _turned(arc, 28), "drum": _turned(drum, 48), "box": box}


MESHES = _meshes()
"""Vertices and triangles. Each fills a cube of side 1."""


class Solid(NamedTuple):
    mesh: str
    centre: np.ndarray
    axes: np.ndarray
    """Rows, which are right-handed."""
    size: np.ndarray
    colour: tuple[int, ...]
    clear: bool = False
    """One can see through it."""


class Scene(NamedTuple):
    solids: list[Solid]
    tilt: np.ndarray | None
    """The axes that it is tipped to."""


def _upright(direction: np.ndarray) -> np.ndarray:
    """The axes after the shortest turn that takes up to a direction."""
    x, y, z = direction / (math.hypot(*direction) or 1.0)
    if z < 1e-6 - 1 or not direction.any():
        return np.diag([1.0, -1.0, -1.0])
    k = 1 / (1 + z)
    return np.array([[1 - k * x * x, -k * x * y, -x], [-k * x * y, 1 - k * y * y, -y], [x, y, z]])


def _box(shape: Box, later: Iterable[Any]) -> Solid:
    """A flat scene is drawn back to front. Here its boxes get depth, and so one that has a later
    shape inside it, such as a tank, is made of glass."""
    centre, size, axes = as_vector(shape.centre), np.abs(as_vector(shape.size)), shape.edges(np)
    axes, clear = axes * np.sign(np.linalg.det(axes)), False
    if len(shape.size) == 2:
        size[1] = size[0] if size[0] < 4 * size[2] or not size[2] else size[2]
        centres = (as_vector(one.centre) for one in later if hasattr(one, "centre"))
        clear = any((np.abs(axes @ (other - centre)) < size / 2).all() for other in centres)
    size = np.where(size == 0, _THIN * size.max(), size)
    return Solid("box", centre, axes, size, colour_of(shape), clear)


def _solids(shape: Any, later: Iterable[Any]) -> Iterator[Solid]:
    colour = colour_of(shape)
    if isinstance(shape, Box):
        yield _box(shape, later)
        return
    width = 2 * abs(float(shape.radius))
    if isinstance(shape, Sphere):
        yield Solid("ball", as_vector(shape.centre), _UNTURNED, np.full(3, width), colour)
    elif isinstance(shape, Disc):
        axes, height = _upright(as_vector(shape.normal)), float(shape.thickness) or _THIN * width
        centre = as_vector(shape.centre) - axes[2] * height / 2
        yield Solid("drum", centre, axes, np.array([width, width, abs(height)]), colour)
    elif isinstance(shape, Rod):
        start, end = as_vector(shape.start), as_vector(shape.end)
        axes, size = _upright(end - start), np.array([width, width, math.dist(start, end)])
        yield Solid("drum", (start + end) / 2, axes, size, colour)
        yield from (Solid("ball", x, axes, np.full(3, width), colour) for x in (start, end))


def scene_of(rig: Rig, method: str, *arguments: Any) -> Scene:
    """What the rig's `scene`, `backdrop` or `trails` gives, less whatever is not finite."""
    with users_code(place_of(getattr(type(rig), method))):
        shapes = list(getattr(rig, method)(*arguments))
        if len(shapes) > MOST_SHAPES:
            raise InputError(f"{len(shapes):,} shapes are too many; the limit is {MOST_SHAPES:,}.")
        tilts = [_upright(as_vector(one.normal)) for one in shapes if isinstance(one, Tilt)]
        shapes = [one for one in shapes if not isinstance(one, Tilt)]
        found = [
            solid
            for index, shape in enumerate(shapes)
            for solid in _solids(shape, itertools.islice(shapes, index + 1, index + 50))
        ]
    finite = [x for x in found if math.isfinite(x.centre.sum() + x.axes.sum() + x.size.sum())]
    return Scene(finite, tilts[0] if tilts else None)


def outer_points(solids: Iterable[Solid]) -> np.ndarray:
    """Some points on the surface of each, enough to frame them by."""
    some = {name: vertices[:: 1 if name == "box" else 5] for name, (vertices, _) in MESHES.items()}
    return np.vstack([x.centre + some[x.mesh] * x.size @ x.axes for x in solids])
