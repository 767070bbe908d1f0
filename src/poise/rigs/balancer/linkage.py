"""The kinematics of a plate on three cranks and rods, both ways.

Each crank and its rod move in a vertical plane through the middle, and a ball joint holds the
plate. Heights are above the motors' axes. A crank's angle is 0 when it points outwards, and rises
upwards. Vectors of three legs are in the order of `BEARINGS`.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

BEARINGS = np.radians([90.0, 210.0, 330.0])
_COS, _SIN = np.float32(np.cos(BEARINGS)), np.float32(np.sin(BEARINGS))
_ITERATIONS = 4


def _mean(legs: Any) -> Any:
    return (legs[0] + legs[1] + legs[2]) / 3


class Linkage(NamedTuple):
    crank: Any
    rod: Any
    pivot_radius: Any
    joint_radius: Any

    @property
    def level_height(self) -> Any:
        """Of the joints, with every crank at 0."""
        return (self.rod**2 - (self.pivot_radius + self.crank - self.joint_radius) ** 2) ** 0.5

    def tips(self, angles: Any) -> tuple[Any, Any]:
        """The radius and height of each crank's end."""
        return self.pivot_radius + self.crank * jnp.cos(angles), self.crank * jnp.sin(angles)

    def joints(self, angles: Any) -> tuple[Any, Any]:
        """The radius and height of each joint, at which the three are as far apart as built."""
        (tip_radii, tip_heights), radius = self.tips(angles), self.joint_radius
        shifts = jnp.zeros(3)
        for iteration in range(_ITERATIONS + 1):
            heights = tip_heights + jnp.sqrt(self.rod**2 - (radius + shifts - tip_radii) ** 2)
            if iteration < _ITERATIONS:
                # For the two other legs: 3 radius (a + b) + a^2 + a b + b^2 + rise^2 = 0.
                a, b = jnp.roll(shifts, 1), jnp.roll(shifts, 2)
                rise = jnp.roll(heights, 1) - jnp.roll(heights, 2)
                sums = -(rise**2 + a**2 + a * b + b**2) / (3 * radius)
                shifts = 1.5 * _mean(sums) - sums
        return radius + shifts, heights

    def pose(self, angles: Any) -> tuple[Any, Any]:
        """The centre of the three joints, and the plate's unit normal."""
        radii, heights = self.joints(angles)
        points = jnp.stack([radii * _COS, radii * _SIN, heights], axis=1)
        normal = jnp.cross(points[1] - points[0], points[2] - points[0])
        return _mean(points), normal / jnp.sqrt(3 * _mean(normal**2))

    def angles(self, slope: Any, height: Any) -> Any:
        """The cranks' angles that put the joints' centre at `height`, with a gradient (x, y)."""
        upright = 1 / jnp.sqrt(1 + slope[0] ** 2 + slope[1] ** 2)
        lean_x, lean_y = -slope[0] * upright, -slope[1] * upright
        # The legs allow the plate no twist, so it turns about a level axis.
        along = self.joint_radius * (lean_x * _COS + lean_y * _SIN)
        x = self.joint_radius * _COS - along * lean_x / (1 + upright)
        y = self.joint_radius * _SIN - along * lean_y / (1 + upright)
        # And its centre shifts, to keep each joint in its leg's plane.
        aside = y * _COS - x * _SIN
        x, y = x + 2 * _mean(aside * _SIN), y - 2 * _mean(aside * _COS)
        out, up = x * _COS + y * _SIN - self.pivot_radius, height - along
        reach = jnp.sqrt(out**2 + up**2)
        bend = (self.crank**2 + reach**2 - self.rod**2) / (2 * self.crank * reach)
        return jnp.arctan2(up, out) - jnp.arccos(jnp.clip(bend, -1, 1))
