"""What a run was asked to be: kept in `run.json`, and held to when it resumes."""

import hashlib
import importlib.metadata
import platform
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from poise.api.loading import Source, task_name
from poise.control.problem import Problem
from poise.core.errors import InputError
from poise.core.parameters import Described
from poise.learn.recipes import Recipe


def _plain(value: Any) -> Any:
    if isinstance(value, Described):
        return _plain(value.values)
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    return getattr(value, "__name__", type(value).__name__)


def command_line(source: Source, given: Mapping[str, Any]) -> str:
    """The command that makes this run, with a settings file's values written out."""
    words = ["poise", "train", str(source.file or source.name)]
    for option in ("task", "recipe", "seed", "steps", "from"):
        if given[option] is not None:
            words += [f"--{option}", str(given[option])]
    for key, value in given["settings"].items():
        words += [
            "--set",
            f"{key}={':'.join(map(str, value)) if isinstance(value, list) else value}",
        ]
    return shlex.join(words)


def run_record(
    source: Source, problem: Problem, recipe: Recipe, given: Mapping[str, Any]
) -> dict[str, Any]:
    identity = {
        "rig": source.name,
        "task": task_name(type(source.task)),
        "rig_file_sha256": source.file
        and hashlib.sha256(Path(source.file).read_bytes()).hexdigest(),
        "seed": given["seed"] or 0,
        "steps": given["steps"],
        "from": given["from"],
        "parameters": {**problem.rig.values, **problem.task.values},
        "vary": problem.ranges,
        "stages": {stage.name: stage for stage in recipe},
    }
    packages = ("poise", "jax", "jaxlib", "equinox", "numpy", "scipy")
    versions = {name: importlib.metadata.version(name) for name in packages}
    return {
        "command": command_line(source, _plain(given)),
        "given": _plain(given),
        "identity": _plain(identity),
        "interface": problem.interface,
        "versions": {"python": platform.python_version(), **versions},
    }


def with_stored(given: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, Any]:
    """The options, with those left out as they were. Python objects must be given again."""
    old = {
        key: x
        for key, x in stored["given"].items()
        if key == "settings" or isinstance(x, str | int)
    }
    return {key: old.get(key, new) if new in (None, {}) else new for key, new in given.items()}


def _differences(old: Any, new: Any, path: str) -> list[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        keys = dict.fromkeys([*old, *new])
        return [d for k in keys for d in _differences(old.get(k), new.get(k), f"{path}.{k}")]
    shown = ["present" if isinstance(value, dict) else repr(value) for value in (old, new)]
    return [] if old == new else [f"  {path[1:]}: was {shown[0]}, is now {shown[1]}"]


def require_same(folder: Path, stored: Mapping[str, Any], record: Mapping[str, Any]) -> None:
    if changes := _differences(stored["identity"], record["identity"], ""):
        lines = [f"{folder} cannot be resumed with other settings:", *changes]
        raise InputError("\n".join([*lines, f"It was made by: {stored['command']}"]))
