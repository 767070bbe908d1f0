"""`poise train`."""

import contextlib
import shlex
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from poise.api.controllers import baselines_of, maker, traced
from poise.api.evaluating import EPISODES, Progress, chosen_scenarios, silent, whole_number
from poise.api.loading import RigLike, Source, TaskLike, configured, describe
from poise.api.run_record import (
    given_again,
    read_stored,
    require_same,
    run_record,
    stages_as_stored,
    with_stored,
)
from poise.control.equilibrium import DesignError, Unholdable, rest_in_words
from poise.control.modes import require_holdable
from poise.control.problem import Problem
from poise.core.compiling import CompileClock
from poise.core.controller import Controller
from poise.core.errors import InputError, Problems, unknown
from poise.core.files import write_record
from poise.core.saving import save_controller
from poise.core.settings import Settings, find, gather
from poise.evaluation.comparison import (
    Comparison,
    Result,
    compare,
    require_feasible,
)
from poise.evaluation.margins import deepest, margin_parameters
from poise.evaluation.scenarios import Scenario, Suite, plants, scenario
from poise.learn.clone import Clone
from poise.learn.policy import Policy
from poise.learn.recipes import Recipe, adjusted, recipes_of
from poise.learn.run_folder import KEPT, RunFolder, claimed, new_run_path, numbered_runs
from poise.learn.stage import MAX_STEPS
from poise.learn.training import Training


@dataclass(frozen=True)
class Trained:
    """A finished run."""

    run: Path
    steps: int
    compile_seconds: float
    """Of this call, as is `train_seconds`. The two do not overlap."""
    train_seconds: float
    policy: Policy
    kept: str
    """The stage whose policy did best in validation, and which the run folder stands for."""
    comparison: Comparison

    @property
    def results(self) -> list[Result]:
        return self.comparison.results

    def as_json(self) -> dict[str, Any]:
        times = {"compile_seconds": self.compile_seconds, "train_seconds": self.train_seconds}
        own = {"run": str(self.run), "steps": self.steps, **times, "kept": self.kept}
        return own | self.comparison.as_json()


def train(
    rig: RigLike,
    *,
    task: TaskLike = None,
    recipe: str | Recipe | None = None,
    seed: int | None = None,
    steps: int | None = None,
    out: str | Path | None = None,
    resume: bool = False,
    start_from: Any = None,
    episodes: int | None = None,
    margins: bool | None = None,
    report: bool = True,
    settings: Settings = (),
    config: str | Path | None = None,
    progress: Progress = silent,
) -> Trained:
    """Design the baselines, run a recipe, and compare all of them on the task's first suite.

    Args:
        rig: A built-in rig's name, the path of a Python file, or a `Rig`.
        recipe: A recipe's name, or a list of stages; by default "default".
        seed: By default 0.
        steps: Decisions to simulate in all, shared among the stages in proportion.
        out: The run's folder; by default the next free `runs/RIG-N`.
        resume: Carry on in `out`, or in the latest `runs/RIG-N`. What is not given is as it was.
        start_from: A policy to train further, or any other controller to learn from.
        episodes, margins: As in `evaluate`, for the final comparison; by default 1,000 and True.
        report: Draw the plots and write `report.html` and `results.csv`.
        settings, config: Changes to the rig, the task and the stages; the first wins.
        progress: Called with a line of text as the work goes on.
    """
    given: dict[str, Any] = {"task": task, "recipe": recipe, "seed": seed, "steps": steps}
    given |= {"episodes": episodes, "margins": margins}
    given["from"] = str(start_from) if isinstance(start_from, Path) else start_from
    source = describe(rig, task)
    with Problems() as problems:
        given["settings"] = gather(config, settings, problems)
        out, stored = _resumed(source, out) if resume else (out, None)
        if stored is not None:
            given = with_stored(given, stored)
            source = describe(rig, given["task"])
        plan = _plan(source, given, problems)
        if stored is not None and source.folder and given_again(given, stored):
            plan = plan._replace(stages=stages_as_stored(plan.stages, stored))
    record = run_record(source, plan.problem, plan.stages, given)
    if stored is not None:
        require_same(Path(out or ""), stored, record)
    with CompileClock() as clock:
        _describe_rest(plan.problem, progress)
        start = plan.make_start and traced(plan.make_start(), "What training starts from")
        with claimed(Path(out or new_run_path(source.name)), resume=resume) as folder:
            try:
                if not folder.begun:
                    folder.begin(record, source.file)
                about = {key: record[key] for key in ("command", "interface")}
                return _carry_out(plan, start, folder, about, clock, report, progress)
            except KeyboardInterrupt as stop:
                words = ["poise", "train", str(source.file or source.name), "--resume", "--out"]
                stop.add_note(f"To carry on: {shlex.join([*words, str(folder.path)])}")
                raise


