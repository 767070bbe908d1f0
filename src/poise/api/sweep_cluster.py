"""A sweep's runs as tasks on a Ray cluster, whose machines need share no disk.

A task takes the user's files and any checkpoint with it. It sends the run's folder back as that
changes, so little is lost with a machine.
"""

import functools
import importlib.metadata
import logging
import os
import socket
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from poise.api.sweep_worker import Worker, WorkerLost
from poise.core.errors import InputError, PoiseError

SEND_EVERY = 20.0
"""Seconds."""
Files = dict[str, bytes]


def _changed(folder: Path, seen: dict[str, Any]) -> Files:
    """The files of a run that are not as they were last `seen`, in an order that is safe to write.

    A checkpoint counts on the controllers of finished stages, so it is read before them and written
    after. The record begins a run, and the results end it.
    """
    marks, found = ["results.json", "checkpoint.safetensors"], {}

    def look(name: str) -> None:
        if (path := folder / name).is_file():
            status = path.stat()
            if seen.get(name) != (stamp := (status.st_ino, status.st_mtime_ns, status.st_size)):
                seen[name], found[name] = stamp, path.read_bytes()

    for name in marks:
        look(name)
    for path in sorted(folder.rglob("[!.]*"), key=lambda path: path.name == "run.json"):
        if path.name not in marks and path.suffix != ".partial":
            look(path.relative_to(folder).as_posix())
    return dict(reversed(found.items()))


def _unpack(folder: Path, files: Files) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


@functools.lru_cache(maxsize=1)
def _workplace(sweep: str) -> tuple[Worker, tempfile.TemporaryDirectory[str]]:
    """One of each for all the runs that this process of Ray's does for a sweep."""
    # Ray hides a node's GPUs from a task that has not asked for one. The workers share the first.
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        del os.environ["CUDA_VISIBLE_DEVICES"]
    return Worker(2), tempfile.TemporaryDirectory(prefix="poise-sweep-")


def _remote_run(
    sweep: dict[str, Any], inputs: Files, arguments: dict[str, Any], begun: Files
) -> Iterator[Files | Exception]:
    """On a node: the run's files as they change, and last any error."""
    if (here := importlib.metadata.version("poise")) != sweep["version"]:
        yield PoiseError(f"{socket.gethostname()} has Poise {here}, not {sweep['version']}.")
        return
    worker, scratch = _workplace(sweep["id"])
    # Deep enough that a path such as ../rigs/tank.py stays inside.
    cwd = Path(scratch.name, *["in"] * max((name.count("../") for name in inputs), default=0), "in")
    cwd.mkdir(parents=True, exist_ok=True)
    _unpack(cwd, inputs)
    seen: dict[str, Any] = {}
    with tempfile.TemporaryDirectory(dir=scratch.name) as out, ThreadPoolExecutor(1) as thread:
        _unpack(Path(out), begun)
        _changed(Path(out), seen)
        running = thread.submit(worker.train, arguments, {}, cwd, Path(out))
        try:
            while not wait([running], sweep["send_every"]).done:
                yield _changed(Path(out), seen)
        finally:
            if not running.done() or not worker.alive:
                _workplace.cache_clear()
                worker.close()
        yield _changed(Path(out), seen)
        if isinstance(error := running.exception(), Exception):
            yield error


def _require_listening(address: str) -> None:
    """Ray itself would go on trying for minutes."""
    if address == "auto":
        return
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if parts.scheme or not parts.hostname or not parts.port:
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()
    except ValueError:
        raise InputError(
            f"--address must be auto or HOST:PORT, as `ray start` prints it, not '{address}'."
        ) from None
    except OSError as error:
        raise PoiseError(
            f"No Ray cluster answers at {address}: {error.strerror or error}."
        ) from None


class RayWorkers:
    """Each call of `train` is one task, which takes one of the cluster's CPUs."""

    def __init__(self, address: str, inputs: Files) -> None:
        try:
            import ray
        except ImportError:
            raise InputError(
                "--address needs Ray: install Poise with its extra [cluster]."
            ) from None
        _require_listening(address)
        self._ray, self._joined = ray, not ray.is_initialized()
        try:
            if self._joined:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            raise PoiseError(f"Cannot join the Ray cluster at {address}: {error}") from None
        self._sweep = {"id": os.urandom(8).hex(), "send_every": SEND_EVERY}
        self._sweep["version"] = importlib.metadata.version("poise")
        self._inputs = ray.put(inputs)
        self._task = ray.remote(num_cpus=1, max_retries=0)(_remote_run)
        self._stopped = threading.Event()

    @property
    def cpus(self) -> int:
        return int(self._ray.cluster_resources().get("CPU", 0))

    def _messages(self, arguments: dict[str, Any], begun: Files) -> Iterator[Files | Exception]:
        ray = self._ray
        stream: Any = self._task.remote(self._sweep, self._inputs, arguments, begun)
        try:
            while not self._stopped.is_set():
                if ray.wait([stream], timeout=1.0)[0]:
                    if (sent := next(stream, None)) is None:
                        return
                    yield ray.get(sent)
        except ray.exceptions.RayTaskError as error:
            raise PoiseError(f"on its node, which needs this Poise: {error.cause!r}") from None
        except ray.exceptions.RayError as error:
            raise WorkerLost(f"Ray lost its worker ({type(error).__name__})") from None
        ray.cancel(stream)
        raise PoiseError("the sweep was stopped.")

    def train(self, arguments: dict[str, Any], out: Path) -> None:
        # Not at the top, where they would make every node's process load NumPy for nothing.
        from poise.core.files import write_whole
        from poise.learn.run_folder import claimed

        with claimed(out, resume=True):
            for message in self._messages(arguments, _changed(out, {})):
                if isinstance(message, Exception):
                    raise message
                for name, content in message.items():
                    (out / name).parent.mkdir(exist_ok=True)
                    write_whole(out / name, content)

    def stop(self) -> None:
        self._stopped.set()

    def close(self) -> None:
        if self._joined:
            self._ray.shutdown()
