"""What makes a controller's C an Arduino library: the board's core, a job for it, and a sketch."""

import math
from collections.abc import Iterator, Mapping
from importlib.resources import files
from typing import Any

from poise.core.errors import InputError
from poise.export.c_templates import about, filled
from poise.export.c_text import literal
from poise.export.graph import BOOL
from poise.runtime.packets import MAX_VALUES, columns_of, fingerprint

_SERVOS = "examples/two_servos/two_servos.ino"


def _core() -> dict[str, str]:
    folder = files("poise.export") / "firmware"
    names = [*sorted(f"src/{file.name}" for file in (folder / "src").iterdir()), _SERVOS]
    return {name: folder.joinpath(name).read_text(encoding="utf-8") for name in names}


def _places(shapes: Mapping[str, Any], fields: Mapping[str, str]) -> Iterator[tuple[int, str]]:
    """Where each signal begins among floats that are laid end to end, and its field."""
    place = 0
    for name, shape in shapes.items():
        yield place, f"signals->{fields[name]}"
        place += math.prod(shape)


def library_files(
    manifest: Mapping[str, Any],
    common: Mapping[str, str],
    signals: Mapping[str, str],
    commands: Mapping[str, str],
) -> dict[str, str]:
    """`common` is what every template takes; `signals` and `commands` give each its C name."""
    name, microseconds = common["name"], round(manifest["period"] * 1e6)
    if not (
        math.isclose(microseconds * 1e-6, manifest["period"], rel_tol=1e-4) and microseconds < 2**31
    ):
        raise InputError(f"A sketch counts microseconds, and cannot keep {manifest['period']:g} s.")
    readings, references, _ = sides = columns_of(manifest)
    counts = [sum(map(math.prod, side.values())) for side in sides]
    if sum(counts) > MAX_VALUES:
        raise InputError(
            f"A board reports up to {MAX_VALUES} numbers a step, and these signals and commands "
            f"are {sum(counts):,}. Export it --to c, which has no such limit."
        )
    holds = any(one["safe"] == "hold" for one in manifest["commands"].values())
    job = {
        **common,
        **dict(zip(("reading_count", "reference_count", "command_count"), counts, strict=True)),
        "fingerprint": f"0x{fingerprint(manifest):08X}",
        "microseconds": microseconds,
        "holds": literal(holds, BOOL),
        "readings": "\n".join(
            f"    memcpy(readings + {place}, &{field}, sizeof {field});"
            for place, field in _places(readings, signals)
        )
        or "    (void)readings;",
        "references": "\n".join(
            f"    memcpy(&{field}, orders + {place}, sizeof {field});"
            for place, field in _places(references, signals)
        )
        or "    (void)orders;",
    }
    sketch = {
        **common,
        "signal_lines": "\n".join(
            f"  // signals->{signals[own]} = ...;  {about(manifest['signals'][own])}"
            for own in readings
        ),
        "command_lines": "\n".join(
            f"  // commands->{field}:  {about(manifest['commands'][own])}"
            for own, field in commands.items()
        ),
    }
    properties = {
        "name": name,
        "version": "1.0.0",
        "author": "Exported by Poise",
        "maintainer": "Exported by Poise",
        "sentence": common["title"],
        "paragraph": "From raw measurements to physical commands, with a self-test and a watchdog.",
        "category": "Device Control",
        "url": "",
        "architectures": "*",
    }
    return {
        "library.properties": "".join(f"{key}={value}\n" for key, value in properties.items()),
        f"examples/{name}_loop/{name}_loop.ino": filled("sketch.ino", sketch),
        f"src/{name}_job.h": filled("job.h", job),
        **_core(),
    }
