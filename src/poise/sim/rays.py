"""Where a camera's rays meet each kind of shape.

A vector is three arrays with an entry for each pixel, so that all the work is along the pixels.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from poise.core.scene import Box, Disc, Point, Rod, Shape, Sphere, in_space
from poise.sim.contact import dot

FAR = 1e3
"""The depth of a ray that meets nothing."""


def unit(vector: Any) -> list[Any]:
    shrink = jax.lax.rsqrt(dot(vector, vector) + 1e-30)
    return [vector[k] * shrink for k in range(3)]


def _less(first: Any, second: Any, times: Any = 1.0) -> list[Any]:
    return [first[k] - times * second[k] for k in range(3)]


def _point(point: Point) -> Any:
    return jax.lax.optimization_barrier(jnp.array(in_space(point), jnp.float32))


class Rays(NamedTuple):
    origin: Any
    direction: list[Any]
    """Of length 1 along the camera's axis, so that distances along a ray are depths."""
    edge: Any
    """The width of a soft edge, as a share of its depth."""

    def at(self, depth: Any) -> list[Any]:
        return _less(self.origin, self.direction, -depth)

    def cover(self, inside: Any, depth: Any) -> Any:
        """The share of a pixel that a shape covers, from how far inside its edge the ray passes."""
        return jnp.clip(0.5 + inside / (self.edge * jnp.abs(depth) + 1e-12), 0, 1)

    def shade(self, depth: Any, lamp: Any, ball: Sphere) -> Any:
        """How much of the lamp a sphere hides from the points at `depth`."""
        offset = _less(_point(ball.centre), self.at(depth))
        along = dot(offset, lamp)
        aside = (dot(offset, offset) - along**2) * (1 / ball.radius**2)
        return jnp.where(along > 0, jnp.clip(1.5 - aside, 0, 1), 0.0)


Hit = tuple[Any, Any, Any]
"""For each pixel: the share that is covered, the depth, and the surface's normal."""


def _round(rays: Rays, centre: Any, radius: Any) -> Hit:
    offset, squared = _less(centre, rays.origin), dot(rays.direction, rays.direction)
    nearest = dot(offset, rays.direction) / squared
    miss = _less(offset, rays.direction, nearest)
    aside = dot(miss, miss)
    back = jnp.sqrt(jnp.maximum(radius**2 - aside, 0.0) / squared)
    normal = [(-miss[k] - back * rays.direction[k]) * (1 / radius) for k in range(3)]
    return rays.cover(radius - jnp.sqrt(aside), nearest), nearest - back, normal


def _rod(rays: Rays, rod: Rod) -> Hit:
    """As a sphere about the point of its axis that is nearest to each ray."""
    start = _point(rod.start)
    axis, offset, way = _point(rod.end) - start, rays.origin - start, rays.direction
    squared, slant = dot(way, way), dot(way, axis)
    share = (squared * dot(offset, axis) - slant * dot(offset, way)) / (
        squared * dot(axis, axis) - slant**2 + 1e-20
    )
    return _round(rays, _less(start, axis, -jnp.clip(share, 0, 1)), rod.radius)


def _disc(rays: Rays, disc: Disc) -> Hit:
    offset, normal = rays.origin - _point(disc.centre), unit(_point(disc.normal))
    normal = _point([part * jnp.where(dot(offset, normal) < 0, -1, 1) for part in normal])
    depth = dot(offset, normal) / jnp.maximum(-dot(rays.direction, normal), 1e-9)
    reached = _less(offset, rays.direction, -depth)
    return rays.cover(disc.radius - jnp.sqrt(dot(reached, reached)), depth), depth, normal


def _box(rays: Rays, box: Box) -> Hit:
    edges, offset = box.edges(jnp), rays.origin - _point(box.centre)
    halves = _point(box.size) / 2
    starts = [dot(offset, edge) for edge in edges]
    ways = [dot(rays.direction, edge) for edge in edges]
    ways = [jnp.where(jnp.abs(way) < 1e-9, 1e-9, way) for way in ways]
    enters, leaves = (
        [(side * jnp.sign(ways[k]) * halves[k] - starts[k]) / ways[k] for k in range(3)]
        for side in (-1, 1)
    )
    depth = functools.reduce(jnp.maximum, enters)
    # A ray crosses the outline between the face that it enters by and the one that it leaves by.
    inside = functools.reduce(
        jnp.minimum,
        [
            (leaves[j] - enters[i]) * jnp.abs(ways[i] * ways[j]) / jnp.hypot(ways[i], ways[j])
            for i in range(3)
            for j in range(3)
            if i != j
        ],
    )
    facing = [jnp.where(enters[k] >= depth, -jnp.sign(ways[k]), 0.0) for k in range(3)]
    return rays.cover(inside, depth), depth, unit([dot(facing, edges[:, k]) for k in range(3)])


def hit(rays: Rays, shape: Shape) -> Hit:
    if isinstance(shape, Sphere):
        return _round(rays, _point(shape.centre), shape.radius)
    if isinstance(shape, Disc):
        return _disc(rays, shape)
    return _rod(rays, shape) if isinstance(shape, Rod) else _box(rays, shape)
