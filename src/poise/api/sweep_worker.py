"""A process that trains one run after another, and the handle by which a sweep drives it.

They speak in lines of JSON. The process saves and ends when its input closes, so it does not
outlive a sweep that was killed.
"""

import _thread
import contextlib
import gc
import hashlib
import json
import os
import queue
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from poise import api
from poise.core.errors import PoiseError, explain

_SECONDS_TO_SAVE = 10.0


class WorkerLost(Exception):
    """A worker died in the middle of a run, which another can resume."""


class Worker:
    """`threads` bounds those of its compiled code."""

    def __init__(self, threads: int) -> None:
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(str(Path(path).resolve()) for path in sys.path),
            # With one thread, XLA can wait for ever on a call to Python, such as a detector's.
            "PJRT_NPROC": str(max(threads, 2)),
            "OPENBLAS_NUM_THREADS": "1",
        }
        self._process: Any = subprocess.Popen(
            [sys.executable, "-Pu", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            start_new_session=True,
        )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def train(
        self, arguments: dict[str, Any], inputs: dict[str, str], cwd: Path, out: Path
    ) -> None:
        """Finish a run in `out`. `inputs` has the digest that each user's file must have."""
        job = {"arguments": arguments, "inputs": inputs, "cwd": str(cwd), "out": str(out)}
        answer = b""
        with contextlib.suppress(OSError, ValueError):
            self._process.stdin.write(json.dumps(job).encode() + b"\n")
            self._process.stdin.flush()
            answer = self._process.stdout.readline()
        if not answer:
            status = self._process.wait()
            if self._process.stdin.closed:
                raise PoiseError("the sweep was stopped.")
            how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
            raise WorkerLost(f"its worker {how}")
        if (error := json.loads(answer)) is not None:
            raise PoiseError(error)

    def dismiss(self) -> None:
        """Tell it to save and end."""
        with contextlib.suppress(OSError):
            self._process.stdin.close()

    def close(self) -> None:
        self.dismiss()
        try:
            self._process.wait(_SECONDS_TO_SAVE + 1)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._process.stdout.close()


class LocalWorkers:
    """As many processes as there are threads that call `train` at once."""

    def __init__(self, threads: int, cwd: Path, inputs: dict[str, str]) -> None:
        self._threads, self._cwd, self._inputs = threads, cwd, inputs
        self._idle: list[Worker] = []
        self._all: list[Worker] = []
        self._lock, self._stopped = threading.Lock(), False

    def train(self, arguments: dict[str, Any], out: Path) -> None:
        with self._lock:
            if self._stopped:
                raise PoiseError("the sweep was stopped.")
            if not self._idle:
                self._all.append(Worker(self._threads))
            worker = self._idle.pop() if self._idle else self._all[-1]
        try:
            worker.train(arguments, self._inputs, self._cwd, out)
        finally:
            if worker.alive:
                self._idle.append(worker)

    def stop(self) -> None:
        """Make every call of `train` end soon, with its work saved."""
        with self._lock:
            self._stopped = True
        for worker in self._all:
            worker.dismiss()

    def close(self) -> None:
        for worker in self._all:
            worker.close()


def _outcome(arguments: dict[str, Any], inputs: dict[str, str], cwd: str, out: str) -> str | None:
    """Why the run failed, if it did."""
    try:
        from poise.core.compiling import share_gpu

        share_gpu()
        os.chdir(cwd)
        for name, digest in inputs.items():
            if hashlib.sha256(Path(name).read_bytes()).hexdigest() != digest:
                return f"{name} has changed since the sweep began."
        api.train(**arguments, out=out, resume=True, margins=False, report=False)
    except Exception as error:
        return str(error) if isinstance(error, PoiseError) else explain(error)
    return None


def _serve() -> None:
    # The pipes are for the sweep alone: what a user's file prints goes to standard error.
    orders, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    gc.set_threshold(200_000)  # as the command line does
    jobs: queue.SimpleQueue[str] = queue.SimpleQueue()
    busy = threading.Lock()

    def listen() -> None:
        for line in orders:
            jobs.put(line)
        _thread.interrupt_main()
        busy.acquire(timeout=_SECONDS_TO_SAVE)
        os._exit(0)  # all is saved, and taking JAX apart is slow

    with contextlib.suppress(KeyboardInterrupt, BrokenPipeError):
        threading.Thread(target=listen, daemon=True).start()
        while True:
            job = json.loads(jobs.get())
            with busy:
                print(json.dumps(_outcome(**job)), file=answers, flush=True)


if __name__ == "__main__":
    _serve()
