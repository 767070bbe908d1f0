"""The arms' forward kinematics beside an outside model of the Panda.

    python benchmarks/panda_kinematics.py pybullet_data/franka_panda/panda.urdf

That file comes with the pybullet package. MuJoCo reads it, without its meshes.
"""

import sys
from xml.etree import ElementTree

import mujoco
import numpy as np

from poise.rigs.arms import cell, panda

HALF_TURN = np.diag([-1, -1, 1])

robot = ElementTree.parse(sys.argv[1]).getroot()
for link in robot.iter("link"):
    for shape in (*link.findall("visual"), *link.findall("collision")):
        link.remove(shape)
robot.append(ElementTree.fromstring('<mujoco><compiler fusestatic="false"/></mujoco>'))
model = mujoco.MjModel.from_xml_string(ElementTree.tostring(robot, "unicode"))
data, distances, turns = mujoco.MjData(model), [], []
for joints in np.random.default_rng(0).uniform(cell.PANDA_LOW, cell.PANDA_HIGH, (1000, 7)):
    data.qpos[:7] = joints
    mujoco.mj_kinematics(model, data)
    theirs, ours = data.body("panda_link8"), panda.forward(joints, np)
    distances.append(np.linalg.norm(cell.PANDA_BASE + HALF_TURN @ theirs.xpos - ours.flange))
    turns.append(np.abs((HALF_TURN @ theirs.xmat.reshape(3, 3)).T - np.array(ours.frame)).max())
print(f"At most {1e3 * max(distances):.1e} mm and {max(turns):.1e} rad apart in 1,000 poses")
