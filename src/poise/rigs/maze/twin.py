"""The tabletop maze in MuJoCo: a plate on a gimbal, with real contacts."""

import math
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from poise.rigs.maze.layout import wall_runs
from poise.runtime import Episode, Twin, words

_MAX_TILT = math.radians(36)
_STIFFEST = 2_000.0
_MARKERS = ((-1, -1, 0.068), (1, -1, 0.048), (1, 1, 0.048), (-1, 1, 0.048))
"""Each one's corner, and its radius in half sides of the board."""
_CAMERA = np.array([0.06, -0.04, 3.125])
"""In half sides. It is neither centred nor square to the board, as no real one is."""
_RADIANS_A_MICROSECOND = math.pi / 2000


def model(rig: Any, tables: Mapping[str, Any]) -> str:
    """MJCF for the rig's parameters, given as attributes, and one maze."""
    ground = tables["ground"]
    tile = rig.tile if rig.board_size is None else rig.board_size / (len(ground) - 1)
    wall = rig.wall_thickness or tile * (2 / 15 if tables["thin"][0] else 1)
    radius, middle = rig.ball_radius or tile / 8, (np.array(ground.shape) - 1) / 2
    lost = -math.log(max(rig.restitution, 1e-3))
    walls = []
    for ends in np.array(wall_runs(ground)).reshape(-1, 2, 2):
        low, high = (ends - middle) * tile + [[-0.5], [0.5]] * np.where(
            ends % 2, 2 * tile - wall, wall
        )
        centre, half = words((low + high) / 2, radius), words((high - low) / 2, radius)
        walls.append(f'<geom class="wall" pos="{centre}" size="{half}"/>')
    stiffness = min(1 / (rig.compliance + 1e-12), _STIFFEST)
    inertia = stiffness / 150**2
    hinge = f'armature="{inertia}" damping="{2 * 150 * inertia}"'
    markers = (
        f'<geom class="marker" pos="{words(corner * (middle + 0.5) * tile, 2 * radius)}" '
        f'size="{words(size * (middle.max() + 1) * tile, radius / 100)}"/>'
        for *corner, size in _MARKERS
    )
    eye = words(_CAMERA * (middle.max() + 1) * tile + [0, 0, 2 * radius])
    return f"""
<mujoco model="maze">
  <compiler angle="radian"/>
  <option gravity="0 0 {-rig.gravity}" integrator="implicitfast" cone="elliptic"/>
  <visual>
    <quality shadowsize="0" offsamples="0" numslices="20" numstacks="4" numquads="1"/>
    <headlight ambient="0.5 0.5 0.5" diffuse="0.5 0.5 0.5" specular="0 0 0"/>
  </visual>
  <default>
    <geom contype="0" conaffinity="1" priority="1" mass="0" solimp="0.99 0.99 0.001"/>
    <default class="marker"><geom type="cylinder" conaffinity="0" rgba="0.1 0.7 0.2 1"/></default>
    <default class="wall">
      <geom type="box" friction="{max(rig.wall_friction, 1e-4)}" rgba="0.4 0.45 0.5 1"
            solref="{words(-(400**2), -800 * lost / math.hypot(math.pi, lost))}"/>
    </default>
  </default>
  <worldbody>
    <camera name="camera" pos="{eye}" euler="0.02 0.01 1.65" fovy="44"/>
    <body name="plate">
      <joint name="north" axis="-1 0 0" {hinge}/>
      <joint name="east" axis="0 1 0" {hinge}/>
      <inertial pos="0 0 0" mass="0.3" diaginertia="1e-6 1e-6 1e-6"/>
      <geom type="box" pos="0 0 {-radius}" size="{words((middle + 1) * tile, radius)}" condim="6"
            friction="{words(rig.friction, 1e-3 * radius, rig.rolling_resistance * radius)}"
            solref="0.004 1" rgba="0.95 0.92 0.85 1"/>
      {"".join([*walls, *markers])}
    </body>
    <body name="ball" pos="0 0 {radius}">
      <freejoint name="ball"/>
      <geom size="{radius}" mass="{rig.mass}" contype="1" conaffinity="0" priority="0"
            rgba="0.9 0.15 0.1 1"/>
    </body>
  </worldbody>
  <actuator>
    <position joint="east" kp="{stiffness}"/>
    <position joint="north" kp="{stiffness}"/>
  </actuator>
</mujoco>"""


class MazeTwin(Twin):
    """It has no holes in its plate; the task judges a fall by the ball's place."""

    substeps = 16

    def compile(self, episode: Episode) -> str:
        return model(SimpleNamespace(**episode.parameters), episode.tables)

    def place(self, episode: Episode) -> None:
        self.data.joint("ball").qpos[:2] = episode.state["ball"]
        self.rates, self.tilt, self._servos = np.zeros((3, 2))

    def servo_targets(self) -> np.ndarray:
        """The angles that the servos head for in the next tick."""
        self.tilt = np.clip(self.tilt + self.rates * self.period, -_MAX_TILT, _MAX_TILT)
        return np.clip(self.tilt / self.parameters["linkage_ratio"], -math.pi / 2, math.pi / 2)

    def drive(self) -> None:
        given = self.parameters
        self._servos += (self.servo_targets() - self._servos) * (
            1 - math.exp(-self.period / max(given["servo_lag"], 1e-6))
        )
        lift = given["linkage_ratio"] * (1 + given["linkage_error"]) * np.sin(self._servos)
        level = given["level_error_x"], given["level_error_y"]
        self.data.ctrl = np.arcsin(np.clip(lift, -1, 1)) + level

    def _on_plate(self, data: Any, vector: np.ndarray) -> np.ndarray:
        return (vector @ data.body("plate").xmat.reshape(3, 3))[:2]

    def read(self) -> dict[str, Any]:
        then = self.as_seen_by("ball")
        return {"ball": self._on_plate(then, then.joint("ball").qpos[:3]), "tilt": self.tilt}

    def write(self, commands: Mapping[str, Any]) -> None:
        self.rates = np.asarray(commands["tilt_rates"])

    def safe(self) -> None:
        self.rates = np.zeros(2)

    def truth(self) -> dict[str, Any]:
        ball = self.data.joint("ball")
        return {
            "ball": self._on_plate(self.data, ball.qpos[:3]),
            "velocity": self._on_plate(self.data, ball.qvel[:3]),
        }


class TableTwin(MazeTwin):
    """The same table as a builder meets it: it gives only a camera's frames, and takes only the
    orders of the sketch `two_servos`."""

    frame_size = (300, 400)

    def place(self, episode: Episode) -> None:
        super().place(episode)
        self.pulses = self._ordered = np.full(2, 1500.0)
        self._left = 0.0
        self._frame: np.ndarray | None = None

    def servo_targets(self) -> np.ndarray:
        share = self.period / max(self._left, self.period)
        self.pulses = self.pulses + share * (self._ordered - self.pulses)
        self._left, self._frame = self._left - self.period, None
        return (np.round(self.pulses) - 1500) * _RADIANS_A_MICROSECOND

    def read(self) -> dict[str, Any]:
        if self._frame is None:
            self._frame = self.picture("ball", self.frame_size)
        return {"image": self._frame}

    def write(self, commands: Mapping[str, Any]) -> None:
        self._ordered, self._left = np.clip(commands["pulses"], 500, 2500), commands["ramp"]

    def safe(self) -> None:
        """Without pulses, a servo stays where its gears hold it."""
        self._ordered = self.pulses
