"""The folder that a training run lives in."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from poise.core.errors import InputError
from poise.core.files import (
    PARTIAL,
    read_arrays,
    read_record,
    write_arrays,
    write_record,
    write_whole,
)

_LOCK = ".lock"
KEPT = "policy"
"""The name under which the best learned controller is saved."""


def controller_path(folder: Path, name: str) -> Path:
    return folder / "controllers" / f"{name}.safetensors"


def read_run(folder: Path) -> dict[str, Any]:
    return read_record(
        folder / "run.json", "run", {"identity": dict, "given": dict, "command": str}
    )


class RunFolder:
    """A run's files. Get one from `claimed`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._checkpoint = path / "checkpoint.safetensors"

    @property
    def begun(self) -> bool:
        return (self.path / "run.json").exists()

    def begin(self, record: Mapping[str, Any], source: Path | None) -> None:
        """Write what the run is. The rig's file is copied for the record, and never executed."""
        write_record(self.path / "run.json", "run", record)
        if source is not None:
            write_whole(self.path / "rig.py.txt", source.read_bytes())

    def controller(self, name: str) -> Path:
        path = controller_path(self.path, name)
        path.parent.mkdir(exist_ok=True)
        return path

    def save_checkpoint(self, record: Mapping[str, Any], arrays: list[Any]) -> None:
        write_arrays(self._checkpoint, "checkpoint", record, arrays)

    def load_checkpoint(self) -> tuple[dict[str, Any], list[Any]] | None:
        return read_arrays(self._checkpoint, "checkpoint") if self._checkpoint.exists() else None


@contextmanager
def held(path: Path, kind: str) -> Iterator[None]:
    """Lock a folder for one run or sweep. It must be empty, or have the record of one of those."""
    record = f"{kind}.json"
    try:
        path.mkdir(parents=True, exist_ok=True)
        others = [file for file in path.iterdir() if file.name not in (_LOCK, record + PARTIAL)]
        if others and not (path / record).exists():
            raise InputError(f"{path} holds other files. Give --out a new or empty folder.")
        lock = filelock.FileLock(path / _LOCK, timeout=0)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"Another {kind} is using {path}. Give --out another folder.") from None
    except OSError as error:
        raise InputError(f"Cannot use {path} as the {kind}'s folder: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def claimed(path: Path, *, resume: bool) -> Iterator[RunFolder]:
    """Take a folder for one run. Only a resumed run may find anything in it."""
    with held(path, "run"):
        folder = RunFolder(path)
        if folder.begun and not resume:
            raise InputError(
                f"{path} already holds a run. Add --resume to carry on, or give another --out."
            )
        yield folder


def numbered_runs(rig: str) -> dict[int, Path]:
    """The folders `runs/RIG-1`, `runs/RIG-2` and so on that exist."""
    paths = Path("runs").iterdir() if Path("runs").is_dir() else ()
    tails = ((path.name.removeprefix(f"{rig}-"), path) for path in paths)
    return {int(tail): path for tail, path in tails if tail.isdecimal() and tail != path.name}


def new_run_path(rig: str) -> Path:
    """The next numbered folder, created here so that two runs started together get two."""
    while True:
        path = Path("runs") / f"{rig}-{max(numbered_runs(rig), default=0) + 1}"
        try:
            path.mkdir(parents=True)
        except OSError as error:
            if not path.exists():
                raise InputError(f"Cannot create {path}: {error.strerror}. Give --out.") from None
        else:
            return path
