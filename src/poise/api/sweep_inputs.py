"""The user's files that a sweep's runs read, gathered so that they can travel to other machines."""

import ast
import glob
import hashlib
import importlib.util
import os
from collections.abc import Iterator
from pathlib import Path

from poise.api.sweep_file import SweepFile
from poise.core.errors import InputError

MAX_BYTES = 50_000_000


def _imported(file: Path, beside: Path) -> Iterator[Path]:
    """The modules in the folder `beside` that a file imports, and the whole of such packages."""
    try:
        nodes = list(ast.walk(ast.parse(file.read_bytes())))
    except SyntaxError:  # it cannot be imported, and so imports nothing
        return
    names = [alias.name for one in nodes if isinstance(one, ast.Import) for alias in one.names]
    names += [one.module or "" for one in nodes if isinstance(one, ast.ImportFrom)]
    for name in {name.partition(".")[0] for name in names} - {"", "poise"}:
        if (beside / f"{name}.py").is_file():
            yield beside / f"{name}.py"
        elif (beside / name).is_dir():
            # An installed package comes before a folder that merely has its name.
            places = getattr(importlib.util.find_spec(name), "submodule_search_locations", None)
            if str((beside / name).resolve()) in (places or ()):
                yield from (beside / name).rglob("*.py")


def inputs_of(sweep: SweepFile) -> dict[str, bytes]:
    """The rig's file, what it imports beside it, files that settings name, and those listed.

    Each is under its path from the sweep's folder, which must be the current one.
    """
    rig = Path(sweep.common["rig"])
    paths = [rig] if rig.suffix.lower() == ".py" and rig.is_file() else []
    for file in paths:
        paths += sorted(set(_imported(file, rig.parent)) - set(paths))
    for settings in (sweep.common["settings"], *(one.settings for one in sweep.variants)):
        paths += [Path(x) for x in settings.values() if isinstance(x, str) and os.path.isfile(x)]  # noqa: PTH113
    for pattern in sweep.files:
        matches = map(Path, glob.iglob(pattern, recursive=True))  # noqa: PTH207
        if not (matched := [path for path in matches if path.is_file()]):
            raise InputError(f"No file matches '{pattern}' in files. For a folder, write DIR/**.")
        paths += matched
    named = {Path(os.path.relpath(path)).as_posix(): path for path in sorted(paths)}
    if (size := sum(path.stat().st_size for path in named.values())) > MAX_BYTES:
        raise InputError(
            f"The rig's files are {size / 1e6:,.0f} MB; the limit is {MAX_BYTES / 1e6:.0f} MB."
        )
    try:
        return {name: path.read_bytes() for name, path in named.items()}
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None


def digests(inputs: dict[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(content).hexdigest() for name, content in inputs.items()}
