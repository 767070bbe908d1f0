"""Simple shapes that show a rig. A point is (x, height), or (x, y, height), in metres."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

Point = Sequence[Any]


@dataclass(frozen=True)
class Sphere:
    centre: Point
    radius: Any
    colour: str = "tomato"


@dataclass(frozen=True)
class Box:
    """`tilt` turns it anticlockwise as seen from the front, in radians."""

    centre: Point
    size: Point
    tilt: Any = 0.0
    colour: str = "steelblue"


@dataclass(frozen=True)
class Rod:
    start: Point
    end: Point
    radius: Any
    colour: str = "dimgray"


Shape = Sphere | Box | Rod
