"""A rig's readings, with its model's under the same commands."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from poise.core.units import readable


def overlay_png(
    pairs: Mapping[str, Sequence[tuple[Any, Any]]], units: Mapping[str, str], period: float
) -> bytes:
    """A row for each sensor, and a column for each of its pairs of rig and model."""
    columns = len(next(iter(pairs.values())))
    figure = Figure((1 + 3 * columns, 0.6 + 2.4 * len(pairs)), layout="constrained")
    grid = figure.subplots(len(pairs), columns, squeeze=False, sharey="row")
    for panels, (name, each) in zip(grid, pairs.items(), strict=True):
        factor, unit = readable(max(float(np.nanmax(np.abs(x))) for x, _ in each), units[name])
        panels[0].set_ylabel(f"{name} ({unit})" if unit else name)
        for panel, pair in zip(panels, each, strict=True):
            for values, style in zip(pair, (".", "-"), strict=True):
                panel.set_prop_cycle(None)
                panel.plot(period * np.arange(len(values)), factor * values, style)
            panel.set_xlabel("time (s)")
    figure.suptitle("The rig (dots) and its model (lines) under the same commands")
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=110)
    return content.getvalue()
