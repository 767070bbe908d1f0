"""Whole commands, cold (an empty compilation cache) and warm, with peak memory."""

import shutil
import tempfile
from pathlib import Path

from measuring import ROOT, heading, machine, row, timed

COMMANDS = [
    "poise --help",
    "poise train maglev",
    "poise train pendulum",
    "poise train pendulum --steps 1e7",
    "poise train cart_pole.py",
    "poise check cart_pole.py",
    "poise evaluate maglev pretrained",
    "poise evaluate maglev pretrained --episodes 10000",
    "poise export maglev pretrained --to c --out out",
    "poise export maglev pretrained --to onnx --int8 --out out",
    'poise.evaluate("maglev", "pretrained")',
]

machine()
heading("Commands", "Command", "Cold (s)", "Warm (s)", "Peak memory (MB)")
notes = []
for command in COMMANDS:
    words = (
        ["-m", *command.split()]
        if command.startswith("poise ")
        else ["-c", f"import poise; {command}"]
    )
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(ROOT / "examples/cart_pole.py", folder)
        cold = timed(*words, cache=Path(folder, "cache"), folder=folder)
        shutil.rmtree(Path(folder, "out"), ignore_errors=True)
        warm = timed(*words, cache=Path(folder, "cache"), folder=folder)
    row(
        f"`{command}`",
        f"{cold.seconds:.1f}",
        f"{warm.seconds:.1f}",
        f"{max(cold.megabytes, warm.megabytes):.0f}",
    )
    if cold.first_physical:
        notes.append(
            f"{command}: first progress in physical units after {cold.first_physical:.1f} s"
        )
print("", *notes, sep="\n")
