"""A ray-cast camera that runs inside the compiled loop, with no GL."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from poise.core.scene import Colour, Point, Shape, Sphere, in_space, rgb
from poise.sim.contact import dot
from poise.sim.rays import FAR, Rays, hit, unit

_NUDGE = np.float32([0, 1e-6, 1e-6])
"""For a camera that looks along its `up`. Looking straight down, +y is then at the top."""


def hsv(hue: Any, saturation: Any, value: Any) -> Any:
    """Red, green and blue from a hue in degrees, and a saturation and value from 0 to 1."""
    sixths = (np.array([5.0, 3.0, 1.0]) + hue / 60) % 6
    return value * (1 - saturation * jnp.clip(jnp.minimum(sixths, 4 - sixths), 0, 1))


class Light(NamedTuple):
    direction: Point = (0.0, 0.0, 1.0)
    """Towards the lamp."""
    colour: Colour = (1.0, 1.0, 1.0)
    """Above 1 it overexposes."""
    ambient: Any = 0.5
    """The share that comes from all sides."""
    shadow: Any = 1.0
    """The share of the lamp's light that a sphere's shadow takes."""
    slope: tuple[Any, Any] = (0.0, 0.0)
    """How much brighter the picture is at its right and at its lower edge than in the middle."""


class Floor(NamedTuple):
    """A level plane behind everything, with soft checks."""

    height: Any = 0.0
    colours: tuple[Colour, Colour] = ("white", "white")
    check: tuple[Any, Any] = (1.0, 1.0)
    """The sides of a check, in metres."""
    turn: Any = 0.0


class Frame(NamedTuple):
    colour: Any
    """Shape (height, width, 3), from 0 to 1."""
    depth: Any
    """Shape (height, width): metres along the camera's axis."""


def _triangle(phase: Any) -> Any:
    return 4 * jnp.abs(phase - jnp.floor(phase) - 0.5) - 1


class Camera(NamedTuple):
    """A pinhole camera. Any of its numbers but `size` may be a parameter of the rig."""

    position: Point
    target: Point
    field_of_view: Any
    """Radians from the top of the picture to the bottom."""
    size: tuple[int, int] = (64, 64)
    """Height and width."""
    up: Point = (0.0, 0.0, 1.0)
    """A direction that points to the top of the picture."""
    blur: Any = 1.0
    """The width of an edge, in pixels."""

    def matrix(self) -> Any:
        """Takes a point less `position` to depth times (right, down, 1), where right and down are
        in half heights of the picture from its centre."""
        position, target, up = (
            jnp.array(in_space(point)) for point in (self.position, self.target, self.up)
        )
        forward = jnp.stack(unit(target - position))
        right = jnp.stack(unit(jnp.cross(forward, up + _NUDGE)))
        zoom = 1 / jnp.tan(self.field_of_view / 2)
        return jnp.stack([zoom * right, zoom * jnp.cross(forward, right), forward])

    def project(self, point: Any) -> tuple[Any, Any]:
        """Where a point is in the picture, as in `matrix`, and its depth."""
        seen = dot(self.matrix().T, point - jnp.array(in_space(self.position)))
        return seen[:2] / seen[2], seen[2]

    def onto_plane(self, height: Any) -> Any:
        """The homography from the picture, as in `matrix`, to x and y on a level plane."""
        x, y, z = in_space(self.position)
        rays = self.matrix().T * jnp.array([1.0, 1.0, 0.0]) * jnp.tan(self.field_of_view / 2) ** 2
        rays = rays.at[:, 2].set(self.matrix()[2])
        drop = height - z
        return jnp.stack([drop * rays[0] + x * rays[2], drop * rays[1] + y * rays[2], rays[2]])

    def render(
        self, shapes: Sequence[Shape], light: Light = Light(), floor: Floor = Floor()
    ) -> Frame:
        """Nearer shapes hide further ones. Edges blend best if they are listed back to front."""
        (height, width), spread = self.size, jnp.tan(self.field_of_view / 2)
        down, right = (
            np.float32((2 * index.ravel() + 1 - side) / height)
            for index, side in zip(np.indices(self.size), self.size, strict=True)
        )
        # Each pixel would otherwise work out the whole pose of the camera and of every shape.
        settled = jax.lax.optimization_barrier
        across, below, forward = settled(self.matrix() * jnp.array([[spread**2]] * 2 + [[1.0]]))
        rays = Rays(
            settled(jnp.array(in_space(self.position), jnp.float32)),
            [forward[k] + right * across[k] + down * below[k] for k in range(3)],
            settled(self.blur * 2 * spread / height),
        )
        lamp = settled(unit(jnp.array(in_space(light.direction), jnp.float32)))
        balls = [shape for shape in shapes if isinstance(shape, Sphere)]

        def lit(normal: Any, depth: Any, shape: Shape | None) -> Any:
            direct = jnp.maximum(dot(normal, lamp), 0.0)
            for ball in balls:
                if shape is not None and ball is not shape:
                    direct *= 1 - light.shadow * rays.shade(depth, lamp, ball)
            return light.ambient + (1 - light.ambient) * direct

        depth = (floor.height - rays.origin[2]) / rays.direction[2]
        depth = jnp.where(depth > 0, jnp.minimum(depth, FAR), FAR)
        x, y, _ = rays.at(depth)
        cos, sin = settled((jnp.cos(floor.turn), jnp.sin(floor.turn)))
        waves = _triangle((cos * x + sin * y) * (0.5 / floor.check[0])) * _triangle(
            (cos * y - sin * x) * (0.5 / floor.check[1])
        )
        checks, level = jnp.clip(0.5 + 4 * waves, 0, 1), lit((0, 0, 1), depth, None)
        layers = [(level * (1 - checks), floor.colours[0]), (level * checks, floor.colours[1])]
        for shape in shapes:
            cover, reached, normal = hit(rays, shape)
            cover = jnp.where((reached > 0) & (reached < depth), cover, 0.0)
            depth = jnp.where(cover > 0.5, reached, depth)
            layers = [(share * (1 - cover), colour) for share, colour in layers]
            layers.append((cover * lit(normal, reached, shape), shape.colour))
        gain = 1 + light.slope[0] * right + light.slope[1] * down
        tint = jnp.array(rgb(light.colour))
        shares = settled([share * gain for share, _ in layers])
        paints = settled([jnp.array(rgb(colour)) * tint for _, colour in layers])
        planes = sum(paint[:, None] * share for share, paint in zip(shares, paints, strict=True))
        colour = settled(jnp.clip(planes, 0, 1)).T.reshape(height, width, 3)
        return Frame(colour, depth.reshape(self.size))
