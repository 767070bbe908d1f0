"""The files that show a comparison: a plot, a CSV and a self-contained HTML page."""

import base64
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

from poise.control.problem import Problem
from poise.core.files import write_whole
from poise.core.trace import Trace
from poise.evaluation.comparison import Comparison
from poise.evaluation.scenarios import Scenario, first_episode
from poise.views.animation import comparison_gif, paths_png
from poise.views.plots import comparison_png
from poise.views.tables import Table, results_csv, tables, verdict

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; margin: 2em auto; max-width: 84em; padding: 0 1em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { border-bottom: 1px solid #ddd; padding: 0.2em 0.9em; text-align: left }
img { max-width: 100% }
"""


def _table(table: Table) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = "\n".join([row("th", table.header), *(row("td", cells) for cells in table.rows)])
    return f"<h2>{escape(table.title)}</h2>\n<table>\n{body}\n</table>"


def _picture(title: str, kind: str, content: bytes) -> str:
    data = base64.b64encode(content).decode()
    return f'<h2>{title}</h2>\n<img alt="{title}" src="data:image/{kind};base64,{data}">'


def write_report(
    folder: Path,
    name: str,
    problem: Problem,
    comparison: Comparison,
    scenario: Scenario,
    seed: int,
    *,
    rows: Sequence[Mapping[str, Any]] = (),
    beside: Mapping[str, Trace] | None = None,
) -> None:
    """Write the CSV, the plot, any animation and the page.

    The traces are of the first episode of `scenario` with `seed`. `rows` are those of training, and
    `beside` holds the model and its twin under the same commands.
    """
    write_whole(folder / "results.csv", results_csv(comparison).encode())
    plot = comparison_png(problem, comparison, rows)
    write_whole(folder / "plot.png", plot)
    parts = [
        f'<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<title>{escape(name)}</title>',
        f"<style>{_STYLE}</style>\n<h1>{escape(name)}</h1>",
        *(f"<p>{escape(line)}</p>" for line in verdict(comparison)),
        "<p>All figures are from simulation.</p>",
        *map(_table, tables(comparison)),
        _picture("Plots", "png", plot),
    ]
    rig, task = first_episode(problem, scenario, seed)
    if paths := paths_png(rig, task, comparison.traces):
        write_whole(folder / "paths.png", paths)
        parts.append(_picture("Paths in the first episode", "png", paths))
    films = {
        "animation.gif": ("First episode of the first scenario", comparison.traces),
        "twin.gif": ("The model and its twin under the same commands", beside or {}),
    }
    for file, (title, traces) in films.items():
        if animation := comparison_gif(rig, task, traces):
            write_whole(folder / file, animation)
            parts.append(_picture(title, "gif", animation))
    write_whole(folder / "report.html", "\n".join([*parts, "</html>\n"]).encode())
