"""Messages and a live status line, printed by a thread since a terminal can stall."""

import collections
import contextlib
import shutil
import sys
import threading
import time
from collections.abc import Callable

Say = Callable[[str], None]


def to_terminal(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class Status:
    """`line` gives the status, which is shown only on a terminal."""

    def __init__(self, show: Say | None) -> None:
        self.line: Callable[[], str] | None = None
        self._show, self._live = show, show is to_terminal and sys.stderr.isatty()
        self._waiting: collections.deque[str] = collections.deque(maxlen=200)
        self._over, self._drawn = threading.Event(), False
        self._thread = threading.Thread(target=self._work, name="status", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def say(self, text: str) -> None:
        self._waiting.append(text)

    def flush(self) -> None:
        """Wait until all that was said is shown. This is not for the loop's thread."""
        while self._waiting and self._show and self._thread.is_alive():
            time.sleep(0.02)

    def close(self) -> None:
        self.line = None
        self._over.set()
        self._thread.join(2.0)

    def _draw(self) -> None:
        line = self.line if self._live else None
        if self._drawn and (self._waiting or not line):
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
        while self._waiting and self._show:
            self._show(self._waiting.popleft())
        if line:
            text = line()[: shutil.get_terminal_size().columns - 1]
            print(f"\r{text}\x1b[K", end="", file=sys.stderr, flush=True)
        self._drawn = bool(line)

    def _work(self) -> None:
        # A connection that has gone must not stop the run from ending properly.
        with contextlib.suppress(OSError, ValueError):
            while not self._over.wait(0.2):
                self._draw()
            self._draw()
