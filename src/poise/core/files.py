"""Poise's stored files: written whole or not at all, versioned, and checked when read."""

import hashlib
import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from poise.core.errors import InputError, PoiseError

VERSIONS = {"run": 1, "controller": 1, "checkpoint": 1, "results": 1, "fit": 1, "replay": 1}
"""The version of each stored format that this Poise writes."""
VERSIONS |= {"sweep": 1, "sweep-results": 1}
PARTIAL = ".partial"


def write_whole(path: Path, content: bytes) -> None:
    """Replace a file in one step, so that a crash or a full disk leaves the old one."""
    partial = path.with_name(path.name + PARTIAL)
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise PoiseError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        if partial.exists():
            partial.unlink()


def require_new_folder(path: Path) -> None:
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise InputError(f"{path} exists and is not empty. Give --out a new folder.")


def write_folder(path: Path, files: Mapping[str, str | bytes]) -> None:
    """Make a folder with all of its files, or with none."""
    path = path.resolve()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(PARTIAL, f".{path.name}", path.parent) as temporary:
            draft = Path(temporary, "draft")
            for name, content in files.items():
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                (draft / name).write_bytes(
                    content.encode() if isinstance(content, str) else content
                )
            if not path.exists():
                draft.rename(path)
                return
            require_new_folder(path)
            for entry in list(draft.iterdir()):  # the empty folder stays: a shell may be in it
                entry.rename(path / entry.name)
    except OSError as error:
        raise PoiseError(f"Cannot write {path}: {error.strerror}.") from None


def _stamped(kind: str, record: Mapping[str, Any]) -> dict[str, Any]:
    return {"format": f"poise-{kind}", "version": VERSIONS[kind], **record}


def _unstamped(path: Path, kind: str, record: Any) -> dict[str, Any]:
    if not isinstance(record, dict) or record.pop("format", None) != f"poise-{kind}":
        raise InputError(f"{path} is damaged, or is not a Poise {kind} file.")
    version = record.pop("version", None)
    if isinstance(version, int) and version > VERSIONS[kind]:
        raise InputError(
            f"{path} was written by a newer Poise: it has format version {version}, and this one "
            f"reads up to {VERSIONS[kind]}. Upgrade Poise."
        )
    if version != VERSIONS[kind]:
        raise InputError(f"{path} is damaged: its format version is {version!r}.")
    return record


def record_bytes(kind: str, record: Mapping[str, Any]) -> bytes:
    return json.dumps(_stamped(kind, record), indent=2).encode() + b"\n"


def write_record(path: Path, kind: str, record: Mapping[str, Any]) -> None:
    write_whole(path, record_bytes(kind, record))


def read_record(path: Path, kind: str, needs: Mapping[str, type]) -> dict[str, Any]:
    """A JSON file's content, which must have the keys and types in `needs`."""
    try:
        record = _unstamped(path, kind, json.loads(path.read_bytes()))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}.") from None
    for key, wanted in needs.items():
        if not isinstance(record.get(key), wanted):
            raise InputError(f"{path} is damaged: its '{key}' is missing or wrong.")
    return record


def _digest(record: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256(json.dumps(record, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def write_arrays(path: Path, kind: str, record: Mapping[str, Any], arrays: list[Any]) -> None:
    """Store arrays and a record about them as safetensors, whose loading runs no code."""
    named = {str(index): np.array(array, order="C") for index, array in enumerate(arrays)}
    header = _stamped(kind, {**record, "sha256": _digest(record, named)})
    write_whole(path, safetensors.numpy.save(named, {"poise": json.dumps(header)}))


def read_arrays(path: Path, kind: str) -> tuple[dict[str, Any], list[np.ndarray]]:
    if not path.is_file():
        raise InputError(f"{path} is missing.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            record = _unstamped(path, kind, json.loads((file.metadata() or {}).get("poise", "0")))
            named = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, ValueError, TypeError, OSError) as error:
        raise InputError(f"{path} is damaged: {error}.") from None
    if record.pop("sha256", None) != _digest(record, named):
        raise InputError(f"{path} is damaged: its content does not match its checksum.")
    return record, [named[str(index)] for index in range(len(named))]
