"""The balancer in MuJoCo: a closed linkage, real contacts and MuJoCo's renderer."""

import colorsys
import math
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from poise.runtime import Episode, Fault, Twin, ramped, words

_TRAVEL = 0.6
_BALL_MASS = 0.0027
_NEEDED = {
    "joint": ("crank0", "crank1", "crank2", "ball"),
    "actuator": ("crank0", "crank1", "crank2"),
    "camera": ("camera",),
}


def _colour(hue: float, saturation: float, value: float) -> np.ndarray:
    return np.array(colorsys.hsv_to_rgb(hue / 360 % 1, saturation, value))


def _leg(rig: Any, index: int, height: float) -> tuple[str, str, str]:
    """One leg's bodies, its motor, and the constraint that closes its loop."""
    bearing = math.radians(90 + 120 * index)
    rod = words(rig.joint_radius - rig.pivot_radius - rig.crank, 0, height)
    pivot = rig.pivot_radius * np.array([math.cos(bearing), math.sin(bearing), 0])
    body = f"""
    <body pos="{words(pivot)}" euler="0 0 {bearing}">
      <geom type="box" size="0.021 0.02 0.021" pos="0 0.028 0" material="base"/>
      <body>
        <joint name="crank{index}" axis="0 -1 0" armature="1e-4"/>
        <geom type="capsule" fromto="0 0 0 {rig.crank} 0 0" size="0.005" material="parts"/>
        <body name="rod{index}" pos="{rig.crank} 0 0">
          <joint axis="0 -1 0"/>
          <geom type="capsule" fromto="0 0 0 {rod}" size="0.002" material="parts"/>
        </body>
      </body>
    </body>"""
    motor = (
        f'<intvelocity name="crank{index}" joint="crank{index}" kp="200" kv="0.4" actrange="-2 2"/>'
    )
    return (
        body,
        motor,
        f'<connect body1="rod{index}" body2="plate" anchor="{rod}" solref="0.002 1"/>',
    )


def model(rig: Any) -> str:
    """MJCF for the rig's parameters, given as attributes."""
    height = math.sqrt(rig.rod**2 - (rig.pivot_radius + rig.crank - rig.joint_radius) ** 2)
    surface, half = height + rig.plate_thickness, rig.plate_thickness / 2
    legs, motors, loops = map("".join, zip(*(_leg(rig, k, height) for k in range(3)), strict=True))
    away = np.array([math.sin(rig.camera_bearing), -math.cos(rig.camera_bearing), 0])
    back = math.sin(rig.camera_tilt) * away + [0, 0, math.cos(rig.camera_tilt)]
    eye = rig.camera_distance * back + [0, 0, surface]
    forward = [rig.camera_aim_x, rig.camera_aim_y, surface] - eye
    right = np.cross(forward, -away)
    light = rig.brightness * np.array([1 + rig.warmth, 1, 1 - rig.warmth])
    floor = _colour(rig.floor_hue, rig.floor_saturation, rig.floor_value)
    inertia = rig.ball_inertia * _BALL_MASS * rig.ball_radius**2
    lost = -math.log(max(rig.restitution, 1e-3))
    stiffness, damping_ratio = 600.0, lost / math.hypot(math.pi, lost)
    return f"""
<mujoco model="balancer">
  <compiler angle="radian"/>
  <option gravity="0 0 {-rig.gravity}" integrator="implicitfast" cone="elliptic"/>
  <visual>
    <quality shadowsize="0" offsamples="0" numslices="16" numstacks="8" numquads="1"/>
    <global offwidth="128" offheight="128"/>
    <headlight ambient="{words(light * rig.ambient)}" diffuse="0 0 0" specular="0 0 0"/>
  </visual>
  <default><geom contype="0" conaffinity="0"/><material specular="0"/></default>
  <asset>
    <texture name="checks" type="2d" builtin="checker" width="64" height="64"
             rgb1="{words(floor)}" rgb2="{words(floor * (1 - rig.floor_contrast))}"/>
    <material name="floor" texture="checks" texuniform="true"
              texrepeat="{words([1 / rig.floor_check] * 2)}"/>
    <material name="base" rgba="{words([rig.base_value] * 3, 1)}"/>
    <material name="parts" rgba="0.6 0.6 0.65 1"/>
    <material name="plate"
              rgba="{words(_colour(rig.plate_hue, rig.plate_saturation, rig.plate_value), 1)}"/>
    <material name="ball" specular="0.2"
              rgba="{words(_colour(rig.ball_hue, rig.ball_saturation, rig.ball_value), 1)}"/>
  </asset>
  <worldbody>
    <light directional="true" castshadow="false" dir="{words(-rig.lamp_x, -rig.lamp_y, -1)}"
           diffuse="{words(light * (1 - rig.ambient))}"/>
    <camera name="camera" pos="{words(eye)}" xyaxes="{words(right, np.cross(right, forward))}"
            fovy="{math.degrees(rig.field_of_view)}"/>
    <geom type="plane" pos="0 0 {-rig.crank}" euler="0 0 {rig.floor_turn}" size="1 1 1"
          material="floor"/>
    <geom type="cylinder" pos="0 0 -0.03" size="{rig.pivot_radius + rig.crank} 0.008"
          material="base"/>
    {legs}
    <body name="plate" pos="0 0 {height}">
      <freejoint/>
      <geom name="plate" type="cylinder" pos="0 0 {half}" size="{rig.plate_radius} {half}"
            mass="0.15" material="plate"/>
    </body>
    <body name="ball" pos="0 0 {surface + rig.ball_radius}">
      <freejoint name="ball"/>
      <inertial pos="0 0 0" mass="{_BALL_MASS}" diaginertia="{words([inertia] * 3)}"/>
      <geom name="ball" size="{rig.ball_radius}" material="ball"/>
    </body>
  </worldbody>
  <contact>
    <pair geom1="plate" geom2="ball" friction="{words([rig.friction] * 2, 0, 0, 0)}"
          solref="{words(-(stiffness**2), -2 * damping_ratio * stiffness)}"
          solreffriction="0.003 1" solimp="0.99 0.99 0.001"/>
  </contact>
  <equality>{loops}</equality>
  <actuator>{motors}</actuator>
</mujoco>"""


