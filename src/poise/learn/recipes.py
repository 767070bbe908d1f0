"""Recipes: lists of stages, and the settings that change them."""

from collections.abc import Mapping, Sequence
from typing import Any

from poise.core.errors import InputError, Problems, unknown
from poise.core.settings import find, folded, value_for
from poise.core.task import Task
from poise.learn.clone import Clone
from poise.learn.features import filtered_features
from poise.learn.policy import PolicyPlan
from poise.learn.ppo import Ppo
from poise.learn.stage import Stage

Recipe = Sequence[Stage]

_SCRATCH = Ppo(
    name="scratch",
    policy=PolicyPlan(features=filtered_features),
    steps=16_000_000,
    learning_rate=2e-3,
    critic_width=64,
    spare_delay=True,
)
_DEFAULT = (
    Clone(teacher="lqg", needs_success=0.5, spare_delay=True),
    Ppo(name="tuned", steps=8_000_000, noise=0.2, learning_rate=5e-4, spare_delay=True),
    _SCRATCH.replace({"unless_success": 0.995}),
)


def recipes_of(task: Task) -> Mapping[str, Recipe]:
    """The task's own recipes, and the two that any task has unless it redefines them, or
    gives None for them."""
    every = {"default": _DEFAULT, "scratch": (_SCRATCH,), **task.recipes}
    return {name: recipe for name, recipe in every.items() if recipe is not None}


def _prefixes(stage: Stage) -> set[str]:
    return {folded(stage.name), type(stage).__name__.lower(), "policy"}


def split_settings(
    task: Task, settings: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings of the rig and the task, and those that begin with a stage's name or kind."""
    known = {
        p for recipe in recipes_of(task).values() for stage in recipe for p in _prefixes(stage)
    }
    learning = {
        key: value
        for key, value in settings.items()
        if "." in key and folded(key.partition(".")[0]) in known
    }
    return {key: value for key, value in settings.items() if key not in learning}, learning


def adjusted(recipe: Recipe, settings: Mapping[str, Any], problems: Problems) -> Recipe:
    """The recipe with settings such as `ppo.learning_rate`, `tuned.steps` or `policy.width`."""
    stages = list(recipe)
    if not stages or not all(isinstance(stage, Stage) for stage in stages):
        raise InputError(
            "A recipe is a list of stages, such as [poise.Clone(...), poise.Ppo(...)]."
        )
    names = [stage.name for stage in stages]
    if len(set(names)) < len(names) or not all(
        name.replace("-", "_").isidentifier() for name in names
    ):
        raise InputError(f"Each stage needs a one-word name= of its own, not {', '.join(names)}.")
    if stages[0].policy is None:
        stages[0] = stages[0].replace({"policy": PolicyPlan()})
    for key, given in settings.items():
        prefix, _, field = folded(key).partition(".")
        chosen = [index for index, stage in enumerate(stages) if prefix in _prefixes(stage)]
        if not chosen:
            problems.add(unknown("This recipe", "stage", prefix, names))
        for index in chosen:
            with problems.noted(f"{key}: "):
                stages[index] = _changed(stages[index], prefix, field, given)
    return stages


def _changed(stage: Stage, prefix: str, field: str, given: Any) -> Stage:
    holder = stage.policy if prefix == "policy" else stage
    if holder is None:
        return stage
    name = find(field, holder.parameters.keys() - {"name"}, prefix, "setting")
    changed = holder.replace({name: value_for(holder.parameters[name], given, holder.values[name])})
    return stage.replace({"policy": changed}) if isinstance(changed, PolicyPlan) else changed
