"""Finding a class that a user names in text."""

import importlib
import runpy
from pathlib import Path
from typing import Any

from .loop import Fault


def named_object(text: str, folder: Path = Path()) -> Any:
    """What `module:Name` or `FILE.py:Name` stands for. A file is relative to `folder`."""
    place, _, name = text.rpartition(":")
    if not place or not name.isidentifier():
        raise Fault(f"'{text}' is not of the form module:Class or FILE.py:Class.", "setup")
    try:
        if place.lower().endswith(".py"):
            return runpy.run_path(str(folder / place))[name]
        return getattr(importlib.import_module(place), name)
    except (KeyError, AttributeError, ImportError, OSError) as error:
        raise Fault(f"{text} cannot be loaded: {type(error).__name__}: {error}", "setup") from error
