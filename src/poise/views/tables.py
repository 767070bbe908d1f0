"""Results as rows of text, for the terminal, the report and CSV."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from poise.core.units import quantity
from poise.evaluation.comparison import Comparison
from poise.evaluation.margins import SURVIVES, Margin

_DETECTORS = {
    "opencv": "read from the OpenCV detector, on rendered frames",
    "stand-in": "read from the detector's stand-in, with no frames rendered",
}


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def metric_names(units: Mapping[str, str]) -> list[str]:
    """The task's own metrics first, and then those that every task has."""
    general = ("return", "saturation")
    return sorted(units, key=lambda n: (n.endswith("_rate"), n in general, not units[n], n))


def results_table(comparison: Comparison) -> Table:
    names = metric_names(comparison.units)
    rows = [
        [
            result.controller,
            result.scenario,
            f"{result.successes}/{result.episodes}",
            "{:.1%}-{:.1%}".format(*result.interval),
            *(quantity(result.metrics.get(name), comparison.units[name]) for name in names),
        ]
        for result in comparison.results
    ]
    return Table("Results", ["controller", "scenario", "successes", "95% interval", *names], rows)


def differences_table(comparison: Comparison) -> Table:
    rows = [
        [
            one.controller,
            one.scenario,
            "{:+.1f} ({:+.1f} to {:+.1f})".format(*np.multiply(one.difference, 100)),
        ]
        for one in comparison.results
        if one.difference and one.difference[0]
    ]
    title = f"Successes less those of {comparison.results[0].controller}, on the same episodes"
    return Table(title, ["controller", "scenario", "points (95% interval)"], rows)


def _span(margin: Margin) -> str:
    if margin.low is None or margin.high is None:
        return "fails as it is"
    if margin.parameter == "delay":
        return f"up to {quantity(float(f'{margin.high:.2g}'), 's')}{' or more' * margin.high_open}"
    low, high = (f"{end / margin.nominal:.2f}x" for end in (margin.low, margin.high))
    return f"{'<' * margin.low_open}{low} to {'>' * margin.high_open}{high}"


def margins_table(comparison: Comparison) -> Table:
    spans: dict[str, dict[str, str]] = {}
    for margin in comparison.margins:
        spans.setdefault(margin.parameter, {})[margin.controller] = _span(margin)
    return Table(
        f"Margins: where at least {SURVIVES:.0%} of episodes succeed",
        ["parameter", *dict.fromkeys(margin.controller for margin in comparison.margins)],
        [[name, *row.values()] for name, row in spans.items()],
    )


def tables(comparison: Comparison) -> list[Table]:
    every = (make(comparison) for make in (results_table, differences_table, margins_table))
    return [table for table in every if table.rows]


def verdict(comparison: Comparison) -> list[str]:
    """Which controller is best, and anything that went wrong."""
    errors = {r.controller: r.error for r in reversed(comparison.results) if r.error}
    lines = [f"{name} failed: {error}" for name, error in reversed(errors.items())]
    lines += ["These episodes were on the twin."] * comparison.twin
    for kind, how in _DETECTORS.items():
        if names := dict.fromkeys(r.controller for r in comparison.results if r.detector == kind):
            lines.append(f"{', '.join(names)}: {how}.")
    if comparison.best is None:
        lines.append("No controller succeeded in any episode.")
    elif len({result.controller for result in comparison.results}) > 1:
        tied = f" Its lead over {', '.join(comparison.tied)} may be chance." * bool(comparison.tied)
        lines.append(f"Best: {comparison.best} (by successes, then by return).{tied}")
    own = [r for r in comparison.results if r.controller == comparison.best or not comparison.best]
    for result in [result for result in own if result.misses and not result.error][:3]:
        missed = f"{result.episodes - result.successes:,} of {result.episodes:,}"
        lines.append(f"{result.controller} missed {missed} in {result.scenario}: {result.misses}")
    return lines


def text_cell(text: str) -> str:
    """Text that a spreadsheet will not take for a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def results_csv(comparison: Comparison) -> str:
    """One row for each controller and scenario, in SI units."""
    names, text = metric_names(comparison.units), io.StringIO()
    writer = csv.writer(text)
    counts = ["episodes", "successes", "interval_low", "interval_high"]
    writer.writerow(["controller", "scenario", *counts, *map(text_cell, names), "error"])
    for result in comparison.results:
        labels = map(text_cell, (result.controller, result.scenario))
        figures = [
            result.episodes,
            result.successes,
            *result.interval,
            *map(result.metrics.get, names),
        ]
        writer.writerow([*labels, *figures, text_cell(result.error or "")])
    return text.getvalue()


def rig_tables(summaries: Sequence[Mapping[str, Any]], *, detailed: bool) -> list[Table]:
    """What `poise.api.rigs` found."""
    found = []
    for rig in summaries:
        rows = [["period", quantity(rig["period"], "s")]]
        for side in ("signals", "commands"):
            rows.append([side, ", ".join(f"{n} ({s['unit']})" for n, s in rig[side].items())])
        kinds = ("tasks", "baselines", "suites", "recipes", "pretrained")
        rows += [[kind, ", ".join(rig[kind])] for kind in kinds if rig[kind]]
        found.append(Table(f"{rig['name']}: {rig['summary']}", [], rows))
        if detailed:
            rows = [
                [
                    name,
                    f"{one['value']}",
                    one["unit"],
                    "{:g} to {:g}".format(*one["range"]) if one["range"] else "",
                ]
                for name, one in rig["parameters"].items()
            ]
            found.append(Table("Parameters", ["name", "value", "unit", "range in training"], rows))
            if rig["pretrained"]:
                found.append(
                    Table("Pretrained weights were made by", [], list(rig["pretrained"].items()))
                )
    return found
