"""Errors that name the place, the value and the way out."""

import difflib
import inspect
import linecache
import re
import sysconfig
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple


class PoiseError(Exception):
    """The work failed. The command line exits with status 1."""


class InputError(PoiseError):
    """The input was bad. The command line exits with status 2."""


class Problems:
    """Collects bad input, so that all of it is reported at once when the `with` block ends."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    def __enter__(self) -> "Problems":
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, InputError):
            self.add(str(error))
        elif error is not None:
            return
        if self.messages:
            raise InputError("\n".join(dict.fromkeys(self.messages))) from None

    def add(self, message: str) -> None:
        self.messages.append(message)

    @contextmanager
    def noted(self, prefix: str = "") -> Iterator[None]:
        """Note an `InputError` from the block, and carry on after it."""
        try:
            yield
        except InputError as error:
            self.add(prefix + str(error))


def unknown(owner: str, kind: str, name: str, valid: Iterable[str]) -> str:
    """Say that `name` does not exist, with the nearest valid name or else all of them."""
    names = {known.lower(): known for known in valid}
    nearest = difflib.get_close_matches(name.lower(), names, n=1)
    if nearest:
        advice = f"Did you mean '{names[nearest[0]]}'?"
    else:
        advice = f"It has: {', '.join(names.values()) or 'none'}."
    return f"{owner} has no {kind} '{name}'. {advice}"


class Place(NamedTuple):
    """A line in someone's source file."""

    file: str
    line: int

    @property
    def prefix(self) -> str:
        return f"{Path(self.file).name}, line {self.line}: "

    def line_with(self, text: str) -> "Place":
        """The first line from here on that holds `text`, or else this one."""
        lines = linecache.getlines(self.file)[self.line - 1 :]
        return self._replace(
            line=self.line + next((n for n, s in enumerate(lines) if text in s), 0)
        )

    def mentions(self, word: str) -> int:
        """How often a word stands in this file; 0 if its text is not to be had."""
        return len(re.findall(rf"\b{re.escape(word)}\b", "".join(linecache.getlines(self.file))))

    def says(self, message: str) -> str:
        source = linecache.getline(self.file, self.line).strip()
        quoted = f"\n    {source}" if source else ""
        return self.prefix + message + quoted


_PACKAGE = Path(__file__).parents[1]
_INSTALLED = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
_LIBRARIES = (str(_PACKAGE), "<frozen", "<string>", *_INSTALLED)


def is_users(file: str) -> bool:
    return file.startswith(str(_PACKAGE / "rigs")) or not file.startswith(_LIBRARIES)


def caller() -> Place:
    """The nearest line of the user's code that led here."""
    frame = inspect.currentframe()
    while frame and frame.f_back and not is_users(frame.f_code.co_filename):
        frame = frame.f_back
    return Place(frame.f_code.co_filename, frame.f_lineno) if frame else Place("?", 0)


def place_of(function: Callable[..., Any]) -> Place:
    """The line where a function is defined."""
    return Place(function.__code__.co_filename, function.__code__.co_firstlineno)


_TRACING_ADVICE = {
    "TracerBoolConversionError": (
        "Python cannot decide on this value with `if`, `and`, `or`, `min` or `max`, because many "
        "episodes run at once. Use jnp.where(condition, a, b), & and |, or jnp.minimum, "
        "jnp.maximum and jnp.clip."
    ),
    "TracerArrayConversionError": (
        "NumPy cannot work on this value. Use the same function from jax.numpy, such as jnp.sin."
    ),
    "ConcretizationTypeError": (
        "this value is not a plain Python number, so `math`, float() and int() cannot take it. "
        "Use jax.numpy instead, such as jnp.sin or jnp.sqrt."
    ),
    "TracerIntegerConversionError": (
        "this value cannot index a list or count a loop. Index a jnp.array, or declare a count "
        "with poise.option."
    ),
}


def explain(error: BaseException, fallback: Place | None = None) -> str:
    """Put an exception from a user's code in plain words, at their line."""
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        return Place(error.filename, error.lineno).says(f"{error.msg}.")
    message = _TRACING_ADVICE.get(type(error).__name__)
    if message is None:
        text = str(error).strip()
        own = isinstance(error, PoiseError)
        message = text if own else f"{type(error).__name__}: {text.partition(chr(10))[0]}"
    if message.startswith("TypeError") and "xor" in message:
        message += " A power is written **, not ^."
    frames = traceback.extract_tb(error.__traceback__)
    places = [Place(f.filename, f.lineno or 0) for f in frames if is_users(f.filename)]
    place = places[-1] if places else fallback
    return place.says(message) if place and ", line " not in message else message


@contextmanager
def users_code(fallback: Place | None = None) -> Iterator[None]:
    """Turn whatever the block raises into an `InputError` that points to the user's line."""
    try:
        yield
    except Exception as error:
        raise InputError(explain(error, fallback)) from error
