"""The host loop: read, decide, limit and write, on a clock."""

import math
import time
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np


class Device(Protocol):
    """A rig as the loop sees it."""

    def read(self) -> Mapping[str, Any]:
        """The newest measurements and references, by name."""

    def write(self, commands: Mapping[str, Any]) -> None:
        """Carry out commands, by name."""

    def safe(self) -> None:
        """Put every actuator in its safe state."""


class HostController(Protocol):
    """A controller that keeps its own memory.

    If it has a `period`, the loop refuses any other. If it has `applied`, the loop sets that to the
    commands that it carried out.
    """

    def reset(self) -> None: ...

    def step(self, **signals: Any) -> Mapping[str, Any]: ...


class Clock(Protocol):
    simulated: bool

    def now(self) -> float: ...

    def sleep_until(self, deadline: float) -> None: ...


class RealClock:
    """Time that every process on this computer shares."""

    simulated = False
    now = staticmethod(time.monotonic)

    def sleep_until(self, deadline: float) -> None:
        if (left := deadline - time.monotonic()) > 0:
            time.sleep(left)


class SimulatedClock:
    """Time that passes only when it is waited for. Each of `followers` is then told the time."""

    simulated = True

    def __init__(self) -> None:
        self._now = 0.0
        self.followers: list[Callable[[float], None]] = []

    def now(self) -> float:
        return self._now

    def sleep_until(self, deadline: float) -> None:
        self._now = max(self._now, deadline)
        for follow in self.followers:
            follow(self._now)


class Schedule:
    """Absolute deadlines, a period apart. A missed one is skipped, not caught up."""

    def __init__(self, clock: Clock, period: float) -> None:
        self._clock, self._period, self.began = clock, period, clock.now()
        self.steps = self.missed = self.late_in_a_row = 0

    def wait(self) -> None:
        """End a step, and sleep until the next is due."""
        self.steps += 1
        missed = math.ceil((self._clock.now() - self.began) / self._period - 1e-6) - self.steps
        self.late_in_a_row = self.late_in_a_row + 1 if missed > self.missed else 0
        self.missed = max(self.missed, missed)
        self._clock.sleep_until(self.began + (self.steps + self.missed) * self._period)


class Fault(Exception):
    """A controller cannot be run, or its command cannot be carried out. `name` is the kind."""

    def __init__(self, message: str, name: str = "controller") -> None:
        super().__init__(message)
        self.name = name


def require_period(own: float | None, period: float) -> None:
    if own is not None and not math.isclose(own, period, rel_tol=1e-4):
        raise Fault(f"the controller was made for a period of {own:g} s, not {period:g} s.")


def limited(name: str, command: Any, low: float, high: float) -> Any:
    if type(command) is float and low <= command <= high:
        return command
    values = np.asarray(command, float)
    if not (np.isfinite(values).all() if values.ndim else math.isfinite(values)):
        raise Fault(f"the command {name} was {command}.")
    return values.clip(low, high) if values.ndim else min(max(float(values), low), high)


def run_loop(
    device: Device,
    controller: HostController,
    *,
    period: float,
    limits: Mapping[str, tuple[float, float]],
    clock: Clock,
    until: Callable[[], bool],
) -> tuple[int, int]:
    """Run a controller from reset `until` told to stop; returns the steps and the missed deadlines.

    Commands are limited here, outside the controller. However the loop ends, it leaves the device
    safe.
    """
    try:
        require_period(getattr(controller, "period", None), period)
        controller.reset()
        schedule = Schedule(clock, period)
        while not until():
            wanted = controller.step(**device.read())
            commands = {name: limited(name, wanted[name], *span) for name, span in limits.items()}
            device.write(commands)
            if hasattr(controller, "applied"):
                controller.applied = commands
            schedule.wait()
    finally:
        device.safe()
    return schedule.steps, schedule.missed