def require_trainable(rig: RigLike, problems: Problems, **given: Any) -> None:
    """Find what `train` would refuse in these of its arguments, with no compiling."""
    _plan(describe(rig, given["task"]), given | {"from": None, "margins": False}, problems)


class _Plan(NamedTuple):
    """What was asked for, checked."""

    source: Source
    problem: Problem
    stages: Recipe
    scenarios: list[Scenario]
    make_start: Any
    seed: int
    steps: int | None
    episodes: int
    margins: bool


def _carry_out(
    plan: _Plan,
    start: Controller | None,
    folder: RunFolder,
    about: dict[str, Any],
    clock: CompileClock,
    report: bool,
    progress: Progress,
) -> Trained:
    problem, seed = plan.problem, plan.seed
    baselines = _baselines(plan.source, problem, plan.stages, progress)
    for name, baseline in baselines.items():
        with contextlib.suppress(InputError):  # a plain function is only in its file
            save_controller(folder.controller(name), baseline, about)
    # With the comparison's delay lines, validation compiles what the comparison needs too.
    every = [scenario(problem, Suite(vary=True), {}), *plan.scenarios]
    judge = plants(problem, every, deepest(problem) if plan.margins else 1)[0]
    judge = replace(judge, detects=False)
    training = Training(problem, folder, judge, seed=seed, about=about, progress=progress)
    began, before = time.monotonic(), clock.seconds
    policies, kept = training.run(plan.stages, baselines, start, plan.steps)
    spent = time.monotonic() - began - (clock.seconds - before)

    options: dict[str, Any] = {"episodes": plan.episodes, "seed": seed, "margins": plan.margins}
    comparison = compare(
        problem, baselines | policies, plan.scenarios, progress=progress, **options
    )
    trained = Trained(
        folder.path, training.steps, clock.seconds, spent, policies[kept], kept, comparison
    )
    write_record(folder.path / "results.json", "results", trained.as_json())
    if report:
        from poise.views.report import write_report

        name, first = plan.source.name, plan.scenarios[0]
        write_report(folder.path, name, problem, comparison, first, seed, rows=training.rows)
    return trained


def _resumed(source: Source, out: str | Path | None) -> tuple[Path, dict[str, Any] | None]:
    """The folder to resume, and its record unless it was stopped before writing one."""
    if out is None and not (runs := numbered_runs(source.name)):
        raise InputError(f"There is no runs/{source.name}-N to resume. Name the folder with --out.")
    path = runs[max(runs)] if out is None else Path(out)
    return path, read_stored(path) if (path / "run.json").exists() else None


def _plan(source: Source, given: dict[str, Any], problems: Problems) -> _Plan:
    for name, low, high in (("seed", 0, 2**32), ("steps", 1, MAX_STEPS)):
        if given[name] is not None:
            with problems.noted():
                given[name] = whole_number(name, given[name], low, high)
    problem, learning = configured(source, given["settings"], problems)
    recipe, recipes = given["recipe"] or "default", recipes_of(source.task)
    if isinstance(recipe, str):
        recipe = recipes[find(recipe, recipes, source.name, "recipe")]
    stages, taken = adjusted(recipe, learning, problems), [*baselines_of(source), "lqg"]
    for stage in stages:
        if stage.name in (*taken, KEPT):
            problems.add(f"A stage cannot be named '{stage.name}'; that name is taken.")
        if isinstance(stage, Clone) and stage.teacher and stage.teacher not in taken:
            problems.add(unknown(source.name, "baseline or earlier stage", stage.teacher, taken))
        stage.require_room()
        taken.append(stage.name)
    episodes = EPISODES if given["episodes"] is None else given["episodes"]
    chosen = chosen_scenarios(problem, None, {})
    require_feasible(chosen, 1, episodes)
    margin_parameters(problem)
    start = None if given["from"] is None else maker(source, problem, given["from"])
    seed, margins = given["seed"] or 0, given["margins"] is not False
    return _Plan(source, problem, stages, chosen, start, seed, given["steps"], episodes, margins)


def _describe_rest(problem: Problem, progress: Progress) -> None:
    """Say where the rig rests, and stop if nothing could hold it there."""
    if not problem.task.goals:
        return
    try:
        progress(f"At rest on the goal: {rest_in_words(problem.rig, problem.equilibrium)}")
        require_holdable(problem.models)
    except Unholdable:
        raise
    except DesignError as error:
        progress(str(error))


def _baselines(
    source: Source, problem: Problem, stages: Recipe, progress: Progress
) -> dict[str, Any]:
    """The task's baselines and the recipe's teachers, as far as they can be designed."""
    names = list(baselines_of(source))
    if source.task.goals and any(getattr(stage, "teacher", "") == "lqg" for stage in stages):
        names.append("lqg")
    designed = {}
    for name in dict.fromkeys(names):
        progress(f"Designing {name}")
        try:
            designed[name] = traced(maker(source, problem, name)(), f"The baseline {name}")
        except DesignError as error:
            progress(f"There is no {name}. {error}")
    return designed
