"""What makes a bundle a folder that runs by itself on a Raspberry Pi."""

import math
from collections.abc import Iterator, Mapping
from importlib import resources
from string import Template
from typing import Any

import numpy as np

# As (direction, step). The first three are those of the published balancer.
_PINS = ((26, 19), (21, 20), (13, 6), (24, 23), (27, 22), (12, 25), (17, 18), (8, 7))
_MAIN = "import sys\n\nfrom .runtime.command import main\n\nsys.exit(main())\n"


def _filled(name: str, /, **values: Any) -> str:
    text = (resources.files("poise.export") / "templates" / f"pi_{name}.txt").read_text("utf-8")
    return Template(text).substitute(values)


def _stepped(manifest: Mapping[str, Any]) -> dict[str, int]:
    """The commands that steppers would carry out, each with its number of motors."""
    facts, found = manifest["bench"]["actuators"], dict[str, int]()
    for name, one in manifest["commands"].items():
        motors = math.prod(one["shape"])
        turns = one["mode"] != "absolute" and one["unit"].startswith("rad")
        if turns and facts[name]["resolution"] and not found and motors <= len(_PINS):
            found[name] = motors
    return found


def _tables(manifest: Mapping[str, Any], own: bool) -> Iterator[str]:
    bench = manifest["bench"]
    for number, name in enumerate(bench["cameras"]):
        yield _filled("camera.toml", name=name, number=number)
    for name, motors in _stepped(manifest).items():
        facts, (directions, steps) = bench["actuators"][name], zip(*_PINS[:motors], strict=True)
        step = facts["resolution"]
        yield _filled(
            "steppers.toml",
            name=name,
            step_pins=list(steps),
            dir_pins=list(directions),
            steps_per_turn=round(2 * math.pi / step),
            top_speed=round((facts["rate_limit"] or 5_000 * step) / step),
            acceleration=round((facts["acceleration_limit"] or 50_000 * step) / step),
        )
    if own:
        yield _filled("own.toml")
    for name, one in manifest["commands"].items():
        lines = [f"[actuators.{name}]  # in {one['unit'] or 'no unit'}; these can only be narrowed"]
        lines += [f"# {end} = {one[end]:g}" for end in ("low", "high")]
        if one["mode"] != "absolute":
            low, high = bench["actuators"][name]["travel"]
            lines.append(f"# travel = [{low:g}, {high:g}]")
            lines.append("rest = 0.0  # its position when it is armed; a calibration replaces this")
        yield "\n".join(lines) + "\n"
    for name, value in bench["references"].items():
        yield f"[signals.{name}]\nvalue = {np.round(value, 7).tolist()}\n"


def pi_files(manifest: Mapping[str, Any]) -> dict[str, str]:
    """All but the model and the manifest."""
    bench = manifest["bench"]
    seen = {n for n, x in manifest["detectors"].items() if x["camera"] in bench["cameras"]}
    given = {*bench["cameras"], *bench["references"], *seen}
    signals = [name for name in manifest["signals"] if name not in given]
    commands = [name for name in manifest["commands"] if name not in _stepped(manifest)]
    names = {"rig": manifest["rig"], "controller": manifest["controller"]}
    tables = "\n".join(_tables(manifest, bool(signals or commands)))
    files = {
        "README.md": _filled("README.md", **names),
        "requirements.txt": _filled("requirements"),
        "hardware.toml": _filled("hardware.toml", tables=tables, **names),
        "poise/__init__.py": '"""The part of Poise that runs beside a rig."""\n',
        "poise/__main__.py": _MAIN,
    }
    if signals or commands:
        described = manifest["signals"] | manifest["commands"]
        units = {
            name: f"{described[name]['unit']} {tuple(described[name]['shape']) or ''}".strip()
            for name in described
        }
        files["device.py"] = _filled(
            "device.py",
            commands=commands,
            gives=", ".join(f"{name} ({units[name]})" for name in signals) or "nothing",
            takes=", ".join(f"{name} ({units[name]})" for name in commands) or "nothing",
        )
    for file in resources.files("poise.runtime").iterdir():
        if file.name.endswith(".py"):
            files[f"poise/runtime/{file.name}"] = file.read_text("utf-8")
    return files
