"""`poise evaluate`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from poise.api.controllers import maker
from poise.api.loading import RigLike, TaskLike, configured, describe
from poise.control.problem import Problem
from poise.core.errors import InputError, Problems
from poise.core.parameters import Parameter
from poise.core.settings import Settings, find, gather, pairs
from poise.evaluation.comparison import Comparison, compare, require_feasible
from poise.evaluation.scenarios import Scenario, Suite, scenarios, suites_of

Progress = Callable[[str], None]
EPISODES = 1_000


def silent(message: str) -> None:
    """The default `progress`."""


def whole_number(name: str, value: Any, low: int, high: float) -> int:
    return int(Parameter(low, low=low, high=high, kind=int, name=name).checked(value))


def chosen_scenarios(
    problem: Problem, suite: str | None, sweep: Mapping[str, Any]
) -> list[Scenario]:
    """A named suite is crossed with the sweep. Without one, the sweep replaces the default's own."""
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
    episodes: int = EPISODES,
    seed: int = 0,
    margins: bool = False,
    settings: Settings = (),
    config: str | Path | None = None,
    progress: Progress = silent,
) -> Comparison:
    """Judge controllers on the same episodes.

    Args:
        rig: A built-in rig's name, the path of a Python file, or a `Rig`.
        controllers: Baselines by name, "pretrained", run folders or `Controller` objects, or a
            mapping from labels to those.
        suite: The named set of scenarios; by default the task's first.
        sweep: Values for parameters of the plant alone, as {"mass": [0.02, "1.5x"]}.
        episodes: Episodes for each controller in each scenario.
        margins: Also find how much delay and drift each controller survives.
        settings, config: Changes to both the plant and the design model; the first wins.
        progress: Called with a line of text as the work goes on.
    """
    source = describe(rig, task)
    with Problems() as problems:
        problem, _ = configured(source, gather(config, settings, problems), problems)
        makers = {}
        for label, given in _labelled(controllers).items():
            with problems.noted():
                makers[label] = maker(source, problem, given)
        with problems.noted():
            seed = whole_number("seed", seed, 0, 2**32)
        chosen = chosen_scenarios(problem, suite, pairs(sweep, problems))
        require_feasible(chosen, len(makers), episodes)
    progress(f"Preparing {', '.join(makers)}")
    made = {label: make() for label, make in makers.items()}
    return compare(
        problem, made, chosen, episodes=episodes, seed=seed, margins=margins, progress=progress
    )


def _labelled(controllers: tuple[Any, ...]) -> dict[str, Any]:
    named: list[tuple[str, Any]] = []
    for given in controllers:
        if isinstance(given, Mapping):
            named += given.items()
        elif isinstance(given, list | tuple):
            named += _labelled(tuple(given)).items()
        elif isinstance(given, str | Path):
            named.append((str(given), given))
        else:
            named.append((getattr(given, "__name__", type(given).__name__), given))
    if not named:
        raise InputError("Name at least one controller, such as a baseline or a run folder.")
    labelled: dict[str, Any] = {}
    for label, given in named:
        labels = (label if n == 1 else f"{label} ({n})" for n in range(1, len(named) + 1))
        labelled[next(free for free in labels if free not in labelled)] = given
    return labelled
