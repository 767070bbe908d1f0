"""A sweep's results as rows of text, for the terminal and CSV."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

from poise.core.units import quantity, readable
from poise.evaluation.across_seeds import Estimate, Spread
from poise.views.tables import Table, metric_names, text_cell


def _with_half_width(found: Estimate | None, unit: str) -> str:
    """Such as `40.5 mrad +/- 7.5`, both in that unit."""
    if found is None or found.mean is None or found.interval is None:
        return quantity(found.mean if found else None, unit)
    factor = 100 if unit == "%" else readable(found.mean, unit)[0]
    half = factor * (found.interval[1] - found.interval[0]) / 2
    return f"{quantity(found.mean, unit)} +/- {quantity(float(f'{half:.2g}'))}"


def sweep_table(results: Sequence[Spread], units: Mapping[str, str]) -> Table:
    names = metric_names(units)
    rows = [
        [
            one.recipe,
            *map(str, one.settings.values()),
            one.controller,
            one.scenario or "-",
            f"{one.finished}/{len(one.seeds)}",
            quantity(one.success.mean, "%"),
            "{:.1%}-{:.1%}".format(*one.success.interval) if one.success.interval else "-",
            *(_with_half_width(one.metrics.get(name), units[name]) for name in names),
        ]
        for one in results
    ]
    header = ["recipe", *results[0].settings, "controller", "scenario", "seeds", "successes"]
    return Table("Means across seeds, with 95% intervals", [*header, "interval", *names], rows)


def _figures(found: Estimate | None) -> list[Any]:
    return [found and found.mean, *((found and found.interval) or (None, None))]


def sweep_csv(results: Sequence[Spread], units: Mapping[str, str]) -> str:
    """One row for each combination, controller and scenario, in SI units."""
    names, text = metric_names(units), io.StringIO()
    header = ["recipe", *results[0].settings, "controller", "scenario", "seeds", "finished"]
    header += [name + end for name in ("success", *names) for end in ("", "_low", "_high")]
    rows: list[list[Any]] = [header]
    for one in results:
        row = [one.recipe, *one.settings.values(), one.controller, one.scenario]
        estimates = one.success, *map(one.metrics.get, names)
        figures = [figure for found in estimates for figure in _figures(found)]
        rows.append([*row, len(one.seeds), one.finished, *figures])
    csv.writer(text).writerows(
        [text_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return text.getvalue()
