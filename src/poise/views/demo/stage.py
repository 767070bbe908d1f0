"""The scene in 3D."""

import collections
import itertools
import math
from typing import Any

import numpy as np
import viser
from viser.transforms import SO3

from poise.core.rig import Rig
from poise.views.demo.session import Session
from poise.views.demo.solids import MESHES, Solid, outer_points, scene_of
from poise.views.drawing import roaming

_EYES = {
    "front": (0.5, -1.0, 0.28),
    "side": (0.85, 1.0, 0.45),
    "above": (0.35, -1.0, 0.5),
    "top": (0.1, -0.55, 1.0),
}
_FIELD_OF_VIEW, _ASPECT = 0.55, 0.85
_SIZE = 5.0
"""Across a scene. viser's shadows are sharpest at about this size."""
_TRAIL = 120
"""Frames."""


def has_scene(rig: Rig) -> bool:
    return type(rig).scene is not Rig.scene or type(rig).backdrop is not Rig.backdrop


def _quaternions(axes: Any) -> np.ndarray:
    return SO3.from_matrix(np.swapaxes(axes, -1, -2)).wxyz


def _distance(points: np.ndarray, eye: np.ndarray) -> float:
    """From how far in the direction `eye` all points are in view, between the two panels."""
    right = np.cross((0, 0, 1), eye) / math.hypot(*eye[:2])
    aside = np.maximum(np.abs(points @ right) / _ASPECT, np.abs(points @ np.cross(eye, right)))
    return float(np.max(points @ eye + 1.12 * aside / math.tan(_FIELD_OF_VIEW / 2)))


class Stage:
    """Every rig is scaled to one size, which the lights, shadows and camera are set for."""

    def __init__(self, server: viser.ViserServer, session: Session) -> None:
        self._scene, self._session = server.scene, session
        self._root = server.scene.add_frame("/rig", show_axes=False)
        self._batches: dict[str, Any] = {}
        self._trails: collections.deque[list[Solid]] = collections.deque(maxlen=_TRAIL)
        self._rig: Rig | None = None
        self._episode = 0
        rig, state = session.rig, session.state()
        scenes = [scene_of(rig, "backdrop"), scene_of(rig, "scene", state)]
        scenes += [scene_of(rig, "scene", one) for one in roaming(state)]
        solids = [solid for scene in scenes for solid in scene.solids]
        points = outer_points(solids) if solids else np.eye(3)
        self._scale = _SIZE / (math.hypot(*np.ptp(points, axis=0)) or 1.0)
        self._frame(server, points * self._scale, tilts=scenes[1].tilt is not None)

    def _frame(self, server: viser.ViserServer, points: np.ndarray, *, tilts: bool) -> None:
        scene, camera = server.scene, server.initial_camera
        middle, eye = (points.min(axis=0) + points.max(axis=0)) / 2, _EYES[self._session.rig.view]
        eye = np.array(eye) / math.hypot(*eye)
        camera.fov, camera.look_at = _FIELD_OF_VIEW, middle
        camera.position = middle + eye * max(_distance(points - middle, eye), 1.0)
        scene.configure_environment_map(None)
        scene.configure_default_lights(enabled=False)
        scene.add_light_ambient("/ambient", intensity=1.15)
        scene.add_light_directional("/fill", intensity=1.1, position=tuple(eye * (-1, 1, 1)))
        sun = tuple(eye * (1.6, 0.5, 0) + (0, 0, 1.3))
        scene.add_light_directional("/sun", intensity=2.1, cast_shadow=True, position=sun)
        scene.add_grid(
            "/floor",
            cell_color=(226, 230, 235),
            cell_size=0.5,
            section_size=2.0,
            section_color=(210, 215, 222),
            fade_distance=1.5 * _SIZE,
            fade_from="origin",
            shadow_opacity=0.15,
            position=(*middle[:2], points[:, 2].min() - (0.6 if tilts else 0.005)),
        )

    def _show(self, layer: str, solids: list[Solid]) -> None:
        """One batch for each mesh, so a frame is a few messages however many shapes it has."""
        for mesh, clear in itertools.product(MESHES, (False, True)):
            name = f"/rig/{layer}-{mesh}{'-clear' * clear}"
            own = [one for one in solids if (one.mesh, one.clear) == (mesh, clear)]
            batch = self._batches.get(name)
            if batch and len(batch.batched_positions) != len(own):
                self._batches.pop(name).remove()
            if not own:
                continue
            _, centres, axes, sizes, colours, _ = map(np.array, zip(*own, strict=True))
            values: dict[str, Any] = {
                "batched_positions": np.float32(centres * self._scale),
                "batched_wxyzs": np.float32(_quaternions(axes)),
                "batched_scales": np.float32(np.maximum(sizes * self._scale, 1e-5)),
                "batched_colors": np.uint8(np.round(255 * (colours / 255) ** 2.2)),  # as light
            }
            if name in self._batches:
                for key, value in values.items():
                    setattr(batch, key, value)
            else:
                values |= {"opacity": 0.35 if clear else None, "cast_shadow": not clear}
                values |= {"vertices": MESHES[mesh][0], "faces": MESHES[mesh][1], "lod": "off"}
                self._batches[name] = self._scene.add_batched_meshes_simple(name, **values)

    def _ghosts(self, state: Any, targets: dict[str, Any]) -> list[Solid]:
        """In glass, where the shapes that a setpoint moves would be if the goals were met."""
        session, rig = self._session, self._session.rig
        wanted = {one.quantity: session.values[name] for name, one in session.task.goals.items()}
        moved = {session.setpoints[name].quantity: value for name, value in targets.items()}

        def met(values: dict[str, Any]) -> list[Solid]:
            known = {n: x + 0 * state[n] for n, x in values.items() if n in state.variables}
            return scene_of(rig, "scene", state.replace(**known)).solids

        there = met(wanted | moved)
        elsewhere = met(wanted | {name: value + 1e-3 for name, value in moved.items()})
        return [
            one._replace(size=0.97 * one.size, colour=(46, 204, 113), clear=True)
            for one, other in zip(there[::-1], elsewhere[::-1], strict=False)
            if (one.centre != other.centre).any()
        ]

    def _show_trails(self, state: Any) -> None:
        points = scene_of(self._session.rig, "trails", state).solids
        if self._trails and len(self._trails[-1]) != len(points):
            self._trails.clear()
        self._trails.append(points)
        if points:
            path = self._scale * np.array([[x.centre for x in each] for each in self._trails])
            lines = np.stack([path, np.concatenate([path[1:], path[-1:]])], axis=2)
            colours = np.broadcast_to(np.uint8([x.colour for x in points])[:, None], lines.shape)
            self._scene.add_line_segments(
                "/rig/trails", lines.reshape(-1, 2, 3), colours.reshape(-1, 2, 3), thickness=0.014
            )

    def draw(self, state: Any, targets: dict[str, Any]) -> None:
        """`targets` holds the value of each setpoint."""
        session, rig = self._session, self._session.rig
        if rig is not self._rig:
            self._show("backdrop", scene_of(rig, "backdrop").solids)
            self._rig = rig
        if session.episodes != self._episode:
            self._episode = session.episodes
            self._trails.clear()
        if all(np.isfinite(value).all() for value in vars(state).values()):
            solids, tilt = scene_of(rig, "scene", state)
            self._show("scene", solids + (self._ghosts(state, targets) if targets else []))
            self._show_trails(state)
            if tilt is not None:
                self._root.wxyz = _quaternions(tilt)
