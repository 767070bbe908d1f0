"""Simple shapes that show a rig. A point is (x, height), or (x, y, height), in metres."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from poise.core.errors import InputError, unknown

Point = Sequence[Any]


class _Coloured:
    colour: str

    def __post_init__(self) -> None:
        from PIL import ImageColor

        try:
            ImageColor.getrgb(self.colour)
        except ValueError:
            raise InputError(
                unknown("A scene", "colour", self.colour, ImageColor.colormap)
            ) from None


@dataclass(frozen=True)
class Sphere(_Coloured):
    centre: Point
    radius: Any
    colour: str = "tomato"


@dataclass(frozen=True)
class Box(_Coloured):
    """`tilt` turns it anticlockwise as seen from the front, in radians."""

    centre: Point
    size: Point
    tilt: Any = 0.0
    colour: str = "steelblue"


@dataclass(frozen=True)
class Rod(_Coloured):
    start: Point
    end: Point
    radius: Any
    colour: str = "dimgray"


Shape = Sphere | Box | Rod
