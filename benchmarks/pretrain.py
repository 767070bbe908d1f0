"""Remake the weights that ship in the package, for the rigs that are named or else for all.

Each file records the command that made it. The balancer's take over two hours of processor time.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import poise
import poise.rigs

SHIPPED = {
    ("maglev", "hold"): ["default", "published", "scratch"],
    ("pendulum", "swing-up"): ["default"],
    ("balancer", "balance"): ["default", "detector", "published"],
    ("maze", "maze"): ["default", "published", "end-to-end", "end-to-end-ppo"],
    ("maze", "balance"): ["default"],
    ("maze", "target"): ["default"],
    ("arms", "track"): ["default", "published"],
}

for (rig, task), recipes in SHIPPED.items():
    folder = Path(poise.rigs.__path__[0], rig, "pretrained", task)
    for recipe in recipes if rig in (sys.argv[1:] or [rig]) else ():
        with tempfile.TemporaryDirectory() as out:
            options = {"seed": 0, "out": out, "episodes": 128, "margins": False}
            trained = poise.train(rig, task=task, recipe=recipe, **options)
            folder.mkdir(parents=True, exist_ok=True)
            for stage, name in (("policy", recipe), ("teacher", "teacher")):
                if (weights := Path(out, f"controllers/{stage}.safetensors")).exists():
                    shutil.copy(weights, folder / f"{name}.safetensors")
        print(f"{rig} {task} {recipe}: kept {trained.kept}")
