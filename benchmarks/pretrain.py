"""Remake the weights that ship in the package. Each file records the command that made it."""

import shutil
import tempfile
from pathlib import Path

import poise
import poise.rigs

SHIPPED = {
    ("maglev", "hold"): ["default", "published", "scratch"],
    ("pendulum", "swing-up"): ["default"],
}

for (rig, task), recipes in SHIPPED.items():
    folder = Path(poise.rigs.__path__[0], rig, "pretrained", task)
    folder.mkdir(parents=True, exist_ok=True)
    for recipe in recipes:
        with tempfile.TemporaryDirectory() as out:
            trained = poise.train(rig, recipe=recipe, seed=0, out=out, episodes=128, margins=False)
            shutil.copy(
                Path(out, "controllers/policy.safetensors"), folder / f"{recipe}.safetensors"
            )
        print(f"{rig} {recipe}: kept {trained.kept}")
