"""Both arms in MuJoCo, with their dynamics, and the wrist camera from MuJoCo's renderer."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from poise.rigs.arms import cell
from poise.rigs.arms.mjcf import model
from poise.runtime import Episode, Twin

_UR5, _PANDA = slice(0, 6), slice(6, 13)
_AXES = {"xyz": [1, 1, 1], "yz": [0, 1, 1], "x": [1, 0, 0]}
_SOLVED_EVERY = 4
"""Ticks between the points of the leader's path that IK is solved for."""


class ArmsTwin(Twin):
    def compile(self, episode: Episode) -> str:
        self._holding: Any = getattr(self, "_holding", None)
        return model()

    def _towards(
        self, data: Any, site: str, joints: slice, place: Any, turn: Any
    ) -> tuple[Any, Any]:
        """A site's error from a pose, and its Jacobian."""
        slopes, now = np.zeros((6, self.model.nv)), data.site(site)
        self.mujoco.mj_jacSite(self.model, data, slopes[:3], slopes[3:], now.id)
        skew = turn @ now.xmat.reshape(3, 3).T
        twist = (skew - skew.T)[(2, 0, 1), (1, 2, 0)] / 2
        return np.concatenate([place - now.xpos, twist]), slopes[:, joints]

    def _solved(
        self, places: np.ndarray, turns: list[np.ndarray], joints: np.ndarray
    ) -> np.ndarray:
        """The UR5's joints that put the cube through these poses, each from the one before."""
        data, rows = self._then, []
        data.qpos[_UR5] = joints
        for place, turn in zip(places, turns, strict=True):
            for _ in range(3):
                self.mujoco.mj_kinematics(self.model, data)
                self.mujoco.mj_comPos(self.model, data)
                error, slopes = self._towards(data, "grip", _UR5, place, turn)
                data.qpos[_UR5] += np.linalg.solve(slopes, error)
            rows.append(data.qpos[_UR5].copy())
        return np.array(rows)

    def _pick_up(self) -> None:
        """Swing down over the cube, take hold of it, and carry it to the path's centre."""
        self.data.qpos[:13] = np.concatenate([cell.UR5_HOME, cell.PANDA_HOME])
        self.mujoco.mj_forward(self.model, self.data)
        grip, flange = self.data.site("grip"), self.data.site("flange")
        self._level, self._held = (site.xmat.reshape(3, 3).copy() for site in (grip, flange))
        self._home = flange.xpos.copy()
        shares = (1 - np.cos(np.linspace(0, math.pi, 180))) / 2
        places = cell.PATH_CENTRE + shares[:, None] * (cell.PICKED_AT - cell.PATH_CENTRE)
        places[:, 2] += 0.1 * np.sin(math.pi * shares)
        turns = [
            np.array([[c, 0, s], [0, 1, 0], [-s, 0, c]]) @ self._level
            for c, s in zip(np.cos(shares * math.pi / 2), np.sin(shares * math.pi / 2), strict=True)
        ]
        down = self._solved(places, turns, cell.UR5_HOME)
        for way in (down, down[::-1]):
            for joints in [*way, *way[-1:].repeat(60, axis=0)]:
                self.data.ctrl[_UR5] = joints
                self.mujoco.mj_step(self.model, self.data, self.substeps)
            self.data.eq_active[0] = True
        self._holding = self.data.qpos.copy()

    def place(self, episode: Episode) -> None:
        if self._holding is None:
            self._pick_up()
        self.data.qpos, self.data.qvel, self.data.eq_active[0] = self._holding, 0, True
        places = cell.PATH_CENTRE + episode.tables["path"][::_SOLVED_EVERY]
        solved = self._solved(places, [self._level] * len(places), self._holding[_UR5])
        ticks = np.arange(len(episode.tables["path"])) / _SOLVED_EVERY
        self._path = np.array([np.interp(ticks, range(len(solved)), joint) for joint in solved.T]).T
        self.mujoco.mj_forward(self.model, self.data)
        self._first_gap = self._home[0] - self.data.body("cube").xpos[0]
        self._displacement, self._frame, self._frame_at = np.zeros(3), np.zeros(0), -1

    def drive(self) -> None:
        given, data = self.parameters, self.data
        data.ctrl[_UR5] = self._path[min(round(self.time / self.period) + 2, len(self._path) - 1)]
        moved = data.site("flange").xpos - self._home + self._displacement
        aim = self._home + np.clip(moved * _AXES[given["axes"]], *cell.WORKSPACE)
        error, slopes = self._towards(data, "flange", _PANDA, aim, self._held)
        homing = 2 * (cell.PANDA_HOME - data.qpos[_PANDA])
        wanted = error / given["reach_time"] - slopes @ homing
        speeds = homing + slopes.T @ np.linalg.solve(slopes @ slopes.T + 2e-5 * np.eye(6), wanted)
        data.ctrl[_PANDA] = speeds / max(np.abs(speeds).max() / given["joint_speed"], 1.0)

    def _velocity(self, site: str) -> np.ndarray:
        motion, kind = np.empty(6), self.mujoco.mjtObj.mjOBJ_SITE
        self.mujoco.mj_objectVelocity(
            self.model, self.data, kind, self.model.site(site).id, motion, 0
        )
        return motion[3:]

    def read(self) -> dict[str, Any]:
        if (
            number := int(self.time / self.parameters["detection.period"] + 1e-6)
        ) != self._frame_at:
            self._frame, self._frame_at = (
                self.picture("detection", cell.PICTURE, depth=True),
                number,
            )
            if 0 <= self.time - self.parameters["hidden_at"] < self.parameters["hidden_for"]:
                self._frame[:] = 0
        return {"wrist": self._frame, "flange_velocity": self._velocity("flange")}

    def write(self, commands: Mapping[str, Any]) -> None:
        self._displacement = np.asarray(commands["displacement"])

    def safe(self) -> None:
        self._displacement = np.zeros(3)

    def truth(self) -> dict[str, Any]:
        self.mujoco.mj_kinematics(self.model, self.data)
        cube = self.data.body("cube").xpos.copy()
        return {
            "error": self.data.site("flange").xpos - cube - [self._first_gap, 0, 0],
            "target": cube,
            "target_velocity": self._velocity("grip"),
            "flange_velocity": self._velocity("flange"),
            "joints": self.data.qpos[_PANDA].copy(),
            "joint_speeds": self.data.qvel[_PANDA].copy(),
        }
