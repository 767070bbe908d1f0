"""The files that show a comparison: a plot, a CSV and a self-contained HTML page."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from poise.control.problem import Problem
from poise.core.files import write_whole
from poise.core.trace import Trace
from poise.evaluation.comparison import Comparison
from poise.evaluation.scenarios import Scenario, first_episode
from poise.views.animation import comparison_gif, paths_png
from poise.views.page import page, paragraphs, picture, table
from poise.views.plots import comparison_png
from poise.views.tables import results_csv, tables, verdict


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
        *paragraphs([*verdict(comparison), "All figures are from simulation."]),
        *map(table, tables(comparison)),
        picture("Plots", "png", plot),
    ]
    rig, task = first_episode(problem, scenario, seed)
    if paths := paths_png(rig, task, comparison.traces):
        write_whole(folder / "paths.png", paths)
        parts.append(picture("Paths in the first episode", "png", paths))
    films = {
        "animation.gif": ("First episode of the first scenario", comparison.traces),
        "twin.gif": ("The model and its twin under the same commands", beside or {}),
    }
    for file, (title, traces) in films.items():
        if animation := comparison_gif(rig, task, traces):
            write_whole(folder / file, animation)
            parts.append(picture(title, "gif", animation))
    write_whole(folder / "report.html", page(name, parts))
