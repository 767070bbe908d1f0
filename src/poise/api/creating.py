"""`poise new`."""

import keyword
import re
from importlib.resources import files
from pathlib import Path

from poise.core.errors import InputError


def new(name: str | Path) -> Path:
    """Write NAME.py, a short working rig to edit, and return its path. Nothing is overwritten."""
    path = Path(name if str(name).lower().endswith(".py") else f"{name}.py")
    if path.stem in ("poise", "jax", "numpy", "math"):
        raise InputError(
            f"A file named {path.name} would hide the module {path.stem}. Choose another."
        )
    title = "".join(word[0].upper() + word[1:] for word in re.findall(r"[^\W_]+", path.stem))
    if not title or path.name.lower() == ".py":
        raise InputError(f"'{name}' is not a name. Try `poise new my_rig`.")
    if not title.isidentifier() or keyword.iskeyword(title) or title == "Fill":
        title = "MyRig"
    template = files("poise.api").joinpath("new_rig.py.txt").read_text(encoding="utf-8")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(template.replace("NewRig", title))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    return path
