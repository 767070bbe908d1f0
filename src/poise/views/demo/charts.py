"""Live plots of measurements, commands and true state, and the pictures that a controller sees."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import viser
from PIL import Image

from poise.core.units import readable
from poise.views.demo.session import Session

_COLOURS = ("#1c7ed6", "#f76707", "#7048e8", "#0ca678", "#e64980", "#f59f00", "#495057", "#15aabf")
_POINTS = 200
"""Runs of decisions in a plot, each drawn by its lowest and highest value."""
_AT_FIRST = 5
_PICTURE = 192


class Line(NamedTuple):
    label: str
    channel: str
    part: int
    style: dict[str, Any]


class Chart(NamedTuple):
    name: str
    unit: str
    lines: list[Line]
    usual: bool
    """It is shown from the start, if there is room."""


def charts(session: Session) -> list[Chart]:
    """A quantity with its target; each other measurement and each command; and then the rest."""
    problem, rig, sizes = session.problem, session.rig, dict(session.record.channels)
    targets = {name: goal.quantity for name, goal in session.task.goals.items()}
    targets |= {name: one.quantity for name, one in session.setpoints.items()}

    def lines(channel: str, label: str, **style: Any) -> list[Line]:
        count = sizes.get(channel, (0,))[0]
        labels = [f"{label} {k + 1}" for k in range(count)] if count > 1 else [label] * count
        styles = ({"stroke": colour, "width": 1.5} | style for colour in _COLOURS)
        return [Line(x, channel, k, next(styles)) for k, x in enumerate(labels)]

    def aims(quantity: str) -> list[Line]:
        names = [name for name, own in targets.items() if own == quantity]
        style = {"stroke": "#2f9e44", "dash": (5, 4)}
        return [line for name in names for line in lines(f"signal {name}", name, **style)]

    found = []
    for name, sensor in rig.sensors.items():
        own = lines(f"signal {name}", name)
        if sensor.unit or len(own) == 1:
            found.append(Chart(name, sensor.unit, own + aims(name), True))
        else:  # without a unit, its numbers may be of different kinds and sizes
            found += [Chart(line.label, "", [line], line.part < 3) for line in own]
    for name, actuator in rig.actuators.items():
        found.append(Chart(name, actuator.unit, lines(f"command {name}", name), True))
    for name, variable in rig.State.variables.items():
        own = lines(f"state {name}", name) + aims(name)
        hidden_goal = name in targets.values() and name not in rig.sensors
        found.append(Chart(f"true {name}", variable.unit, own, hidden_goal))
    for name in (name for name in problem.signals if name not in {*rig.sensors, *targets}):
        found.append(Chart(name, "", lines(f"signal {name}", name), False))
    found.append(Chart("reward", "", lines("reward", "reward"), False))
    return [chart for chart in found if chart.lines]


def thinned(times: np.ndarray, values: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
    """Two rows for each `step` of time, so that no spike is lost; all rows if that is fewer."""
    starts = np.flatnonzero(np.diff(times // step, prepend=-1))
    if 2 * len(starts) >= len(times):
        return times, values
    ends = np.stack([way.reduceat(values, starts) for way in (np.minimum, np.maximum)], axis=1)
    halves = (times[starts, None] // step + (0, 0.5)) * step
    return halves.ravel(), ends.reshape(-1, values.shape[1])


def strip(pictures: Mapping[str, Any]) -> np.ndarray:
    """Pictures from 0 to 1 side by side, with their pixels left sharp."""
    parts = []
    for picture in pictures.values():
        picture = np.nan_to_num(np.atleast_3d(picture))
        colour = picture[..., :3] if picture.shape[2] >= 3 else picture[..., [0, 0, 0]]
        image = Image.fromarray(np.uint8(255 * np.clip(colour, 0, 1)))
        size = (max(1, _PICTURE * image.width // image.height), _PICTURE)
        parts.append(np.asarray(image.resize(size, Image.Resampling.NEAREST)))
    gap = np.full((_PICTURE, 8, 3), 255, np.uint8)
    return np.hstack([part for picture in parts for part in (gap, picture)][1:])


class Plots:
    """Only the plots on show are sent to the page."""

    def __init__(self, gui: viser.GuiApi, session: Session) -> None:
        self._session, self._shown = session, []
        self._picture = gui.add_image(np.zeros((1, 1, 3), np.uint8), label="", visible=False)
        found = charts(session)
        usual = [chart.name for chart in found if chart.usual][:_AT_FIRST]
        height = min(max(520 // len(usual), 110), 180)
        for chart in found:
            series = [{"label": x.label, "points": {"show": False}, **x.style} for x in chart.lines]
            options: dict[str, Any] = {
                "series": ({"label": "time (s)"}, *series),
                "scales": {"x": {"time": False, "range": (-session.record.window, 0)}},
                "axes": ({"size": 28, "space": 60}, {"size": 56, "space": 24}),
                "legend": {"show": len(series) > 1, "live": False},
            }
            blank = (np.zeros(1),) * (1 + len(series))
            plot = gui.add_uplot(
                blank, title=chart.name, height=height, padding=(4, 12, 6, 0), **options
            )
            plot.visible = chart.name in usual
            self._shown.append((chart, plot))
        with gui.add_folder("Choose plots", expand_by_default=False):
            self._boxes = [gui.add_checkbox(one.name, one.name in usual) for one in found]
        self._factors: dict[str, tuple[float, str]] = {}

    def on_choice(self, callback: Any) -> None:
        for box in self._boxes:
            box.on_update(callback)

    def draw(self, times: np.ndarray, rows: Mapping[str, Any], pictures: Mapping[str, Any]) -> None:
        self._picture.visible = bool(pictures)
        if pictures:
            self._picture.label = "The controller sees: " + ", ".join(pictures)
            self._picture.image = strip(pictures)
        for (chart, plot), box in zip(self._shown, self._boxes, strict=True):
            plot.visible = box.value
            if box.value and len(times):
                values = np.column_stack([rows[x.channel][:, x.part] for x in chart.lines])
                factor, unit = readable(float(np.abs(values).max()), chart.unit)
                if factor == 1 and values.any():  # once large, always so: the axis must not flicker
                    self._factors[chart.name] = factor, unit
                factor, unit = self._factors.get(chart.name, (factor, unit))
                at, values = thinned(times, factor * values, self._session.record.window / _POINTS)
                plot.title = f"{chart.name} ({unit})" if unit else chart.name
                plot.data = (at - times[-1], *np.ascontiguousarray(values.T))
