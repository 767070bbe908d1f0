"""What the benchmarks share."""

import os
import platform
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]


class Timed(NamedTuple):
    output: str
    seconds: float
    megabytes: float
    first_physical: float | None
    """Seconds until a line of progress held a physical quantity."""


def timed(*words, cache, folder=None) -> Timed:
    """Run Python with these arguments and this compilation cache, in a process of its own."""
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)}
    with tempfile.TemporaryFile("w+") as output:
        began, first, said = time.monotonic(), None, []
        command = [sys.executable, *map(str, words)]
        process = subprocess.Popen(
            command, stdout=output, stderr=subprocess.PIPE, text=True, env=environment, cwd=folder
        )
        for line in process.stderr:
            said.append(line)
            if first is None and "At rest" in line:
                first = time.monotonic() - began
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - began
        if status:
            sys.exit("".join(said))
        output.seek(0)
        return Timed(output.read(), seconds, usage.ru_maxrss / 1024, first)


def heading(title, *columns):
    print(f"\n{title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def machine():
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, JAX {version('jax')}")
