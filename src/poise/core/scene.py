"""Simple shapes that show a rig. A point is (x, height), or (x, y, height), in metres."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from poise.core.errors import InputError, unknown

Point = Any
"""A sequence or an array."""
Colour = Any
"""A name, or red, green and blue from 0 to 1."""


def rgb(colour: Colour) -> Sequence[Any]:
    if not isinstance(colour, str):
        if not hasattr(colour, "__len__") or len(colour) != 3:
            raise InputError("a colour is a name, or red, green and blue from 0 to 1.")
        return colour
    from PIL import ImageColor

    try:
        return [part / 255 for part in ImageColor.getrgb(colour)[:3]]
    except ValueError:
        raise InputError(unknown("A scene", "colour", colour, ImageColor.colormap)) from None


def in_space(point: Point) -> list[Any]:
    """The point's three coordinates."""
    if len(point) not in (2, 3):
        raise InputError(f"a point is (x, height) or (x, y, height), not {len(point)} numbers.")
    return list(point) if len(point) == 3 else [point[0], 0.0, point[1]]


class _Coloured:
    colour: Colour

    def __post_init__(self) -> None:
        rgb(self.colour)


@dataclass(frozen=True)
class Sphere(_Coloured):
    centre: Point
    radius: Any
    colour: Colour = "tomato"


@dataclass(frozen=True)
class Disc(_Coloured):
    """With a `thickness` it is a cylinder, behind that face. A camera sees only the face."""

    centre: Point
    radius: Any
    normal: Point = (0.0, 0.0, 1.0)
    colour: Colour = "gainsboro"
    thickness: Any = 0.0


@dataclass(frozen=True)
class Box(_Coloured):
    """`tilt` turns it anticlockwise as seen from the front, in radians. For any other turn give
    `axes`: a matrix whose rows are the directions of its edges."""

    centre: Point
    size: Point
    tilt: Any = 0.0
    colour: Colour = "steelblue"
    axes: Any = None

    def edges(self, numbers: Any) -> Any:
        """The directions of its edges as rows, worked out with the module `numbers`."""
        if self.axes is not None:
            return numbers.asarray(self.axes)
        cos, sin = numbers.cos(self.tilt), numbers.sin(self.tilt)
        return numbers.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]])


@dataclass(frozen=True)
class Rod(_Coloured):
    start: Point
    end: Point
    radius: Any
    colour: Colour = "dimgray"


@dataclass(frozen=True)
class Tilt:
    """In a scene, it tips all of the demo's shapes about the origin, so that up is `normal`.

    A board can then keep its walls in the backdrop. Animations show the shapes untipped.
    """

    normal: Point


Shape = Sphere | Disc | Box | Rod
