"""A picture of logs, and of a model on their commands."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from poise.core.layout import names_of
from poise.core.units import readable
from poise.identify.evidence import Evidence
from poise.identify.inputs import input_layout
from poise.identify.validation import Validation

_MOST_POINTS = 6000
_CLOSE = 400
"""Rows in the close-up."""


def simulated_png(evidence: Evidence, validation: Validation) -> bytes:
    """A row for each signal: all that was simulated, and a close-up of where most moved."""
    rows, entries = validation.rows, np.array(evidence.entries)
    time = np.cumsum(evidence.intervals[rows])
    commands = np.array(names_of(input_layout(evidence.rig)))
    series: dict[str, Sequence[np.ndarray]] = {
        name: [x[:, entries == name] for x in (evidence.readings[rows], validation.simulated)]
        for name in validation.scores
    }
    series |= {
        name: [evidence.commands[rows][:, commands == name]] for name in evidence.rig.actuators
    }
    lead = np.nan_to_num(np.diff(next(iter(series.values()))[0][:, 0], 1) ** 2)
    lead = lead.clip(0, np.quantile(lead, 0.95))
    busiest = int(np.argmax(np.add.reduceat(lead, np.arange(0, len(lead), _CLOSE)))) * _CLOSE
    views = slice(None, None, len(rows) // _MOST_POINTS + 1), slice(busiest, busiest + _CLOSE)
    figure = Figure((12, 0.8 + 2 * len(series)), layout="constrained")
    grid = figure.subplots(len(series), 2, squeeze=False, sharex="col", width_ratios=(3, 2))
    for panels, (name, (logged, *simulated)) in zip(grid, series.items(), strict=True):
        factor, unit = readable(float(np.nanmax(np.abs(logged))), evidence.rig.unit(name))
        panels[0].set_ylabel(f"{name} ({unit})" if unit else name, parse_math=False)
        for panel, view in zip(panels, views, strict=True):
            style = (
                {"marker": ".", "ms": 3, "ls": ""} if simulated else {"ds": "steps-post", "lw": 0.7}
            )
            panel.plot(time[view], factor * logged[view], color="0.55", **style)
            panel.set_ylim(panel.get_ylim())  # a model that runs away must not hide the log
            for model in simulated:
                panel.plot(time[view], factor * model[view], lw=1.2)
    for panel in grid[-1]:
        panel.set_xlabel("seconds of log")
    figure.suptitle("The log (grey), and the model on its commands alone (colour)")
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=100)
    return content.getvalue()
