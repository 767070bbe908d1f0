"""Exported C, compiled for this computer and called from Python."""

import ctypes
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from poise.core.errors import PoiseError
from poise.core.layout import Layout, size_of, unpack
from poise.runtime.bundle import Exported
from poise.runtime.loop import Fault


def compiler() -> list[str] | None:
    """The command in `CC`, or else `cc`, if there is such a program."""
    words = shlex.split(os.environ.get("CC") or "cc")
    return words if shutil.which(words[0]) else None


class CLibrary(Exported):
    """`files` are `NAME.h` and `NAME.c`."""

    def __init__(self, manifest: Mapping[str, Any], files: Mapping[str, str]) -> None:
        super().__init__(manifest)
        name = Path(next(iter(files))).stem
        size = (
            f'#include "{name}.c"\nlong poise_size(void) {{ return sizeof({name}_controller); }}\n'
        )
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            for file, text in {**files, "whole-library.c": size}.items():
                Path(folder, file).write_text(text)
            flags = [
                "-std=c99",
                "-O2",
                "-shared",
                "-fPIC",
                "whole-library.c",
                "-o",
                "library.so",
                "-lm",
            ]
            built = subprocess.run(
                [*(compiler() or ["cc"]), *flags], cwd=folder, capture_output=True, text=True
            )
            if built.returncode:
                raise PoiseError(f"The exported C does not compile here:\n{built.stderr[:2000]}")
            library = ctypes.CDLL(str(Path(folder, "library.so")))
        self._init, self._step, self._self_test = (
            library[f"{name}_{f}"] for f in ("init", "step", "self_test")
        )
        for function in (self._init, self._step, self._self_test):
            function.restype = ctypes.c_bool
        self._commands: Layout = tuple(
            (n, tuple(one["shape"])) for n, one in manifest["commands"].items()
        )
        self._state = np.zeros(
            library.poise_size() // 4 + 1, np.float32
        )  # it begins with `applied`
        self._signals = np.zeros(
            size_of(tuple((n, one["shape"]) for n, one in manifest["signals"].items())), np.float32
        )
        self._results = np.zeros(size_of(self._commands), np.float32)
        self._pointers = [
            ctypes.c_void_p(x.ctypes.data) for x in (self._state, self._signals, self._results)
        ]
        self.reset()

    def self_test(self) -> bool:
        passed = bool(self._self_test(self._pointers[0]))
        self.reset()
        return passed

    def reset(self) -> None:
        self._init(self._pointers[0], ctypes.c_float(self.period))
        self.applied = unpack(self._state[: len(self._results)].copy(), self._commands)

    def step(self, **signals: Any) -> dict[str, Any]:
        self._signals[:] = np.concatenate(
            [signals[name] for name in self.manifest["signals"]], None
        )
        self._state[: len(self._results)] = np.concatenate(
            [self.applied[n] for n, _ in self._commands], None
        )
        if not self._step(*self._pointers):
            raise Fault("a signal or a command was not finite.")
        self.applied = commands = unpack(self._results.copy(), self._commands)
        return dict(commands)
