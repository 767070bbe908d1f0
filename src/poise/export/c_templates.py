"""Filling in the templates of C files and sketches."""

import re
from collections.abc import Mapping
from importlib.resources import files
from string import Template
from typing import Any

from poise.export.c_text import comment


def filled(template: str, values: Mapping[str, Any]) -> str:
    text = (
        files("poise.export").joinpath("templates", f"{template}.txt").read_text(encoding="utf-8")
    )
    return re.sub(r"\n{3,}", "\n\n", Template(text).substitute(values))


def about(signal: Mapping[str, Any]) -> str:
    """A comment's worth on one of a manifest's signals or commands."""
    parts = [signal["unit"], f"shape {tuple(signal['shape'])}" if signal["shape"] else ""]
    if "seen" in signal:
        parts.append("{:.4g} to {:.4g} in simulation".format(*signal["seen"]))
    else:
        parts.append(f"{signal['low']:g} to {signal['high']:g}, safe: {signal['safe']}")
        parts.append("" if signal["mode"] == "absolute" else f"as {signal['mode']}")
    return comment(", ".join(filter(None, parts)))
