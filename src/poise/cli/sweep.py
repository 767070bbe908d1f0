"""The command that trains many runs."""

import contextlib
import sys
from pathlib import Path

from poise import api
from poise.cli.printing import print_json, print_tables, progress


def sweep(
    file: Path,
    /,
    *,
    address: str | None = None,
    out: Path | None = None,
    workers: int | None = None,
    json: bool = False,
) -> int:
    """Train the seeds, settings and recipes in a TOML file, and give intervals across seeds.

    Given again, it carries on with whatever has not finished.

    Args:
        file: The sweep's TOML file.
        address: A Ray cluster to run on, as HOST:PORT or auto; by default this machine.
        out: The sweep's folder; by default runs/FILE-sweep.
        workers: Runs at once; by default one for each core.
        json: Print one JSON object.
    """
    progress(f"Loading {file}")
    from poise.views.sweep_tables import sweep_table

    with contextlib.redirect_stdout(sys.stderr):
        swept = api.sweep(file, address=address, out=out, workers=workers, progress=progress)
    if json:
        print_json(swept.as_json())
    else:
        lines = [f"{run.label} failed: {run.error}" for run in swept.failed]
        if lines:
            lines.append("A failed seed counts as no successes. The same command tries it again.")
        lines.append(f"The runs and results.csv are in {swept.sweep}.")
        print_tables([sweep_table(swept.results, swept.units)], lines)
    return int(bool(swept.failed))
