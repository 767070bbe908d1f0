"""A twin in its own process, known to the outside only as a camera and as step/dir drivers.

Its motors move by the rising edges that come down a pipe, and by nothing else.
"""

import collections
import contextlib
import json
import math
import os
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import numpy as np

from .calibration import View
from .cameras import CHANNELS
from .loop import Fault
from .objects import named_object
from .pins import EDGE, Pins
from .sight import framed
from .twin import Episode, Twin
from .twin_device import ticks_due


def encoded(message: Any) -> bytes:
    return json.dumps(message, default=lambda value: {"array": np.asarray(value).tolist()}).encode()


def decoded(content: bytes) -> Any:
    return json.loads(
        content, object_hook=lambda x: np.array(x["array"]) if x.keys() == {"array"} else x
    )


class Drivers:
    """Step/dir drivers, which count rising edges while they are enabled."""

    def __init__(self, pins: Pins, flips: list[bool], wire: int) -> None:
        self._pins, self._flips, self._wire = pins, flips, wire
        self._edges: collections.deque[tuple[Any, ...]] = collections.deque()
        self._levels, self._rest = {pins.enable: int(pins.enable is not None)}, b""
        self._steps = np.zeros(len(pins.step))
        os.set_blocking(wire, False)

    def listen(self) -> bool:
        """Take in all that is on the wire, and say whether it is still connected."""
        with contextlib.suppress(BlockingIOError):
            while content := os.read(self._wire, 1 << 16):
                content = self._rest + content
                whole = len(content) - len(content) % EDGE.size
                self._edges.extend(EDGE.iter_unpack(content[:whole]))
                self._rest = content[whole:]
            return False
        return True

    def steps_by(self, time: float) -> np.ndarray:
        pins, levels = self._pins, self._levels
        while self._edges and self._edges[0][0] <= time:
            _, pin, level = self._edges.popleft()
            if level > levels.get(pin, 0) and pin in pins.step and not levels[pins.enable]:
                motor = pins.step.index(pin)
                forwards = bool(levels.get(pins.direction[motor])) != self._flips[motor]
                self._steps[motor] += 1 if forwards else -1
            levels[pin] = level
        return self._steps


class World:
    """Each public method answers one kind of request, at the time that is given with it."""

    def __init__(self, twin: Twin, drivers: Drivers, step: float, view: View, tilt: Any) -> None:
        self._twin, self._drivers, self._step, self._view = twin, drivers, step, view
        self._downhill, self._began = np.sin(np.radians(tilt)), math.nan

    def _reach(self, time: float) -> None:
        twin = self._twin
        for _ in range(ticks_due(twin, time - self._began)):
            twin.follow(self._step * self._drivers.steps_by(self._began + twin.time + twin.period))
            twin.advance(twin.period)

    def restart(self, time: float, **episode: Any) -> None:
        twin = self._twin
        if math.isnan(self._began):
            twin.reset(Episode(**episode))
            twin.follow(self._step * self._drivers.steps_by(time))
        else:
            self._reach(time)
            twin.restart(Episode(**episode))
        down = np.array([*self._downhill, -math.sqrt(1 - self._downhill @ self._downhill)])
        twin.model.opt.gravity, self._began = np.linalg.norm(twin.model.opt.gravity) * down, time

    def truth(self, time: float) -> Any:
        self._reach(time)
        return self._twin.truth()

    def frame(self, time: float, size: list[int], format: str) -> bytes:
        """The shorter side spans the model's field of view."""
        self._reach(time)
        (width, height), side, angles = size, max(size), self._twin.model.camera("camera").fovy
        own = angles[0]
        spread = math.tan(math.radians(own / 2)) * side / min(size) / self._view.zoom
        angles[0] = math.degrees(2 * math.atan(spread))
        picture = self._twin.picture("image", (side, side))
        angles[0] = own
        picture = framed(picture, (height, width), View(self._view.turn))
        planes = {"RGB"[k]: picture[..., k] for k in range(3)} | {
            "X": np.full_like(picture[..., 0], 255)
        }
        return np.dstack([planes[channel] for channel in CHANNELS[format]]).tobytes()


def main(
    socket: int,
    wire: int,
    model: list[str],
    pins: list[Any],
    flips: list[bool],
    step: float,
    view: list[float],
    tilt: list[float],
) -> None:
    host, drivers = Connection(socket), Drivers(Pins(*pins), flips, wire)
    twin: Twin | None = None
    sources: list[Any] = [host, wire]
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            asked = host in wait(sources)
            if wire in sources and not drivers.listen():
                sources.remove(wire)
            if not asked:
                continue
            request, arguments = decoded(host.recv_bytes())
            try:
                if twin is None:
                    twin = named_object(model[0], Path(model[1]))()
                    world = World(twin, drivers, step, View(*view), tilt)
                answer = getattr(world, request)(**arguments)
                reply = b"b" + answer if isinstance(answer, bytes) else b"j" + encoded(answer)
            except Fault as fault:
                reply = b"f" + encoded([str(fault), fault.name])
            host.send_bytes(reply)
    if twin is not None:
        twin.close()
