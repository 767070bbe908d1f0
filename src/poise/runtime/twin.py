"""A MuJoCo model behind the device interface, to try controllers on before a bench."""

import abc
import collections
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .loop import Fault


@dataclass(frozen=True)
class Episode:
    """All that a twin needs to repeat one of the simulator's episodes."""

    parameters: Mapping[str, Any]
    """Of the rig and the task, by name."""
    state: Mapping[str, Any]
    """The start, as the rig's state variables."""
    kicks: Sequence[tuple[float, Mapping[str, Any]]] = ()
    """In order: a time, and what is added to state variables then."""
    tables: Mapping[str, Any] = field(default_factory=dict)


def words(*numbers: Any) -> str:
    """Numbers and arrays as the value of an MJCF attribute."""
    return " ".join(f"{number:.9g}" for number in np.hstack(numbers))


def load_mujoco() -> Any:
    """MuJoCo, set to render in software where there is no display."""
    if sys.platform == "linux" and not os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}:
        os.environ.setdefault("MUJOCO_GL", "osmesa")
    try:
        import mujoco
    except (ImportError, AttributeError, RuntimeError) as error:
        raise Fault(
            f"MuJoCo cannot start ({error}). Without a display it needs OSMesa: on Debian, "
            "`apt install libosmesa6`.",
            "twin",
        ) from None
    return mujoco


class Twin(abc.ABC):
    """A device whose time passes only in `advance`, and which can tell its true state.

    A subclass gives the model, and says how its variables stand for the rig's.
    """

    substeps = 4
    """MuJoCo's steps in one of the rig's ticks."""

    def __init__(self) -> None:
        self.mujoco = load_mujoco()
        self._text: str | None = None
        self._renderers: dict[tuple[int, int], Any] = {}

    @abc.abstractmethod
    def compile(self, episode: Episode) -> str:
        """The model's MJCF, or the path of a file of it."""

    @abc.abstractmethod
    def place(self, episode: Episode) -> None:
        """Put `data` in the episode's first state."""

    @abc.abstractmethod
    def drive(self) -> None:
        """Set the controls for the next tick."""

    def kick(self, change: Mapping[str, Any]) -> None:
        raise Fault(f"{type(self).__name__} cannot be kicked.", "twin")

    @abc.abstractmethod
    def read(self) -> Mapping[str, Any]:
        """Each sensor without its noise; in place of one that has a detector, its camera."""

    @abc.abstractmethod
    def write(self, commands: Mapping[str, Any]) -> None: ...

    @abc.abstractmethod
    def safe(self) -> None: ...

    @abc.abstractmethod
    def truth(self) -> Mapping[str, Any]:
        """The rig's state variables. Any left out are taken from the rig's own equations."""

    def reset(self, episode: Episode) -> None:
        self.parameters, self.period = episode.parameters, episode.parameters["period"]
        if (text := self.compile(episode)) != self._text:
            self.close()
            models = self.mujoco.MjModel
            try:
                self.model = (models.from_xml_string if "<" in text else models.from_xml_path)(text)
            except ValueError as error:
                raise Fault(f"the twin's model cannot be used: {error}", "twin") from None
            self.model.opt.timestep = self.period / self.substeps
            self.data, self._then = (self.mujoco.MjData(self.model) for _ in range(2))
            self._text = text
        self.mujoco.mj_resetData(self.model, self.data)
        self.place(episode)
        self.mujoco.mj_forward(self.model, self.data)
        self._ticks, self._kicks = 0, collections.deque(episode.kicks)
        longest = max(x or 0 for name, x in self.parameters.items() if name.endswith("delay"))
        self._past: Any = collections.deque(
            [self.data.qpos.copy()], int(2 * longest / self.period) + 2
        )

    def restart(self, episode: Episode) -> None:
        """Begin another episode on a bench, where the actuators stay as they are if they can."""
        self.reset(episode)

    def follow(self, positions: np.ndarray) -> None:
        """Have the motors reach these positions in the next tick, whatever was written."""
        raise Fault(f"{type(self).__name__} has no motors that steps could turn.", "setup")

    @property
    def time(self) -> float:
        return float(self._ticks * self.period)

    def advance(self, seconds: float) -> None:
        for _ in range(round(seconds / self.period)):
            while self._kicks and self._kicks[0][0] < self.time + self.period / 2:
                self.kick(self._kicks.popleft()[1])
            self.drive()
            self.mujoco.mj_step(self.model, self.data, self.substeps)
            self._ticks += 1
            self._past.appendleft(self.data.qpos.copy())

    def as_seen_by(self, sensor: str) -> Any:
        """MuJoCo's data, with the positions of as long ago as that sensor is late."""
        late = self.parameters["delay"] + (self.parameters.get(f"{sensor}.delay") or 0.0)
        whole, part = divmod(late / self.period, 1)
        newer, older = (self._past[min(int(whole) + k, len(self._past) - 1)] for k in (0, 1))
        self._then.qpos = newer + part * (older - newer)
        self.mujoco.mj_kinematics(self.model, self._then)
        self.mujoco.mj_comPos(self.model, self._then)
        self.mujoco.mj_camlight(self.model, self._then)
        return self._then

    def picture(self, sensor: str, size: tuple[int, int], *, depth: bool = False) -> Any:
        """What the model's camera called "camera" sees, as bytes. With `depth`, as floats with
        metres as a fourth channel."""
        if size not in self._renderers:
            screen = self.model.vis.global_
            screen.offheight, screen.offwidth = np.maximum(
                size, (screen.offheight, screen.offwidth)
            )
            self._renderers[size] = self.mujoco.Renderer(self.model, *size)
        renderer = self._renderers[size]
        renderer.update_scene(self.as_seen_by(sensor), "camera")
        colour = renderer.render()
        if not depth:
            return colour
        # The depth buffer is still there, so the scene need not be drawn again.
        raw, near, far = (
            np.empty(size, np.float32),
            self.model.vis.map.znear,
            self.model.vis.map.zfar,
        )
        self.mujoco.mjr_readPixels(None, raw, renderer._rect, renderer._mjr_context)
        metres = self.model.stat.extent * near * far / (near + raw[::-1] * (far - near))
        return np.dstack([colour, metres])

    def close(self) -> None:
        while self._renderers:
            self._renderers.popitem()[1].close()
