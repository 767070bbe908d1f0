"""A sweep's TOML file, and the runs that it asks for."""

import hashlib
import itertools
import json
import math
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from poise.core.errors import InputError, Problems
from poise.core.settings import folded, pairs
from poise.runtime.loop import Fault
from poise.runtime.options import Between, Checker, read_toml

VERSION = 1
MAX_VARIANTS = 1_000
MAX_RUNS = 10_000
_SEEDS = 5


@dataclass
class _Keys:
    """What the file may hold."""

    rig: str
    task: str | None = None
    recipes: str | list[str] = "default"
    seeds: Annotated[int, Between(1, MAX_RUNS)] | list[Annotated[int, Between(0, 2**32)]] = _SEEDS
    steps: int | None = None
    episodes: int | None = None
    files: str | list[str] = field(default_factory=list)
    set: dict[str, Any] = field(default_factory=dict)
    grid: dict[str, Any] = field(default_factory=dict)


class Variant(NamedTuple):
    """A recipe at one point of the grid. It is trained once for each seed."""

    recipe: str
    settings: dict[str, Any]

    @property
    def label(self) -> str:
        return " ".join([self.recipe, *(f"{key}={x}" for key, x in self.settings.items())])

    @property
    def folder(self) -> str:
        """A name for any file system, the same however the keys are ordered and spelt."""
        ordered = sorted((folded(key), _plain(x)) for key, x in self.settings.items())
        words = [folded(self.recipe), *(f"{key}={x}" for key, x in ordered)]
        digest = hashlib.sha256(json.dumps(words).encode()).hexdigest()[:8]
        return re.sub(r"[^\w.=,-]+", "_", ",".join(words), flags=re.ASCII)[:80] + f"-{digest}"


def _plain(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


@dataclass(frozen=True)
class SweepFile:
    folder: Path
    """Where the file is. Its paths are relative to this, and its runs work in it."""
    common: dict[str, Any]
    """The arguments of `train` that all runs share."""
    variants: list[Variant]
    seeds: list[int]
    files: list[str]
    """Patterns of further files that the rig needs."""

    def arguments(self, variant: Variant, seed: int) -> dict[str, Any]:
        """Of `train`, for one run."""
        settings = self.common["settings"] | variant.settings
        return self.common | {"recipe": variant.recipe, "seed": seed, "settings": settings}


def _listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given]


def _portable(key: str, value: Any, folder: Path, problems: Problems) -> Any:
    """The value in a form that means the same on another machine."""
    if isinstance(value, list):
        return [_portable(key, item, folder, problems) for item in value]
    if not isinstance(value, str | int | float):
        problems.add(f"{key} must be a number, text, true or false, not {value}.")
    elif isinstance(value, str):
        path = folder / os.path.expanduser(value)  # noqa: PTH111
        if os.path.isfile(path):  # noqa: PTH113
            return Path(os.path.relpath(path, folder)).as_posix()
    return value


def _require_distinct(name: str, values: list[Any], problems: Problems) -> None:
    if not values:
        problems.add(f"{name} is an empty list, so there is nothing to run.")
    seen = set()
    for value in values:
        if (text := str(_plain(value))) in seen:
            problems.add(f"{name} has {value} twice.")
        seen.add(text)


def read_sweep(path: Path, problems: Problems) -> SweepFile:
    """The file's sound parts. What is wrong is added to `problems`, or raised if none is sound."""
    try:
        table = read_toml(path, VERSION)
    except Fault as fault:
        raise InputError(str(fault)) from None
    checker, folder = Checker(path), path.absolute().parent
    found: dict[str, Any] = {"rig": "", **checker.arguments("", table, _Keys)}
    problems.messages += checker.problems
    keys = _Keys(**found)
    shared, grid = (
        {key: _portable(key, x, folder, problems) for key, x in pairs(given, problems).items()}
        for given in (keys.set, keys.grid)
    )
    names = [folded(key) for key in (*shared, *grid)]
    for key in [key for key in grid if names.count(folded(key)) > 1]:
        problems.add(f"{key} is given twice. Keep it once, in [set] or in [grid].")
    for key in [key for key, values in grid.items() if not isinstance(values, list)]:
        problems.add(f"{key} in [grid] must be a list in [ ], not {grid.pop(key)!r}.")
    recipes = _listed(keys.recipes)
    seeds = keys.seeds if isinstance(keys.seeds, list) else list(range(keys.seeds))
    lists: dict[str, Any] = {"recipes": [*map(folded, recipes)], "seeds": seeds}
    for name, values in (*lists.items(), *grid.items()):
        _require_distinct(name, values, problems)
    count = len(recipes) * math.prod(map(len, grid.values()))
    if count > MAX_VARIANTS or count * len(seeds) > MAX_RUNS:
        raise InputError(
            f"{path} asks for {count:,} combinations and {count * len(seeds):,} runs; the limits "
            f"are {MAX_VARIANTS:,} and {MAX_RUNS:,}."
        )
    variants = [
        Variant(recipe, dict(zip(grid, point, strict=True)))
        for recipe, *point in itertools.product(recipes, *grid.values())
    ]
    common = {"rig": _portable("rig", keys.rig, folder, problems), "task": keys.task}
    common |= {"steps": keys.steps, "episodes": keys.episodes, "settings": shared}
    return SweepFile(folder, common, variants, seeds, _listed(keys.files))
