"""The `poise` command. Each subcommand calls the function of its name in `poise.api`."""

import contextlib
import gc
import os
import shlex
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

from cyclopts import App, CycloptsError, Parameter

from poise import api
from poise.cli import bench, demo, logs, sweep
from poise.cli.common import Common
from poise.cli.printing import print_findings, print_json, print_tables, progress
from poise.core.errors import InputError, PoiseError

app = App(
    name="poise",
    help="From a rig's equations to a classical baseline and a trained controller.",
    version=lambda: version("poise"),
    default_parameter=Parameter(negative=()),
    exit_on_error=False,
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)


@app.command
def rigs(rig: str | None = None, /, *, task: str | None = None, json: bool = False) -> None:
    """List the built-in rigs, or show one rig with its parameters.

    Args:
        rig: A built-in rig or a Python file.
        task: One of the rig's tasks; by default its first.
        json: Print one JSON object.
    """
    from poise.views.tables import rig_tables

    with contextlib.redirect_stdout(sys.stderr):
        found = api.rigs(rig, task=task)
    if json:
        print_json({"rigs": found})
    else:
        print_tables(rig_tables(found, detailed=rig is not None))


@app.command
def new(name: str, /, *, json: bool = False) -> None:
    """Write NAME.py, a short working rig to edit.

    Args:
        name: The file's name, with or without a folder.
        json: Print one JSON object.
    """
    path = api.new(name)
    if json:
        print_json({"file": str(path)})
    else:
        quoted = shlex.quote(str(path))
        print(f"Wrote {path}. Put your equations in it, then:")
        print(f"  poise check {quoted}\n  poise train {quoted}")


@app.command
def check(rig: str, /, *, common: Common = Common()) -> int:
    """Look for mistakes in a rig, and say whether its rate, delay and actuators can hold it.

    Args:
        rig: A built-in rig or a Python file.
    """
    progress(f"Loading {rig}")
    checked = common.call(api.check, rig, progress=progress)
    if common.json:
        print_json(checked.as_json())
    else:
        print_findings(checked.findings, checked.verdict)
    return int(not checked.sound)


@app.command
def train(
    rig: str,
    /,
    *,
    recipe: str | None = None,
    seed: int | None = None,
    steps: float | None = None,
    out: Path | None = None,
    resume: bool = False,
    start_from: Annotated[str | None, Parameter(name="--from")] = None,
    episodes: int | None = None,
    margins: Annotated[bool | None, Parameter(negative="--no-margins")] = None,
    common: Common = Common(),
) -> None:
    """Design the baselines, train a policy, and compare them.

    Args:
        rig: A built-in rig or a Python file.
        recipe: The training plan; `poise rigs RIG` lists them.
        seed: By default 0.
        steps: Decisions to simulate in all; by default as the recipe says.
        out: The run's folder; by default the next free runs/RIG-N.
        resume: Carry on with an interrupted run.
        start_from: A policy to train further, or another controller to learn from.
        episodes: Episodes a scenario in the final comparison; by default 1000.
        margins: Find how much delay and drift each controller survives; by default it does.
    """
    progress(f"Loading {rig}")
    from poise.views.tables import tables, verdict

    trained = common.call(
        api.train,
        rig,
        recipe=recipe,
        seed=seed,
        steps=steps,
        out=out,
        resume=resume,
        start_from=start_from,
        episodes=episodes,
        margins=margins,
        progress=progress,
    )
    if common.json:
        print_json(trained.as_json())
        return
    closing = [
        f"{trained.steps:,} steps in {trained.train_seconds:.1f} s, "
        f"and {trained.compile_seconds:.1f} s of compiling.",
        f"The run is in {trained.run}; see its report.html. The policy that it keeps is "
        f"'{trained.kept}', the best learned one in validation.",
    ]
    print_tables(tables(trained.comparison), [*verdict(trained.comparison), *closing])


