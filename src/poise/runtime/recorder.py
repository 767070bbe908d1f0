"""The log of a run: a folder of CSV tables and raw frames, written so that the loop never waits."""

import collections
import contextlib
import csv
import itertools
import json
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from .calibration import read_stamped
from .loop import Fault
from .sight import is_frame

FORMAT, VERSION = "poise-log", 1
ABOUT = "log.json"
_ROOM_BYTES, _ROW_BYTES = 16_000_000, 1_000
_ROWS_AT_ONCE = 20_000


def new_log_folder(out: Path | None, rig: str) -> Path:
    """Claim `out`, or else the next free `logs/RIG-N`."""
    try:
        if out is not None:
            out.mkdir(parents=True, exist_ok=True)
            if any(out.iterdir()):
                raise Fault(f"{out} exists and is not empty. Give --out a new folder.", "setup")
            return out
        Path("logs").mkdir(exist_ok=True)
        numbers = (path.name.rpartition("-")[2] for path in Path("logs").glob(f"{rig}-*"))
        number = max((int(one) for one in numbers if one.isdecimal()), default=0)
        while True:
            number += 1
            with contextlib.suppress(FileExistsError):
                (folder := Path("logs", f"{rig}-{number}")).mkdir()
                return folder
    except OSError as error:
        raise Fault(
            f"Cannot make {out or 'logs'} for the log: {error.strerror}.", "setup"
        ) from None


class _Table:
    """One CSV file, with a file of raw bytes for each column of frames."""

    def __init__(self, folder: Path, name: str, first: Mapping[str, Any]) -> None:
        self.shapes = {key: np.shape(x) for key, x in first.items() if not is_frame(x)}
        self.frames = {key: x.shape for key, x in first.items() if is_frame(x)}
        self._counts = dict.fromkeys(self.frames, 0)
        self._raw: dict[str, IO[bytes]] = {
            key: (folder / f"{key}.frames").open("wb") for key in self.frames
        }
        self._file = (folder / f"{name}.csv").open("w", newline="", encoding="utf-8")
        self._files: list[IO[Any]] = [*self._raw.values(), self._file]
        self._rows = csv.writer(self._file, lineterminator="\n")
        header = [
            f"{key}[{k}]" if shape else key
            for key, shape in self.shapes.items()
            for k in range(int(np.prod(shape)))
        ]
        self._rows.writerow(header + list(self.frames))

    def write(self, row: Mapping[str, Any]) -> None:
        cells: list[Any] = []
        for key, shape in self.shapes.items():
            if shape:
                cells += np.broadcast_to(row.get(key, np.nan), shape).ravel().tolist()
            else:
                cells.append(row.get(key, "nan"))
        for key, shape in self.frames.items():
            if there := np.shape(row.get(key, 0)) == shape:
                self._raw[key].write(row[key].tobytes())
                self._counts[key] += 1
            cells.append(self._counts[key] - 1 if there else "nan")
        self._rows.writerow([f"{x:.10g}" if isinstance(x, float) else x for x in cells])

    def flush(self) -> None:
        for file in self._files:
            file.flush()

    def close(self) -> None:
        for file in self._files:
            with contextlib.suppress(OSError):
                file.close()


