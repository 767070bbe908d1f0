"""As much of gpiod 2 as the runtime uses. A chip is a file that holds its label, and each level
that is set on it is added to that file's name plus ".levels"."""

import time
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

from .line import Bias, Direction, Value


@dataclass(kw_only=True)
class LineSettings:
    direction: Direction = Direction.AS_IS
    bias: Bias = Bias.AS_IS
    active_low: bool = False
    output_value: Value = Value.INACTIVE


class Chip:
    def __init__(self, path):
        self._label = Path(path).read_text()

    def __enter__(self):
        return self

    def __exit__(self, exc_type, exc_value, traceback):
        pass

    def get_info(self):
        return SimpleNamespace(label=self._label)


class LineRequest:
    def __init__(self, path, settings):
        self._file, self._settings = Path(f"{path}.levels").open("a", buffering=1), settings  # noqa: SIM115

    def set_values(self, values):
        for line, value in values.items():
            assert self._settings[line].direction is Direction.OUTPUT
            self._file.write(f"{time.monotonic()} {line} {value.value}\n")

    def get_values(self, lines=None):
        assert all(self._settings[line].direction is Direction.INPUT for line in lines)
        return [Value.ACTIVE for _ in lines]

    def release(self):
        self._file.write(f"{time.monotonic()} -1 0\n")
        self._file.close()


def request_lines(path, config, consumer=None, event_buffer_size=None, output_values=None):
    Chip(path)
    settings = {
        line: one
        for key, one in config.items()
        for line in ([key] if isinstance(key, int) else key)
    }
    request = LineRequest(path, settings)
    outputs = {
        line: x.output_value for line, x in settings.items() if x.direction is Direction.OUTPUT
    }
    request.set_values(outputs)
    return request