@app.command
def evaluate(
    rig: str,
    /,
    *controllers: str,
    suite: str | None = None,
    sweep: list[str] | None = None,
    episodes: int | None = None,
    seed: int = 0,
    margins: bool = False,
    twin: bool = False,
    out: Path | None = None,
    common: Common = Common(),
) -> int:
    """Judge controllers on the same episodes.

    Args:
        rig: A built-in rig or a Python file.
        controllers: Baselines by name, pretrained, pretrained:RECIPE, run folders, RUN:STAGE,
            pid:kp=1,ki=2,kd=3, or your own function or class as FILE.py:NAME.
        suite: A named set of scenarios; by default the task's first.
        sweep: KEY=A,B,C changes only the plant. A value may be relative, as 0.7x. Repeatable.
        episodes: Episodes for each controller in each scenario: 1000, or 20 on a twin.
        seed: Chooses the episodes.
        margins: Also find how much delay and drift each controller survives.
        twin: Run on the rig's twin, in place of its own equations.
        out: A folder for the results as CSV, and an HTML report.
    """
    progress(f"Loading {rig}")
    from poise.views.tables import tables, verdict

    comparison = common.call(
        api.evaluate,
        rig,
        *controllers,
        suite=suite,
        sweep=sweep or (),
        episodes=episodes,
        seed=seed,
        margins=margins,
        twin=twin,
        out=out,
        progress=progress,
    )
    if common.json:
        print_json(comparison.as_json())
    else:
        where = (
            f"The CSV and the report are in {out}."
            if out
            else "--out DIR writes a CSV and a report."
        )
        print_tables(tables(comparison), [*verdict(comparison), where])
    return int(all(result.error and not result.successes for result in comparison.results))


@app.command
def export(
    rig: str,
    controller: str,
    /,
    *,
    to: str,
    out: Path,
    int8: bool = False,
    name: str | None = None,
    episodes: int = 100,
    common: Common = Common(),
) -> None:
    """Write a whole controller for a computer or a microcontroller, checked against the simulator.

    Args:
        rig: A built-in rig or a Python file.
        controller: As for evaluate.
        to: onnx, pi, c, arduino or hailo.
        out: A new or empty folder.
        int8: Quantise the network, for onnx and pi.
        name: The prefix of the C files and functions; by default the rig's name.
        episodes: How many episodes an int8 network is judged on.
    """
    progress(f"Loading {rig}")
    options = {"to": to, "out": out, "int8": int8, "name": name, "episodes": episodes}
    exported = common.call(api.export, rig, controller, progress=progress, **options)
    if common.json:
        print_json(exported.as_json())
    else:
        from poise.views.tables import tables

        print_tables(tables(exported.comparison) if exported.comparison else [], exported.summary())


app.command(bench.calibrate)
app.command(bench.run)
app.command(logs.fit)
app.command(logs.replay)
app.command(demo.demo)
app.command(sweep.sweep)


@app.command
def overlay(rig: str, log: Path, /, *, seconds: float = 2.0, common: Common = Common()) -> None:
    """Drive the model with a log's commands, and draw its readings over the rig's.

    Args:
        rig: A built-in rig or a Python file.
        log: The folder of a run or a calibration.
        seconds: How much of each episode is drawn.
    """
    drawn = common.call(api.overlay, rig, log, seconds=seconds)
    if common.json:
        print_json(drawn.as_json())
    else:
        print(*drawn.summary(), sep="\n")


def run(arguments: list[str] | None = None) -> int:
    """Run one command and return its exit status: 0 done, 1 the work failed, 2 bad input."""
    try:
        return int(app(arguments) or 0)
    except CycloptsError:
        return 2
    except PoiseError as error:
        print(error, file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt as stop:
        print("\nStopped.", *getattr(stop, "__notes__", ()), file=sys.stderr)
        return 130


def main() -> None:
    # Importing and tracing make many objects and little garbage; collecting as often as Python
    # does by default costs a quarter of the start-up.
    gc.set_threshold(200_000)
    # The matrices of a design are tiny. OpenBLAS's threads only spin on them, for five times the
    # processor time. It reads this when NumPy loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    status = run()
    gc.freeze()
    sys.exit(status)
