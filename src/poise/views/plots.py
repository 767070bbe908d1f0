"""One figure of a comparison: learning curves, traces and the sweep."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from poise.control.problem import Problem
from poise.core.trace import Trace
from poise.core.units import readable
from poise.evaluation.comparison import Comparison
from poise.views.tables import metric_names

_MOST_CONTROLLERS = 10
_MOST_TICKS = 12
_MISS = "the first episode that the best missed"


def _label(axes: Axes, name: str, unit: str) -> None:
    """Label the vertical axis, in the unit that suits what has been drawn."""
    factor, unit = readable(float(np.abs(axes.dataLim.intervaly).max()), unit)
    axes.set_ylabel(f"{name} ({unit})" if unit else name)
    axes.yaxis.set_major_formatter(lambda value, _: f"{value * factor:.6g}")


def _floats(values: Any) -> np.ndarray:
    return np.array(list(values), float)


def _logarithmic_if_wide(axes: Axes) -> None:
    low, high = axes.dataLim.intervaly
    if 0 < low < high / 10:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if low > high / 300 else (1,)))
        axes.yaxis.set_minor_formatter("")


def _learning(
    panels: Sequence[Axes], rows: Sequence[Mapping[str, Any]], metric: str, colours: Any
) -> None:
    for stage in dict.fromkeys(row["stage"] for row in rows):
        own = [row for row in rows if row["stage"] == stage]
        steps = _floats(row["steps"] for row in own) / 1e6
        style = {"marker": ".", "color": colours.get(stage)}
        panels[0].plot(steps, 100 * _floats(row["success"] for row in own), **style)
        panels[1].plot(steps, _floats(row.get(metric) for row in own), **style)
    for panel in panels:
        panel.set(title="Learning, on validation episodes", xlabel="million steps")


def _traces(
    panels: Sequence[Axes], problem: Problem, traces: Mapping[str, Trace], colours: Any
) -> None:
    rig, goal = problem.rig, next(iter(problem.task.goals), None)
    actuator, variable = next(iter(rig.actuators)), next(iter(rig.State.variables))
    for name, trace in traces.items():
        series = trace.steps.state[variable] if goal is None else trace.steps.errors[goal]
        for panel, values in zip(panels, (series, trace.steps.command[actuator]), strict=True):
            first = np.reshape(values, (len(values), -1))[trace.live, 0]
            panel.plot(
                trace.steps.time[trace.live],
                first,
                color=colours[name],
                linewidth=0.8,
                label=name if name == _MISS and panel is panels[0] else None,
            )
    shown = variable if goal is None else problem.task.goals[goal].quantity
    if goal is not None:
        tolerance = problem.task.tolerance(goal)
        panels[0].axhspan(-tolerance, tolerance, color="0.9", zorder=0)
    _label(panels[0], shown + " error" * bool(goal), rig.unit(shown))
    _label(panels[1], actuator, problem.unit(actuator))
    for panel in panels:
        panel.set(title="First episode of the first scenario", xlabel="time (s)")


def _sweep(panels: Sequence[Axes], comparison: Comparison, metric: str, colours: Any) -> None:
    for index, (name, colour) in enumerate(colours.items()):
        own = [result for result in comparison.results if result.controller == name]
        at = np.arange(len(own)) + 0.06 * (index - (len(colours) - 1) / 2)
        rates = 100 * _floats(result.successes / result.episodes for result in own)
        bars = np.abs(100 * _floats(result.interval for result in own).T - rates)
        panels[0].errorbar(at, rates, bars, marker="o", color=colour, label=name, capsize=2)
        panels[1].plot(at, _floats(r.metrics.get(metric) for r in own), marker="o", color=colour)
    names = [result.scenario for result in own]
    single = all(name.count("=") == 1 for name in names)
    labels = [name.partition("=")[2] for name in names] if single else names
    ticks = range(0, len(names), 1 + len(names) // _MOST_TICKS)
    for panel in panels:
        panel.set_xticks(ticks, [labels[k].replace(" ", "\n") for k in ticks])
        panel.set(title="Evaluation", xlabel=names[0].partition("=")[0] if single else "")
        panel.set_xlim(-0.5, len(names) - 0.5)


def comparison_png(
    problem: Problem, comparison: Comparison, rows: Sequence[Mapping[str, Any]]
) -> bytes:
    names = list(dict.fromkeys(result.controller for result in comparison.results))
    colours = {name: f"C{index}" for index, name in enumerate(names[:_MOST_CONTROLLERS])}
    metric = next(iter(metric_names(comparison.units)), "return")
    columns = 3 if rows else 2
    with rc_context(
        {"text.parse_math": False, "font.size": 9, "axes.formatter.use_mathtext": False}
    ):
        figure = Figure((4.4 * columns, 6.6))
        panels = figure.subplots(2, columns).T
        figure.subplots_adjust(0.24 / columns, 0.09, 0.98, 0.89, 0.3, 0.36)
        if rows:
            _learning(panels[0], rows, metric, colours)
        traces = {name: trace for name, trace in comparison.traces.items() if name in colours}
        if comparison.first_miss is not None:
            traces[_MISS] = comparison.first_miss
        _traces(panels[-2], problem, traces, colours | {_MISS: "black"})
        _sweep(panels[-1], comparison, metric, colours)
        for successes, figures in panels[::2] if rows else panels[1:]:
            successes.set(ylabel="successes (%)", ylim=(min(successes.get_ylim()[0], 98), 100.5))
            _logarithmic_if_wide(figures)
            _label(figures, metric, comparison.units.get(metric, ""))
        figure.legend(loc="upper center", ncols=5, frameon=False)
        picture = io.BytesIO()
        figure.savefig(picture, format="png", dpi=100)
    return picture.getvalue()
