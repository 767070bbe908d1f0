"""The commands that read a rig's logs."""

import shlex
import textwrap
from pathlib import Path

from poise import api
from poise.cli.common import Common
from poise.cli.printing import print_findings, print_json, print_tables, progress


def fit(
    rig: str,
    /,
    *logs: Path,
    validate: list[Path] | None = None,
    free: list[str] | None = None,
    bounds: list[str] | None = None,
    columns: list[str] | None = None,
    validate_columns: list[str] | None = None,
    method: str | None = None,
    starts: int = 4,
    seed: int = 0,
    out: Path | None = None,
    common: Common = Common(),
) -> None:
    """Fit a rig's parameters and delay to its logs.

    Args:
        rig: A built-in rig or a Python file.
        logs: Folders from poise run, delimited text or MATLAB files.
        validate: A log to score the model on; by default the last quarter of each. Repeatable.
        free: KEY,KEY: the parameters to fit; by default those that vary, and delay.
        bounds: KEY=LOW:HIGH,... for the search.
        columns: SIGNAL=COLUMN,... where the names differ. A column may be a number or a formula,
            and may end in :UNIT.
        validate_columns: The same for --validate, if they differ.
        method: prediction, which allows for disturbances, or simulation; by default as suits.
        starts: From how many first guesses to search.
        seed: Chooses the guesses after the first.
        out: A new folder for the settings file and the report; by default fits/RIG-N.
    """
    progress(f"Loading {rig}")
    done = common.call(
        api.fit,
        rig,
        *logs,
        validate=validate or (),
        free=free,
        bounds=bounds or (),
        columns=columns or (),
        validate_columns=validate_columns,
        method=method,
        starts=starts,
        seed=seed,
        out=out or True,
        progress=progress,
    )
    if common.json:
        print_json(done.as_json())
        return
    from poise.views.fits import estimates_table

    print(*(line for log in done.logs for line in log.summary()), "", sep="\n")
    task = ["--task", common.task] if common.task else []
    train = shlex.join(["poise", "train", rig, *task, "--config", str(done.config)])
    closing = f"Log and model are drawn in {done.out / 'report.html'}."
    if any(one.status in ("fitted", "tangled") for one in done.parameters.values()):
        closing += f" To use the fit:\n  {train}"
    print_tables(
        [estimates_table(done.parameters)], [textwrap.fill(done.verdict, 100), "", closing]
    )


def replay(
    bundle: Path,
    log: Path,
    /,
    *,
    rig: str | None = None,
    columns: list[str] | None = None,
    out: Path | None = None,
    common: Common = Common(),
) -> None:
    """Explain a run from its log: the commands, their timing, the inputs and the plant.

    Args:
        bundle: The folder from poise export.
        log: A folder from poise run, delimited text or a MATLAB file.
        rig: Your rig's Python file. A built-in rig is found by its name.
        columns: As for fit.
        out: A new folder for the answers, and a picture of log and model.
    """
    options = {"rig": rig, "columns": columns or (), "out": out}
    done = common.call(api.replay, bundle, log, progress=progress, **options)
    if common.json:
        print_json(done.as_json())
        return
    from poise.views.fits import figures_table

    print(*done.log.summary(), "", sep="\n")
    print_tables([figures_table(done.metrics)] * bool(done.metrics))
    levels = {True: "ok", False: "problem", None: "unknown"}
    print_findings(
        ((levels[x.sound], topic, x.text) for topic, x in done.answers.items()), done.verdict
    )
