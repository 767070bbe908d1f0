"""The MuJoCo model of the two arms. Its links are capsules with the real links' masses."""

import functools
import math

import numpy as np

from poise.rigs.arms import cell
from poise.runtime import words

_UR5_MASSES = (3.7, 8.393, 2.33, 1.219, 1.219, 0.1879)
_UR5_TORQUES = (150, 150, 150, 28, 28, 28)
_PANDA_MASSES = (4.97, 0.65, 3.23, 3.59, 1.23, 1.67, 0.74)
_PANDA_TORQUES = (87, 87, 87, 87, 12, 12, 12)
_PANDA_SERVOS = (120, 200, 120, 100, 30, 30, 20)
"""N m for each rad/s of error."""


def _link(end: np.ndarray, radius: float, mass: float, colour: str) -> str:
    shape = f'type="capsule" fromto="0 0 0 {words(end)}"' if np.any(end) else 'type="sphere"'
    return f'<geom {shape} size="{radius}" mass="{mass}" rgba="{colour} 1"/>'


def _ur5() -> str:
    text = ""
    for k, (a, d, alpha) in enumerate(zip(cell.UR5_A, cell.UR5_D, cell.UR5_ALPHA, strict=True)):
        end = np.array([a, 0, d])
        radius = 0.04 if k < 3 else 0.015
        text += f"""
        <body gravcomp="1">
          <joint name="ur{k}" range="{words(-2 * math.pi, 2 * math.pi)}" armature="0.2"/>
          {_link(end * (1 if k < 5 else 0.8), radius, _UR5_MASSES[k], "0.5 0.6 0.7")}
          <body {'name="tool"' * (k == 5)} pos="{words(end)}" euler="{alpha} 0 0">"""
    return f'{text}<site name="grip" pos="0 0 {cell.CUBE / 2}"/>{"</body>" * 12}'


def _panda() -> str:
    origins = [
        np.array([a, -d * math.sin(alpha), d * math.cos(alpha)]).round(9)
        for a, d, alpha in zip(cell.PANDA_A, cell.PANDA_D, cell.PANDA_ALPHA, strict=True)
    ]
    text, ends = "", [*origins[1:], np.array([0, 0, cell.PANDA_FLANGE])]
    for k, (origin, end) in enumerate(zip(origins, ends, strict=True)):
        text += f"""
        <body pos="{words(origin)}" euler="{cell.PANDA_ALPHA[k]} 0 0" gravcomp="1">
          <joint name="panda{k}" range="{cell.PANDA_LOW[k]} {cell.PANDA_HIGH[k]}" armature="0.1"/>
          {_link(end, 0.045, _PANDA_MASSES[k], "0.9 0.9 0.9")}"""
    return f"""{text}
          <site name="flange" pos="0 0 {cell.PANDA_FLANGE}"/>
          <camera name="camera" pos="0 0 {cell.PANDA_FLANGE + cell.CAMERA_AHEAD}"
                  xyaxes="1 0 0 0 -1 0" fovy="{math.degrees(cell.FIELD_OF_VIEW)}"/>
        {"</body>" * 7}"""


@functools.cache
def model() -> str:
    leader = (
        f'<position joint="ur{k}" kp="{200 * most}" kv="{2.4 * most}" forcerange="{-most} {most}"/>'
        for k, most in enumerate(_UR5_TORQUES)
    )
    follower = (
        f'<velocity joint="panda{k}" kv="{gain}" forcerange="{-most} {most}"/>'
        for k, (gain, most) in enumerate(zip(_PANDA_SERVOS, _PANDA_TORQUES, strict=True))
    )
    table = cell.UR5_BASE[2]
    return f"""
<mujoco model="arms">
  <compiler angle="radian"/>
  <option integrator="implicitfast"/>
  <statistic extent="2"/>
  <visual>
    <quality shadowsize="0" offsamples="0" numslices="10" numstacks="6" numquads="1"/>
    <headlight ambient="0.4 0.4 0.4" specular="0 0 0"/>
  </visual>
  <default><geom contype="0" conaffinity="0"/><site group="4"/></default>
  <worldbody>
    <geom type="plane" size="3 3 1" rgba="0.7 0.7 0.7 1"/>
    <geom name="table" type="box" pos="0.6 0 {table / 2}" size="0.35 0.45 {table / 2}"
          rgba="0.75 0.7 0.6 1"/>
    <body pos="{words(cell.UR5_BASE)}" euler="0 0 {math.pi}">{_ur5()}</body>
    <body pos="{words(cell.PANDA_BASE)}" euler="0 0 {math.pi}">{_panda()}</body>
    <body name="cube" pos="{words(cell.PICKED_AT)}" euler="{math.pi} 0 {math.pi / 2}">
      <freejoint/>
      <geom name="cube" type="box" size="{words([cell.CUBE / 2] * 3)}" mass="0.05" rgba="1 0 0 1"/>
    </body>
  </worldbody>
  <contact><pair geom1="table" geom2="cube"/></contact>
  <equality>
    <weld body1="tool" body2="cube" relpose="0 0 {cell.CUBE / 2} 1 0 0 0" active="false"
          solref="0.005 1" solimp="0.99 0.99 0.001"/>
  </equality>
  <actuator>{"".join([*leader, *follower])}</actuator>
</mujoco>"""
