"""The fast model: the Panda's kinematics and servos, and the detector's output by projection."""

from itertools import pairwise
from typing import Any

import jax.numpy as jnp
import numpy as np

import poise
from poise.rigs.arms import cell, panda
from poise.runtime import TargetDetector

STAND_OFF = panda.HOME.flange[0] - cell.CAMERA_AHEAD - cell.PATH_CENTRE[0]
"""From the camera to the cube's centre, at the start."""
_RED = (350.0, 30.0, 100 / 255, 100 / 255)
_LEAST_PIXELS = 50
AXES = {"xyz": (1.0, 1.0, 1.0), "yz": (0.0, 1.0, 1.0), "x": (1.0, 0.0, 0.0)}


def _spoiled(rig: Any, detection: Any, random: poise.Random) -> Any:
    spreads = jnp.array([rig.pixel_noise, rig.pixel_noise, rig.depth_noise, 0, 0])
    return (detection + spreads * random.normal((5,))) * detection[4] * ~random.chance(rig.dropped)


def _detector(rig: Any) -> TargetDetector:
    return TargetDetector("wrist", np.float32(_RED), _LEAST_PIXELS, 5)


class Arms(poise.Rig):
    """A Panda follows the red cube that a UR5 carries, by the camera on its wrist."""

    joint_speed: float = poise.parameter(1.0, "rad/s")
    reach_time: float = poise.parameter(0.05, "s", low=0.01)
    """The arm sets off towards its displacement at the speed that would get there in this time."""
    servo_lag: float = poise.parameter(0.015, "s", between=(0.005, 0.03))
    delay: float = poise.parameter(0.0, "s", between=(0.0, 0.02), low=0.0)
    pixel_noise: float = poise.parameter(0.0, between=(0.0, 5.0))
    depth_noise: float = poise.parameter(0.0, "m", between=(0.0, 0.025))
    dropped: float = poise.parameter(0.0, between=(0.0, 0.12), high=1)
    """The share of frames in which nothing is found."""
    hidden_at: float = poise.parameter(5.0, "s")
    hidden_for: float = poise.parameter(0.0, "s", low=0)
    """Something blocks the view from then, for this long."""
    axes: str = poise.option("xyz", choices=tuple(AXES))
    """The action mode: along which of them the Panda moves, and is judged."""

    period = 1 / 120
    control_period = cell.FRAME_PERIOD
    max_delay = 0.32
    twin = "poise.rigs.arms.twin:ArmsTwin"
    view = "side"

    flange_velocity = poise.Sensor("m/s")
    displacement = poise.Actuator("m", limit=0.02, shape=(3,))

    class State(poise.State):
        error = poise.variable("m", shape=(3,))
        """The flange less the cube; in x, less what that was at the start."""
        target = poise.variable("m", shape=(3,))
        target_velocity = poise.variable("m/s", shape=(3,))
        flange_velocity = poise.variable("m/s", shape=(3,))
        joints = poise.variable("rad", shape=(7,))
        joint_speeds = poise.variable("rad/s", shape=(7,))
        tick = poise.variable()

    @poise.Sensor(period=cell.FRAME_PERIOD, detector=_detector, spoil=_spoiled)
    def detection(self, state: State) -> Any:
        """Pixels right of and below the middle, depth, area in pixels, and 1; or all 0."""
        camera = panda.wrist_camera(panda.forward(state.joints))
        place, depth = camera.project(state.target + np.array([cell.CUBE / 2, 0, 0]))
        middle, half = place * cell.PICTURE[0] / 2, cell.FOCAL_LENGTH * cell.CUBE / 2 / depth
        edge = np.array(cell.PICTURE[::-1]) / 2
        low, high = (jnp.clip(jnp.round(middle + side * half), -edge, edge) for side in (-1, 1))
        area, hidden = jnp.prod(high - low), state.tick * self.period - self.hidden_at
        found = (
            (area >= _LEAST_PIXELS) & (depth > 0.05) & ~((hidden >= 0) & (hidden < self.hidden_for))
        )
        return jnp.where(found, jnp.array([*(low + high) / 2, depth, area, 1.0]), 0.0)

    def step(self, state: State, displacement: Any) -> State:  # type: ignore[override]
        pose = panda.forward(state.joints)
        slopes, moved = panda.jacobian(pose), pose.flange - panda.HOME.flange
        aim = jnp.clip(jnp.array(AXES[self.axes]) * (moved + displacement), *cell.WORKSPACE)
        wanted = panda.joint_speeds(
            pose, slopes, state.joints, (aim - moved) / self.reach_time, self.reach_time
        )
        wanted /= jnp.maximum(jnp.abs(wanted).max() / self.joint_speed, 1.0)
        follows = -jnp.expm1(-self.period / (self.servo_lag + 1e-6))
        speeds = state.joint_speeds + follows * (wanted - state.joint_speeds)
        joints = jnp.clip(state.joints + speeds * self.period, cell.PANDA_LOW, cell.PANDA_HIGH)
        velocity, path = panda.times(slopes[:3], speeds), self.tables["path"]
        tick = jnp.minimum(state.tick + 1, path.shape[0] - 1)
        target = cell.PATH_CENTRE + path[tick.astype(jnp.int32)]
        return self.State(
            error=error_of(pose.flange + velocity * self.period, target),
            target=target,
            target_velocity=(target - state.target) / self.period,
            flange_velocity=velocity,
            joints=joints,
            joint_speeds=speeds,
            tick=tick,
        )

    def _leader(self, state: State, numbers: Any) -> list[poise.Shape]:
        """The UR5 as it looks with its tool level, and the cube."""
        shoulder = cell.UR5_BASE + np.array([0, 0, cell.UR5_D[0]])
        tool = state.target - np.array([cell.CUBE / 2 + cell.UR5_D[5], 0, 0])
        wrist = tool - np.array([0, 0, cell.UR5_D[4]])
        reach = wrist - shoulder
        length, (upper, lower) = numbers.linalg.norm(reach), np.abs(cell.UR5_A[1:3])
        along = (length**2 + upper**2 - lower**2) / (2 * length)
        aside = np.array([0, 0, 1]) - reach[2] * reach / length**2
        rise = numbers.sqrt(numbers.maximum(upper**2 - along**2, 0.0)) / numbers.linalg.norm(aside)
        points = [
            cell.UR5_BASE,
            shoulder,
            shoulder + along * reach / length + rise * aside,
            wrist,
            tool,
        ]
        links = [poise.Rod(*ends, 0.03, "lightslategray") for ends in pairwise(points)]
        return [*links, poise.Box(state.target, [cell.CUBE] * 3, colour="red")]

    def scene(self, state: State) -> list[poise.Shape]:
        pose = panda.forward(np.asarray(state.joints), np)
        eye, ahead = pose.flange + cell.CAMERA_AHEAD * pose.frame[2], pose.frame[2]
        links, leader = pairwise([cell.PANDA_BASE, *pose.origins]), self._leader(state, np)
        bases = (cell.UR5_BASE, cell.PANDA_BASE)
        return [
            *(poise.Disc(base, 0.13, (0, 0, 1), "tan", base[2] - 0.36) for base in bases),
            *leader,
            *(poise.Sphere(x.end, 0.045, "steelblue") for x in leader[:3] if type(x) is poise.Rod),
            poise.Rod(eye, eye + STAND_OFF * ahead, 0.002, "lightskyblue"),
            *(poise.Rod(*ends, 0.038, "gainsboro") for ends in links),
            *(
                poise.Disc(pose.origins[k] + 0.055 * axis, 0.048, axis, "steelblue", 0.11)
                for k, axis in enumerate(pose.axes)
                if k % 2
            ),
            poise.Rod(pose.flange, eye - 0.04 * ahead, 0.014, "dimgray"),
            poise.Disc(eye, 0.028, ahead, "black", 0.05),
        ]

    def trails(self, state: State) -> list[poise.Sphere]:
        """The cube, and the point that the camera is aimed at."""
        return [
            poise.Sphere(state.target, 0, "red"),
            poise.Sphere(state.target + state.error, 0, "blue"),
        ]

    def inset(self, state: State) -> Any:
        camera = panda.wrist_camera(panda.forward(state.joints), (90, 120))
        floor = poise.Floor(0.0, ("gainsboro", "silver"), (0.5, 0.5))
        return camera.render(self._leader(state, jnp), poise.Light((1, 0.3, 1)), floor).colour


def error_of(flange: Any, target: Any) -> Any:
    return flange - target - np.array([STAND_OFF + cell.CAMERA_AHEAD, 0, 0])