class Recorder:
    """Rows wait in a bounded queue for a thread. When that is full they are dropped and counted."""

    patience = 3.0
    """Seconds that a stalled disk is waited for, outside the loop."""

    def __init__(self, folder: Path, about: Mapping[str, Any]) -> None:
        self.folder, self._about = folder, {"format": FORMAT, "version": VERSION, **about}
        self.error: str | None = None
        self._queue: collections.deque[tuple[str, Any]] = collections.deque()
        self._room, self._sized = _ROOM_BYTES // _ROW_BYTES, set[str]()
        self._tables: dict[str, _Table] = {}
        self._given = self._written = self._refused = self._failed = 0
        self._closing, self._stalled = threading.Event(), False
        self._thread = threading.Thread(target=self._work, name="recorder", daemon=True)
        self._thread.start()

    @property
    def dropped(self) -> int:
        """Once closed, every row that is not known to be in a file."""
        if self._closing.is_set():
            return self._given - self._written
        return self._refused + self._failed

    def record(self, table: str, row: Mapping[str, Any]) -> None:
        """Queue a row, which must not change afterwards. The first sets the table's columns."""
        if table not in self._sized:
            self._sized.add(table)
            size = _ROW_BYTES + sum(getattr(value, "nbytes", 0) for value in row.values())
            self._room = min(self._room, max(_ROOM_BYTES // size, 8))
        self._given += 1
        if len(self._queue) < self._room:
            self._queue.append((table, row))
        else:
            self._refused += 1

    def attach(self, name: str, content: bytes) -> None:
        self._queue.append((name, content))

    def breathe(self) -> None:
        """Let the writer catch up with a simulated clock, in which waiting takes no time."""
        if len(self._queue) > self._room // 2 and not self._stalled:
            until = time.monotonic() + self.patience
            while len(self._queue) > self._room // 4 and not self._stalled:
                time.sleep(0.002)
                self._stalled = time.monotonic() > until

    def close(self, summary: Mapping[str, Any]) -> None:
        self._about["summary"] = dict(summary)
        self._closing.set()
        left = -1
        while self._thread.is_alive() and left != (left := len(self._queue)):
            self._thread.join(self.patience)

    def _describe(self) -> None:
        tables = {n: {"shapes": t.shapes, "frames": t.frames} for n, t in self._tables.items()}
        about = self._about | {"tables": tables, "dropped": self.dropped}
        partial = self.folder / f"{ABOUT}.partial"
        partial.write_text(json.dumps(about, indent=2) + "\n", encoding="utf-8")
        partial.replace(self.folder / ABOUT)

    def _write(self, name: str, row: Any) -> None:
        if isinstance(row, bytes):
            (self.folder / name).write_bytes(row)
            return
        if name not in self._tables:
            self._tables[name] = _Table(self.folder, name, row)
            self._describe()
        self._tables[name].write(row)

    def _drain(self) -> None:
        rows = 0
        try:
            for _ in range(min(len(self._queue), 500)):
                name, row = self._queue.popleft()
                rows += not isinstance(row, bytes)
                # After an error a file may end in half a row, so nothing more is added to it.
                if self.error is None:
                    self._write(name, row)
            for table in self._tables.values() if self.error is None else ():
                table.flush()
        except (OSError, ValueError, TypeError) as error:
            self.error = getattr(error, "strerror", None) or str(error)
        if self.error is None:
            self._written += rows
        else:
            self._failed += rows

    def _work(self) -> None:
        while self._queue or not self._closing.wait(0.05) or self._queue:
            self._drain()
        for table in self._tables.values():
            table.close()
        with contextlib.suppress(OSError):
            self._describe()


@dataclass(frozen=True)
class Log:
    """Get one from `read_log`. `about` is the content of its `log.json`."""

    folder: Path
    about: dict[str, Any]

    def table(self, name: str = "steps") -> dict[str, np.ndarray]:
        """An array for each signal, with a row a step. That of a camera counts its `frames`."""
        described, file = self.about.get("tables", {}).get(name), self.folder / f"{name}.csv"
        if described is None or not file.is_file():
            raise Fault(f"{self.folder} has no table '{name}'.", "setup")
        shapes = described["shapes"] | dict.fromkeys(described["frames"], ())
        ends = list(itertools.accumulate(int(np.prod(shape)) for shape in shapes.values()))
        found: dict[str, list[np.ndarray]] = {key: [] for key in shapes}
        with file.open(encoding="utf-8-sig", errors="replace") as text:
            # A run that was killed may have left half a line.
            lines, first = csv.reader(line for line in text if line.endswith("\n")), 1
            while (rows := list(itertools.islice(lines, _ROWS_AT_ONCE))) or first:
                if not rows or any(len(row) != ends[-1] for row in rows):
                    message = f"{file} is damaged: its lines do not have {ends[-1]} cells each."
                    raise Fault(message, "setup")
                cells, first = np.array(rows, object)[first:], 0
                for (key, shape), part in zip(
                    shapes.items(), np.hsplit(cells, ends[:-1]), strict=True
                ):
                    try:
                        part = part.astype(float)
                    except ValueError:
                        part = part.astype(str)
                    found[key].append(part.reshape(len(cells), *shape))
        return {key: np.concatenate(parts) for key, parts in found.items()}

    def frames(self, camera: str, table: str = "steps") -> np.ndarray:
        shape = self.about["tables"][table]["frames"][camera]
        raw = np.memmap(self.folder / f"{camera}.frames", np.uint8, "r")
        return raw[: len(raw) - len(raw) % np.prod(shape)].reshape(-1, *shape)


def read_log(folder: str | Path) -> Log:
    return Log(Path(folder), read_stamped(Path(folder, ABOUT), FORMAT, VERSION))
