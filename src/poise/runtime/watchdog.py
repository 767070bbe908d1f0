"""A thread that ends a step which never returns."""

import math
import signal
import threading
import time
from collections.abc import Callable
from typing import Any

from .loop import Fault

_GRACE = 0.1


class Watchdog:
    """Call `feed` before each step. One that takes over `patience` seconds is interrupted with the
    fault "hung"; if it cannot be, `safe` is called from here."""

    def __init__(self, patience: float, safe: Callable[[], None]) -> None:
        self._patience, self._safe, self._due = patience, safe, math.inf
        self._over, self._loop = threading.Event(), threading.current_thread()
        self._signals = self._loop is threading.main_thread() and hasattr(signal, "pthread_kill")
        self._thread = threading.Thread(target=self._watch, name="watchdog", daemon=True)
        self._fault: Fault | None = None

    def __enter__(self) -> "Watchdog":
        if self._signals:
            self._before = signal.signal(signal.SIGUSR1, self._interrupt)
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._over.set()
        self._thread.join(1.0)
        if self._signals:
            signal.signal(signal.SIGUSR1, self._before)

    def feed(self) -> None:
        if self._fault:
            raise self._fault
        self._due = time.monotonic() + self._patience

    def _interrupt(self, *arguments: Any) -> None:
        if self._fault and not self._over.is_set():
            raise self._fault

    def _watch(self) -> None:
        while not self._over.wait(min(self._patience / 4, 0.1)):
            if time.monotonic() > self._due:
                self._fault = Fault(f"a step took over {self._patience:.3g} s.", "hung")
                if self._signals:
                    signal.pthread_kill(self._loop.ident or 0, signal.SIGUSR1)
                if not self._over.wait(_GRACE):
                    self._safe()
                return
