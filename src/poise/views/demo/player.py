"""The demo's loop: it keeps a session to the clock, and changes controllers while that runs."""

import math
import queue
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from poise.core.errors import PoiseError, explain
from poise.evaluation.comparison import Entrant
from poise.runtime import Fault
from poise.views.demo.drivers import Driver, ManualDriver, driver_for
from poise.views.demo.record import Summary
from poise.views.demo.session import Session

MANUAL = "manual"
FRAME = 1 / 30
"""Seconds between turns of the loop."""
_MOST_BEHIND = 0.25
"""Seconds of lateness that are caught up. Any more is dropped, and the simulation runs slow."""
_LINGER = 1.0
"""Seconds for which an episode's end stays on show."""


def _reason(error: BaseException) -> str:
    return str(error) if isinstance(error, PoiseError | Fault) else explain(error)


class Player:
    """Only one thread may call it, except for `ask`."""

    def __init__(
        self,
        session: Session,
        makers: Mapping[str, Callable[[], Entrant]],
        progress: Callable[[str], None],
    ) -> None:
        self.session, self._makers, self.names = session, makers, [*makers, MANUAL]
        self._progress = progress
        self.manual = ManualDriver(session.problem.simulator.rest.command)
        self.current: str | None = None
        self.awaited: str | None = None
        """The controller that takes over once it is designed and compiled."""
        self.message: str | None = None
        """For the person: what was refused, or went wrong."""
        self.error: str | None = None
        self.paused, self.speed = False, 1.0
        self.changes = 0
        """A count that rises whenever there is something new to show."""
        self.worker = ThreadPoolExecutor(2, "poise-demo")  # so that a long design blocks no other
        self._drivers: dict[str, Future[Driver]] = {}
        self._asked: queue.SimpleQueue[Callable[[], Any]] = queue.SimpleQueue()
        self._owed = self._lingered = 0.0
        self._began: float | None = None

    @property
    def lead(self) -> float:
        """Seconds by which the simulation is ahead of the clock: up to one decision."""
        return max(-self._owed, 0.0)

    def ask(self, action: Callable[[], Any]) -> None:
        """Have the loop do something at its next turn."""
        self._asked.put(action)

    def _prepared(self, name: str) -> Driver:
        session = self.session
        resting = session.problem.simulator.rest.command
        driver = self.manual if name == MANUAL else driver_for(self._makers[name](), resting)
        driver.compile(session.plant_for(driver), session.world)
        return driver

    def _driver(self, name: str) -> Future[Driver]:
        if name not in self._drivers:
            self._drivers[name] = self.worker.submit(self._prepared, name)
        return self._drivers[name]

    def choose(self, name: str) -> None:
        """The present controller carries on until this one is ready."""
        self._driver(name)
        self.awaited = name
        self._progress(f"Preparing {name}")

    def _hand_over(self) -> None:
        name, session = self.awaited, self.session
        assert name is not None
        self.awaited, self.changes = None, self.changes + 1
        if error := self._driver(name).exception():
            self._give_up(name, error)
            return
        if name == MANUAL and session.driver:  # from where the controller left off
            held = [n for n, one in session.rig.actuators.items() if one.mode == "absolute"]
            applied = {name: np.asarray(session.world.applied[name]) for name in held}
            self.manual.give(session.problem.simulator.rest.command | applied)
        session.use(self._drivers[name].result(), home=name != MANUAL)
        self.current = name
        self._progress(f"Running {name}")

    def _give_up(self, name: str, error: BaseException) -> None:
        """Choosing it again makes it afresh, so a mended file gets another try."""
        self.message = self.error = f"{name} stopped: {_reason(error)}"
        del self._drivers[name]
        if self.session.driver is None and name != MANUAL:
            self.paused = True
            self.make_safe()
            self.awaited = self.awaited or MANUAL

    def make_safe(self) -> None:
        """Set the manual commands to those for after a fault."""
        applied = self.session.world.applied
        for name, one in self.session.rig.actuators.items():
            safe = applied[name] if one.safe == "hold" else np.full(one.shape, one.safe)
            self.manual.give({name: safe})

    def _advance(self, count: int) -> int:
        self._began, self.changes = self._began or time.monotonic(), self.changes + 1
        try:
            return self.session.advance(count)
        except (Exception, SystemExit) as error:
            self.session.driver = None
            self._give_up(str(self.current), error)
            return 0

    def begin(self, *, new: bool) -> None:
        self._owed = self._lingered = 0.0
        self.session.begin(new=new)

    def step(self) -> None:
        """Pause, after one more decision."""
        self.paused, self._owed = True, 0.0
        if self.session.ending:
            self.begin(new=True)
        elif self.session.driver:
            self._advance(1)

    def _do(self, action: Callable[[], Any]) -> None:
        self.changes += 1
        try:
            action()
        except Exception as error:
            self.message = _reason(error)

    def turn(self, elapsed: float) -> None:
        """Do what was asked, and simulate the seconds that have `elapsed` on the clock."""
        while not self._asked.empty():
            self.message = None
            self._do(self._asked.get())
        if self.awaited and self._driver(self.awaited).done():
            self._hand_over()
        session = self.session
        if self.paused or not session.driver:
            return
        self.changes += 1
        self._owed = min(self._owed + elapsed * self.speed, _MOST_BEHIND * self.speed)
        if session.ending:
            self._owed, self._lingered = min(self._owed, 0.0), self._lingered + elapsed
            if self._lingered >= _LINGER:
                self._do(lambda: self.begin(new=True))
            return
        deadline, period = time.monotonic() + 2 * FRAME, session.plant.period
        while self._owed > 1e-9 and session.driver and not session.ending:
            self._owed -= period * self._advance(math.ceil(self._owed / period - 1e-9))
            if time.monotonic() > deadline:  # a slow controller must not freeze the page
                break

    def run(self, steps: int) -> None:
        """That many decisions with no clock, or as many as the controller gets through."""
        if self.awaited:
            self._hand_over()
        session, last = self.session, self.session.record.steps + steps
        while session.driver and session.record.steps < last:
            if session.ending:
                self.begin(new=True)
            self._advance(last - session.record.steps)

    def summary(self) -> Summary:
        session, record = self.session, self.session.record
        wall = time.monotonic() - self._began if self._began else 0.0
        units = {name: session.problem.unit(name) for name in session.task.goals}
        counts = record.steps, record.seconds, wall, session.episodes, dict(record.endings)
        return Summary(self.current, *counts, *record.means(), units, self.error)

    def close(self) -> None:
        self.worker.shutdown(wait=False, cancel_futures=True)
