"""The Panda's kinematics, both ways."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

import poise
from poise.rigs.arms import cell

_DAMPING = 0.004
"""With more, the pull towards the start pose leaks out, and an idle flange creeps."""
_HOMING = 2.0
"""A second, at which the spare freedom is drawn towards the start pose."""


class Pose(NamedTuple):
    origins: Any
    """Of each joint and then of the flange, in the world."""
    axes: Any
    """Of each joint."""
    frame: tuple[Any, Any, Any]
    """The flange's x, y and z."""

    @property
    def flange(self) -> Any:
        return self.origins[-1]


def forward(joints: Any, numbers: Any = jnp) -> Pose:
    """Worked out with the module `numbers`."""
    at, (x, y, z) = cell.PANDA_BASE, np.diag([-1.0, -1.0, 1.0])
    cosines, sines, origins, axes = numbers.cos(joints), numbers.sin(joints), [], []
    for k, (a, d, alpha) in enumerate(
        zip(cell.PANDA_A, cell.PANDA_D, cell.PANDA_ALPHA, strict=True)
    ):
        y, z = (y, z) if alpha == 0 else (z, -y) if alpha > 0 else (-z, y)
        at = at + a * x + d * z
        x, y = cosines[k] * x + sines[k] * y, cosines[k] * y - sines[k] * x
        origins.append(at)
        axes.append(z)
    return Pose(
        numbers.stack([*origins, at + cell.PANDA_FLANGE * z]), numbers.stack(axes), (x, y, z)
    )


HOME = forward(cell.PANDA_HOME, np)


def jacobian(pose: Pose) -> Any:
    """From the joints' speeds to the flange's velocity and spin."""
    return jnp.concatenate([jnp.cross(pose.axes, pose.flange - pose.origins[:-1]), pose.axes], 1).T


def times(matrix: Any, vector: Any) -> Any:
    """Written out, since over a batch of episodes that is far faster than a product."""
    total: Any = sum(matrix[:, k, None] * vector[k] for k in range(len(vector)))
    return total.reshape(len(matrix), *vector.shape[1:])


def joint_speeds(pose: Pose, slopes: Any, joints: Any, velocity: Any, settling: Any) -> Any:
    """By damped least squares: to move the flange at `velocity`, turned as it was at home."""
    twisted = (
        sum(jnp.cross(now, home) for now, home in zip(pose.frame, HOME.frame, strict=True)) / 2
    )
    homing = _HOMING * (cell.PANDA_HOME - joints)
    wanted = jnp.concatenate([velocity, twisted / settling]) - times(slopes, homing)
    rows = jnp.column_stack([times(slopes, slopes.T) + _DAMPING**2 * np.eye(6), wanted])
    for k, only in enumerate(np.eye(6)):  # Gauss-Jordan; the matrix is positive definite
        rows = rows - ((rows[:, k] - only) / rows[k, k])[:, None] * rows[k]
    return homing + times(slopes.T, rows[:, -1])


def wrist_camera(pose: Pose, size: tuple[int, int] = cell.PICTURE) -> poise.Camera:
    eye = pose.flange + cell.CAMERA_AHEAD * pose.frame[2]
    up = sum(home[2] * now for now, home in zip(pose.frame, HOME.frame, strict=True))
    return poise.Camera(eye, eye + pose.frame[2], cell.FIELD_OF_VIEW, size, up)
