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
from poise.learn.run_folder import read_run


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


def given_again(given: Mapping[str, Any], stored: Mapping[str, Any]) -> bool:
    """Whether a run is resumed with the recipe, by name, and the settings that it began with."""
    old, recipe = stored["given"], given["recipe"] or "default"
    return (recipe, _plain(given["settings"])) == (old["recipe"] or "default", old["settings"])


def stages_as_stored(recipe: Recipe, stored: Mapping[str, Any]) -> Recipe:
    """A built-in recipe with the settings that it had when a run began, in an earlier Poise."""

    def as_it_was(holder: Any, old: Any) -> Any:
        if not isinstance(holder, Described) or not isinstance(old, dict):
            return holder
        values = {}
        for name, declared in holder.parameters.items():
            if declared.kind is object:
                values[name] = as_it_was(holder.values[name], old.get(name))
            else:
                value = old.get(name, declared.default)
                values[name] = None if value is None else declared.checked(value)
        return holder.replace(values)

    return [as_it_was(stage, stored["identity"]["stages"].get(stage.name)) for stage in recipe]


def read_stored(folder: Path) -> dict[str, Any]:
    """A run's record, with the settings that stages have gained since its release."""
    stored = read_run(folder)
    for stage in stored["identity"].get("stages", {}).values():
        if "critic_width" in stage:
            stage.setdefault("critic_activation", "tanh")
    return stored


def differences(old: Any, new: Any, path: str = "") -> list[str]:
    """A line for each value that is not the same in two records."""
    if isinstance(old, dict) and isinstance(new, dict):
        keys = dict.fromkeys([*old, *new])
        return [d for k in keys for d in differences(old.get(k), new.get(k), f"{path}.{k}")]
    shown = ["present" if isinstance(value, dict) else repr(value) for value in (old, new)]
    return [] if old == new else [f"  {path[1:]}: was {shown[0]}, is now {shown[1]}"]


def require_same(folder: Path, stored: Mapping[str, Any], record: Mapping[str, Any]) -> None:
    if changes := differences(stored["identity"], record["identity"]):
        lines = [f"{folder} cannot be resumed with other settings:", *changes]
        raise InputError("\n".join([*lines, f"It was made by: {stored['command']}"]))
