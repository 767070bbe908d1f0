"""`poise evaluate`."""

import contextlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from poise.api.controllers import maker
from poise.api.loading import RigLike, TaskLike, configured, describe
from poise.control.equilibrium import DesignError
from poise.control.problem import Problem
from poise.core.errors import InputError, Problems
from poise.core.files import read_record, write_record
from poise.core.parameters import Parameter
from poise.core.settings import Settings, find, gather, pairs
from poise.evaluation.comparison import Broken, Comparison, Entrant, compare, require_feasible
from poise.evaluation.scenarios import Scenario, Suite, scenarios, suites_of
from poise.evaluation.twins import beside_model, open_twin

Progress = Callable[[str], None]
EPISODES = 1_000
_TWIN_EPISODES = 20


def silent(message: str) -> None:
    """The default `progress`."""


def whole_number(name: str, value: Any, low: int, high: float) -> int:
    return int(Parameter(low, low=low, high=high, kind=int, name=name).checked(value))


def chosen_scenarios(
    problem: Problem, suite: str | None, sweep: Mapping[str, Any]
) -> list[Scenario]:
    """A named suite is crossed with the sweep. Otherwise the sweep replaces the suite's own."""
    suites = suites_of(problem.task)
    name = find(suite or next(iter(suites)), suites, "The task", "suite")
    chosen = suites[name]
    if sweep and suite is None:
        chosen = Suite(chosen.settings, vary=chosen.vary)
    return scenarios(problem, name, chosen, sweep)


def evaluate(
    rig: RigLike,
    *controllers: Any,
    task: TaskLike = None,
    suite: str | None = None,
    sweep: Settings = (),
    episodes: int | None = None,
    seed: int = 0,
    margins: bool = False,
    twin: bool = False,
    out: str | Path | None = None,
    settings: Settings = (),
    config: str | Path | None = None,
    progress: Progress = silent,
) -> Comparison:
    """Judge controllers on the same episodes.

    Args:
        rig: A built-in rig's name, the path of a Python file, or a `Rig`.
        controllers: Baselines by name, "pretrained", run folders, "pid:kp=...", "FILE.py:NAME",
            functions or controller objects, or a mapping from labels to those.
        suite: The named set of scenarios; by default the task's first.
        sweep: Values for parameters of the plant alone, as {"mass": [0.02, "1.5x"]}.
        episodes: Episodes for each controller in each scenario: 1,000, or 20 on a twin.
        margins: Also find how much delay and drift each controller survives.
        twin: Run on the rig's twin, in place of its own equations.
        out: A folder for `results.csv`, `results.json` and `report.html`.
        settings, config: Changes to both the plant and the design model; the first wins.
        progress: Called with a line of text as the work goes on.
    """
    source = describe(rig, task)
    episodes = (_TWIN_EPISODES if twin else EPISODES) if episodes is None else episodes
    with Problems() as problems:
        problem, _ = configured(source, gather(config, settings, problems), problems)
        makers = {}
        for label, given in labelled(controllers).items():
            with problems.noted():
                makers[label] = maker(source, problem, given)
        with problems.noted():
            seed = whole_number("seed", seed, 0, 2**32)
        suite = suite or (problem.task.twin_suite if twin else None)
        chosen = chosen_scenarios(problem, suite, pairs(sweep, problems))
        require_feasible(chosen, len(makers), episodes)
        if twin and margins:
            problems.add("--margins does not go with --twin. Use --sweep there.")
        model = open_twin(problem.rig) if twin else None
    folder = None if out is None else _report_folder(Path(out))
    progress(f"Preparing {', '.join(makers)}")
    made: dict[str, Entrant] = {}
    for label, make in makers.items():
        try:
            made[label] = make()
        except DesignError as error:
            made[label] = Broken(str(error))
    options: dict[str, Any] = {"episodes": episodes, "seed": seed, "margins": margins}
    with contextlib.closing(model) if model else contextlib.nullcontext():
        comparison = compare(problem, made, chosen, twin=model, progress=progress, **options)
    if folder is not None:
        from poise.views.report import write_report

        write_record(folder / "results.json", "results", comparison.as_json())
        beside = beside_model(problem, chosen[0], comparison.traces, seed) if twin else {}
        write_report(folder, source.name, problem, comparison, chosen[0], seed, beside=beside)
    return comparison


def _report_folder(path: Path) -> Path:
    """A new or empty folder, or one whose earlier evaluation is to be replaced."""
    if (path / "run.json").exists():
        raise InputError(
            f"{path} holds a training run, whose report would be lost. Give another --out."
        )
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot use {path} for the report: {error.strerror}.") from None
    ours = (
        "results.json",
        "results.csv",
        "report.html",
        "plot.png",
        "animation.gif",
        "twin.gif",
        "paths.png",
    )
    if held := [name for name in ours if (path / name).exists()]:
        try:
            read_record(path / "results.json", "results", {})
        except InputError:
            raise InputError(
                f"{path} already has a {held[0]} of its own. Give another --out."
            ) from None
    return path


def labelled(controllers: tuple[Any, ...]) -> dict[str, Any]:
    named: list[tuple[str, Any]] = []
    for given in controllers:
        if isinstance(given, Mapping):
            named += given.items()
        elif isinstance(given, list | tuple):
            named += labelled(tuple(given)).items()
        elif isinstance(given, str | Path):
            named.append((str(given), given))
        else:
            named.append((getattr(given, "__name__", type(given).__name__), given))
    if not named:
        raise InputError("Name at least one controller, such as a baseline or a run folder.")
    found: dict[str, Any] = {}
    for label, given in named:
        labels = (label if n == 1 else f"{label} ({n})" for n in range(1, len(named) + 1))
        found[next(free for free in labels if free not in found)] = given
    return found
