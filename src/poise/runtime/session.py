"""An armed rig with a person beside it, for calibrations and experiments."""

import concurrent.futures
import os
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from .sitting import Sitting

Result = TypeVar("Result")
Ask = Callable[[str], str]


def has_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def ask_terminal(text: str) -> str:
    """A line that is typed; nothing if there is no terminal."""
    if not has_terminal():
        return ""
    print(text, end=" ", file=sys.stderr, flush=True)
    # Python aborts if it ends while a thread is waiting in `input`.
    return os.read(sys.stdin.fileno(), 1024).decode(errors="replace").strip()


class Session:
    """Every step is logged, under the present `phase` and `episode`, and with the `notes`."""

    def __init__(self, sitting: Sitting, ask: Ask, notes: Mapping[str, Any] | None = None) -> None:
        self.notes = dict(notes or {})
        self._sitting, self._ask, self.bench = sitting, ask, sitting.bench
        self.clock, self.period, self.manifest = (
            sitting.clock,
            sitting.period,
            sitting.bench.manifest,
        )
        self.say = sitting.status.say
        self.phase, self.episode = "homing", 0
        self.bench.arm()
        self._read()
        while not self.bench.home():
            self._end_step(self.bench.safe_commands)
        self._read()
        self.bench.count(self.readings)
        self.phase = "calibrating"

    def _read(self) -> None:
        for guard in self.bench.guards:  # probes may well move nothing that is seen
            guard.forget()
        self.time = self._sitting.time
        self.readings, self._lost = self.bench.read()

    def _end_step(self, applied: Mapping[str, Any]) -> None:
        row = {"time": self.time, "phase": self.phase, "episode": self.episode}
        row |= self.readings | dict(applied) | self.notes
        drives = () if self.bench.board else self.bench.drives.items()
        row |= {f"{name}.target": drive.position for name, drive in drives if drive.reach}
        self._sitting.end_step(row, found=not self._lost)
        self._read()

    def step(self, commands: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Carry out commands, by default the safe ones, and give the readings a period later."""
        if self.bench.board:
            self.bench.board.write(self.bench.references)
            self._end_step({})
        else:
            self._end_step(self.bench.write(self.bench.safe_commands | dict(commands or {})))
        return self.readings

    def wait(self, seconds: float) -> dict[str, Any]:
        for _ in range(max(round(seconds / self.period), 1)):
            self.step()
        return self.readings

    def meanwhile(self, work: Callable[[], Result]) -> Result:
        """Do something slow while the loop goes on, so that no watchdog trips."""
        if self.clock.simulated:
            return work()
        future: concurrent.futures.Future[Result] = concurrent.futures.Future()

        def do() -> None:
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

        # A daemon, since it may be waiting for a key when a fault ends the run.
        threading.Thread(target=do, daemon=True).start()
        while not future.done():
            self.step()
        return future.result()

    def ask(self, text: str) -> str:
        def after_the_messages() -> str:
            self._sitting.status.flush()
            return self._ask(text)

        return self.meanwhile(after_the_messages)

    def place(self, text: str) -> None:
        """Prompt for putting the ball in its place. A twin puts it there itself."""
        self.say(text)
        self.episode += 1
        for begin in self.bench.having("begin"):
            begin(calm=True)
        self._read()
