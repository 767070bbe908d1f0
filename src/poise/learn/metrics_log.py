"""A run's learning curves, as CSV and for TensorBoard."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tensorboardX.proto.event_pb2 import Event
from tensorboardX.record_writer import RecordWriter

from poise.core.errors import PoiseError
from poise.core.files import write_whole


class MetricsLog:
    """It starts from a checkpoint's rows, so a resumed run repeats none and loses none."""

    def __init__(self, folder: Path, rows: Sequence[Mapping[str, Any]]) -> None:
        self.rows = list(rows)
        self._folder, self._written = folder, 0
        self._events: Any = None

    def write(self) -> None:
        text = io.StringIO()
        table = csv.DictWriter(text, list(dict.fromkeys(key for row in self.rows for key in row)))
        table.writeheader()
        table.writerows(self.rows)
        write_whole(self._folder / "metrics.csv", text.getvalue().encode())
        path = self._folder.absolute() / "events.out.tfevents.poise"
        try:
            if self._events is None:
                self._events = RecordWriter(str(path))
                self._events.write(Event(file_version="brain.Event:2").SerializeToString())
            for row in self.rows[self._written :]:
                event = Event(wall_time=row["seconds"], step=row["steps"])
                for key, value in row.items():
                    if isinstance(value, float):
                        event.summary.value.add(tag=key, simple_value=value)
                self._events.write(event.SerializeToString())
            self._events.flush()
        except OSError as error:
            raise PoiseError(f"Cannot write {path}: {error.strerror}.") from None
        self._written = len(self.rows)

    def close(self) -> None:
        if self._events is not None:
            self._events.close()