class BalancerTwin(Twin):
    substeps = 8
    oversampling = 2
    """It renders this much finer and averages, as the runtime does with a camera's frames."""

    _kept: tuple[Any, ...] | None = None
    _followed: np.ndarray | None = None

    def compile(self, episode: Episode) -> str:
        return episode.parameters["mjcf"] or model(SimpleNamespace(**episode.parameters))

    def place(self, episode: Episode) -> None:
        for kind, names in _NEEDED.items():
            for name in names:
                try:
                    getattr(self.model, kind)(name)
                except KeyError:
                    raise Fault(
                        f"the twin's model needs a {kind} named '{name}'.", "twin"
                    ) from None
        given, ball = self.parameters, self.model.joint("ball")
        self._ball, body = self.data.joint("ball"), self.model.body(ball.bodyid[0])
        self._cranks = [self.model.joint(name).qposadr[0] for name in _NEEDED["actuator"]]
        self._motors = [self.model.actuator(name).id for name in _NEEDED["actuator"]]
        drags = given["linear_damping"] * body.mass, given["angular_damping"] * body.inertia
        self.model.dof_damping[ball.dofadr[0] :][:6] = np.hstack([drags[0].repeat(3), drags[1]])
        self.target, self._driven, self._speed = np.zeros((3, 3))
        if self._kept:
            self.data.qpos, self.data.act, self.target, self._driven = self._kept
        # Near enough, each joint rises as its crank's end does.
        bearings, (x, y) = np.radians([90, 210, 330]), episode.state["ball"]
        shares = 1 + 2 * (x * np.cos(bearings) + y * np.sin(bearings)) / given["joint_radius"]
        rise = given["crank"] * np.mean(shares * np.sin(self._driven))
        self._ball.qpos = [x, y, episode.state["height"] + rise, 1, 0, 0, 0]
        self.kick(episode.state)

    def restart(self, episode: Episode) -> None:
        self._kept = self.data.qpos.copy(), self.data.act.copy(), self.target, self._driven
        self.reset(episode)
        self._kept = None

    def follow(self, positions: np.ndarray) -> None:
        self._followed = positions

    def kick(self, change: Mapping[str, Any]) -> None:
        self._ball.qvel[:3] += change.get("velocity", 0.0)
        self._ball.qvel[3:] += self._turn().T @ change.get("spin", np.zeros(3))

    def _turn(self) -> np.ndarray:
        """MuJoCo gives a free body's spin in that body's own axes."""
        matrix = np.empty(9)
        self.mujoco.mju_quat2Mat(matrix, self._ball.qpos[3:])
        return matrix.reshape(3, 3)

    def drive(self) -> None:
        if self._followed is not None:
            self.turn((self._followed - self._driven) / self.period)
            return
        step, top, acceleration = (
            self.parameters[f"crank_angles.{effect}"]
            for effect in ("resolution", "rate_limit", "acceleration_limit")
        )
        wanted = np.round(self.target / step) * step if step else self.target
        self.turn(ramped(wanted - self._driven, self._speed, top, acceleration, self.period))

    def turn(self, speed: np.ndarray) -> None:
        """Run the motors at these speeds through the next tick."""
        self._speed, self._driven = speed, self._driven + speed * self.period
        self.data.ctrl[self._motors] = speed

    def read(self) -> dict[str, Any]:
        import cv2

        side = self.parameters["pixels"]
        frame = self.picture("image", (side * self.oversampling,) * 2)
        return {"image": cv2.resize(frame, (side, side), interpolation=cv2.INTER_AREA)}

    def write(self, commands: Mapping[str, Any]) -> None:
        self.target = np.clip(self.target + commands["crank_angles"], -_TRAVEL, _TRAVEL)

    def safe(self) -> None:
        self.target = self._driven

    def truth(self) -> dict[str, Any]:
        position, velocity = self._ball.qpos, self._ball.qvel
        return {
            "ball": position[:2].copy(),
            "height": position[2],
            "velocity": velocity[:3].copy(),
            "spin": self._turn() @ velocity[3:],
            "cranks": self.data.qpos[self._cranks],
        }
