"""Settings as people type them: `--set KEY=VALUE`, and TOML files."""

import os
from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

from poise.core.errors import InputError, Problems, unknown
from poise.core.parameters import Parameter, Range
from poise.core.rig import Rig
from poise.core.task import Task
from poise.runtime.loop import Fault
from poise.runtime.options import folded, read_toml

Settings = Mapping[str, Any] | Iterable[str]
"""A mapping, or texts of the form KEY=VALUE."""

VERSION = 1
_VARY = "vary."


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def pairs(settings: Settings, problems: Problems) -> dict[str, Any]:
    """Settings as a flat mapping with dotted keys."""
    given: list[tuple[str, Any]] = []
    if isinstance(settings, Mapping):
        given += _flattened(settings)
    else:
        for text in [settings] if isinstance(settings, str) else settings:
            key, equals, value = text.partition("=")
            if equals and key.strip():
                given.append((key.strip(), value.strip()))
            else:
                problems.add(f"'{text}' is not of the form KEY=VALUE.")
    found: dict[str, Any] = {}
    for key, value in given:
        if key in found and found[key] != value:
            problems.add(f"{key} is given twice, as {found[key]!r} and as {value!r}.")
        found[key] = value
    return found


def read_config(path: str | Path) -> dict[str, Any]:
    try:
        return read_toml(Path(path), VERSION)
    except Fault as fault:
        raise InputError(str(fault)) from None


def gather(config: str | Path | None, settings: Settings, problems: Problems) -> dict[str, Any]:
    """A file's settings, and then the others, which win. A file may name files beside it."""
    from_file = {} if config is None else pairs(read_config(config), problems)
    for key, value in from_file.items():
        beside = Path(config or "").parent / str(value)
        if isinstance(value, str) and beside.suffix and os.path.isfile(beside):  # noqa: PTH113
            from_file[key] = str(beside)
    direct = pairs(settings, problems)
    overridden = {folded(key) for key in direct}
    return {k: v for k, v in from_file.items() if folded(k) not in overridden} | direct


def find(key: str, names: Iterable[str], owner: str, kind: str) -> str:
    """The name that `key` means. Case matters only between names that differ in nothing else."""
    names = list(names)
    matches = [key] if key in names else [name for name in names if folded(name) == folded(key)]
    if len(matches) != 1:
        raise InputError(unknown(owner, kind, key, names))
    return matches[0]


def number(text: Any, name: str) -> Any:
    if not isinstance(text, str):
        return text
    try:
        return float(text)
    except ValueError:
        advice = "Use a decimal point." if "," in text else "Give it in SI, without its unit."
        raise InputError(f"{name} must be a number, not '{text}'. {advice}") from None


def value_for(declared: Parameter, given: Any, present: Any = None) -> Any:
    """What was typed for a parameter, checked. `0.7x` is that multiple of the `present` value."""
    if declared.kind is object and isinstance(given, str):
        raise InputError(f"{declared.name} can only be given in Python.")
    if isinstance(given, str) and declared.kind is bool:
        given = {"true": True, "false": False}.get(given.strip().lower(), given)
    elif isinstance(given, str) and declared.kind is not str:
        if given.strip().lower().endswith("x"):
            if not present:
                raise InputError(
                    f"{declared.name} is 0 or unset, so '{given}' of it means nothing."
                )
            given = present * number(given.strip()[:-1], declared.name)
        given = number(given, declared.name)
    return declared.checked(given)


def _range_for(declared: Parameter, given: Any, present: Any) -> Range:
    if declared.static:
        raise InputError(f"{declared.name} is part of the structure, and cannot vary.")
    ends = given.split(":") if isinstance(given, str) and ":" in given else given
    if isinstance(ends, list | tuple):
        return declared.checked_range([value_for(declared, end, present) for end in ends])
    percent = isinstance(given, str) and given.strip().endswith("%")
    fraction = number(given.strip()[:-1] if percent else given, _VARY + declared.name)
    if isinstance(fraction, bool) or not isinstance(fraction, Real):
        raise InputError(f"vary.{declared.name} must be a fraction or LOW:HIGH, not {given!r}.")
    if fraction and not present:
        raise InputError(f"{declared.name} is 0 or unset, so give its range as LOW:HIGH.")
    return declared.range_about(present or 0.0, float(fraction) / (100 if percent else 1))


def configure(
    rig: Rig,
    task: Task,
    ranges: Mapping[str, Range],
    settings: Mapping[str, Any],
    problems: Problems,
    *,
    pin: bool = False,
) -> tuple[Rig, Task, dict[str, Range]]:
    """Apply settings to a rig, a task and their ranges.

    A parameter that varies by a fraction goes on varying about its new value, unless `pin` is
    given. One that varies between two values is fixed at its new value.
    """
    declared, present = rig.parameters | task.parameters, {**rig.values, **task.values}
    values: dict[str, Any] = {}
    spans: dict[str, Any] = {}
    for key, given in settings.items():
        with problems.noted():
            varies = folded(key).startswith(_VARY)
            bare = key.partition(".")[2] if varies else key
            name = find(bare, declared, type(rig).__name__.lower(), "parameter")
            if name in (spans if varies else values):
                raise InputError(f"{key} is given twice, spelt in two ways.")
            if varies:
                spans[name] = given
            else:
                values[name] = value_for(declared[name], given, present[name])
    new = dict(ranges)
    for name in values.keys() & ranges.keys():
        new[name] = declared[name].range_about(values[name], 0.0 if pin else declared[name].vary)
    for name, given in spans.items():
        with problems.noted():
            new[name] = _range_for(declared[name], given, values.get(name, present[name]))
            if present[name] is None:
                values.setdefault(name, sum(new[name]) / 2)
    return rig.replace(values), task.replace(values), new
