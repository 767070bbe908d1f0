"""`poise check`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from poise.api.controllers import designers_of
from poise.api.evaluating import Progress, silent
from poise.api.loading import RigLike, TaskLike, load_problem
from poise.checks.dimensions import check_units
from poise.checks.findings import Finding
from poise.checks.holding import check_authority, check_equilibrium, check_modes, check_timing
from poise.checks.simulation import check_parameters, check_step_size
from poise.control.equilibrium import DesignError
from poise.control.linear import StateSpace
from poise.control.problem import Problem
from poise.core.random import episode_seeds
from poise.core.scoring import LANES, run_episodes
from poise.core.settings import Settings
from poise.evaluation.misses import misses_in_words


@dataclass(frozen=True)
class Checked:
    findings: list[Finding]
    verdict: str
    continuous: StateSpace | None
    """A, B, C and D about the equilibrium. None without one, or for a rig in discrete time."""
    discrete: StateSpace | None
    """The same over one decision."""

    @property
    def sound(self) -> bool:
        """Whether no problem was found."""
        return all(finding.level != "problem" for finding in self.findings)

    def as_json(self) -> dict[str, Any]:
        models = {"continuous": self.continuous, "discrete": self.discrete}
        return {
            "sound": self.sound,
            "verdict": self.verdict,
            "findings": [finding._asdict() for finding in self.findings],
            **{name: model and model.as_json() for name, model in models.items()},
        }


def check(
    rig: RigLike,
    *,
    task: TaskLike = None,
    settings: Settings = (),
    config: str | Path | None = None,
    progress: Progress = silent,
) -> Checked:
    """Look for mistakes in a rig, and say whether its rate, delay and actuators can hold it.

    A mistake that stops the rig from running at all raises `InputError`, as in every command.
    """
    problem = load_problem(rig, task=task, settings=settings, config=config)
    progress("Checking the equations")
    findings = [_shapes(problem), *check_units(problem), *check_step_size(problem)]
    findings += [*check_parameters(problem), *check_equilibrium(problem)]
    continuous = discrete = None
    try:
        discrete = problem.model
    except DesignError:
        pass
    else:
        continuous = problem.linearisation.continuous() if problem.rig.continuous else None
        findings += [*check_modes(problem), *check_timing(problem), *check_authority(problem)]
    if problems := dict.fromkeys(f.topic for f in findings if f.level == "problem"):
        verdict = f"This rig cannot be held as it is described. See above: {', '.join(problems)}."
    else:
        progress("Designing lqg, and trying it")
        verdict = _trial(problem)
    return Checked(findings, verdict, continuous, discrete)


def _shapes(problem: Problem) -> Finding:
    def listed(shapes: dict[str, tuple[int, ...]]) -> str:
        return ", ".join(f"{name}{list(shape) if shape else ''}" for name, shape in shapes.items())

    rig = problem.rig
    states = listed({name: one.shape for name, one in rig.State.variables.items()})
    commands = listed({name: one.shape for name, one in rig.actuators.items()})
    return Finding(
        "ok",
        "shapes",
        f"State: {states}. Signals: {listed(problem.signals)}. Commands: {commands}.",
    )


def _trial(problem: Problem) -> str:
    """The verdict, from how the classical design does in the full simulation."""
    otherwise = "`poise train` will learn without a linear teacher."
    try:
        controller = designers_of(problem.task)["lqg"](problem) if problem.task.goals else None
    except DesignError as error:
        return f"No linear controller can be designed. {error} {otherwise}"
    if controller is None:
        return f"The rig runs. With no Goal there is nothing to hold, so {otherwise}"
    scores, _ = run_episodes(problem.simulator, controller, episode_seeds(0, "check", 4 * LANES))
    rate = scores.success_rate
    measured = f"lqg succeeds in {rate:.1%} of {4 * LANES} episodes, with the parameters varied"
    if rate >= 0.99:
        return f"This rate, delay and actuator can hold this rig: {measured}."
    misses = f"Of the others, {misses_in_words(scores)}"
    if rate >= 0.5:
        hope = "Training may do better, unless those are beyond the actuators."
        return f"This rig can be held, though not always: {measured}. {misses} {hope}"
    return (
        f"A linear controller cannot do this task: {measured}. {misses} If that is a surprise, "
        f"look at the tolerance, the duration, the starts and the delays. Otherwise, {otherwise}"
    )
