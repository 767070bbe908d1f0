"""TOML files as people type them, and their tables checked against a class's own signature."""

import difflib
import inspect
import math
import re
import tomllib
import types
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from .loop import Fault

MAX_FILE_BYTES = 1_000_000


class Between(NamedTuple):
    """The bounds of an `Annotated` number."""

    low: float
    high: float = math.inf


Positive = Annotated[float, Between(1e-9)]
Seconds = Annotated[float, Between(0, 3600)]
_WORDS = {
    float: "a number",
    int: "a whole number",
    bool: "true or false",
    str: "text in quotes",
    Path: "a path in quotes",
    list: "a list in [ ]",
    dict: "a table",
}


def folded(key: str) -> str:
    """A name without the differences that typing makes: letter case, hyphens and spaces."""
    return re.sub(r"[-\s]+", "_", key.strip()).lower()


def read_toml(path: Path, version: int) -> dict[str, Any]:
    """A file's content less its `version`, which may be left out."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise Fault(
                f"{path} is over {MAX_FILE_BYTES:,} bytes, the limit for settings.", "setup"
            )
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise Fault(f"Cannot read {path}: {error.strerror}.", "setup") from None
    except UnicodeDecodeError:
        message = f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8."
        raise Fault(message, "setup") from None
    except tomllib.TOMLDecodeError as error:
        raise Fault(f"{path} is not valid TOML: {error}.", "setup") from None
    for key in [key for key in table if folded(key) == "version"]:
        if str(found := table.pop(key)) not in (f"{version}", f"{version}.0"):
            message = f"{path} has format version {found}, and this Poise reads version {version}."
            raise Fault(message, "setup")
    return table


def meant(key: str, names: Iterable[str], kind: str) -> str:
    """The one of `names` that was typed as `key`. A `ValueError` gives the nearest."""
    names = list(names)
    known = {folded(name): name for name in names}
    if key in names or folded(key) in known:
        return key if key in names else known[folded(key)]
    nearest = difflib.get_close_matches(folded(key), known, n=1)
    if nearest:
        raise ValueError(f"there is no {kind} '{key}'. Did you mean '{known[nearest[0]]}'?")
    raise ValueError(f"there is no {kind} '{key}'. There are: {', '.join(names) or 'none'}.")


class Checker:
    """Collects the problems of one file, so that all of them are reported at once."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.problems: list[str] = []

    def note(self, where: str, problem: object) -> None:
        self.problems.append(f"{self.file}{f', [{where}]' if where else ''}: {problem}")

    def finish(self) -> None:
        if self.problems:
            raise Fault("\n".join(self.problems), "setup")

    def named(
        self, where: str, table: Any, names: Iterable[str], kind: str, *, others: bool = False
    ) -> dict[str, Any]:
        """A table under its proper keys. Unknown ones are problems, unless `others` will do."""
        if not isinstance(table, Mapping):
            self.note(where, f"this must be a table, not {table!r}.")
            return {}
        names, found = list(names), {}
        for key, value in table.items():
            try:
                name = meant(key, names, kind)
            except ValueError as error:
                if not others:
                    self.note(where, error)
                    continue
                name = key
            if name in found:
                self.note(where, f"{name} is given twice, spelt in two ways.")
            found[name] = value
        return found

    def arguments(self, where: str, table: Any, maker: Any) -> dict[str, Any]:
        """A table as keyword arguments of `maker`, all but its `setup`."""
        try:
            every = inspect.signature(maker, eval_str=True).parameters
        except NameError:  # an annotation that only a type checker can see
            every = inspect.signature(maker).parameters
        declared = {
            name: one
            for name, one in every.items()
            if name != "setup" and one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)
        }
        others = any(one.kind is one.VAR_KEYWORD for one in every.values())
        found = self.named(where, table, declared, "setting", others=others)
        for name, one in declared.items():
            if name in found:
                try:
                    found[name] = self._converted(found[name], one.annotation)
                except ValueError as error:
                    self.note(where, f"{name} must be {error}, not {found.pop(name)!r}.")
            elif one.default is one.empty:
                self.note(where, f"{name} is missing.")
        return found

    def _converted(self, value: Any, kind: Any) -> Any:
        """The value as that type. A `ValueError` says what it should have been."""
        origin, parts = get_origin(kind), get_args(kind)
        if origin is Annotated:
            value, (low, high) = self._converted(value, parts[0]), parts[1]
            if not low <= value <= high:
                least = "above 0" if 0 < low < 1e-6 else f"at least {low:g}"
                raise ValueError(least if high == math.inf else f"from {low:g} to {high:g}")
            return value
        if origin in (Union, types.UnionType):
            wanted = []
            for part in (part for part in parts if part is not type(None)):
                try:
                    return self._converted(value, part)
                except ValueError as error:
                    wanted.append(str(error))
            raise ValueError(" or ".join(wanted))
        if origin is Literal:
            for part in parts:
                if folded(str(part)) == folded(str(value)):
                    return part
            raise ValueError(f"one of {', '.join(map(repr, parts))}")
        if origin in (list, tuple):
            return origin(self._items(value, parts, fixed=origin is tuple and ... not in parts))
        return self._plain(value, origin or kind)

    def _items(self, value: Any, parts: tuple[Any, ...], *, fixed: bool) -> list[Any]:
        if not isinstance(value, list) or (fixed and len(value) != len(parts)):
            raise ValueError(f"a list of {len(parts)} in [ ]" if fixed else _WORDS[list])
        try:
            return [self._converted(x, parts[k if fixed else 0]) for k, x in enumerate(value)]
        except ValueError as error:
            raise ValueError(f"a list in which each is {error}") from None

    def _plain(self, value: Any, kind: Any) -> Any:
        if kind in (int, float):
            number = type(value) in (int, float) and abs(value) < 1e30
            if number and (kind is float or value == int(value)):
                return kind(value)
        elif kind is Path and isinstance(value, str):
            return self.file.parent / Path(value).expanduser()
        elif kind not in _WORDS or isinstance(value, kind):
            return value
        raise ValueError(_WORDS[kind])
