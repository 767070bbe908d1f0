"""`poise rigs`."""

from typing import Any

from poise.api.controllers import baselines_of, pretrained_of
from poise.api.loading import RigLike, TaskLike, builtin_names, configured, describe
from poise.core.errors import Problems
from poise.core.files import read_arrays
from poise.evaluation.scenarios import suites_of
from poise.learn.recipes import recipes_of


def rigs(rig: RigLike | None = None, *, task: TaskLike = None) -> list[dict[str, Any]]:
    """What each built-in rig offers, or the one rig given: signals, parameters and names."""
    return [_summary(one, task) for one in (builtin_names() if rig is None else [rig])]


def _summary(rig: RigLike, task: TaskLike) -> dict[str, Any]:
    source = describe(rig, task)
    with Problems() as problems:
        problem, _ = configured(source, {}, problems)

    def unit(name: str, declared: str) -> str:
        goal = name.removesuffix(".within")
        return problem.unit(goal) if goal in source.task.goals else declared

    parameters = {
        name: {
            "value": value,
            "unit": unit(name, one.parameters[name].unit),
            "range": problem.ranges.get(name),
        }
        for one in (source.rig, source.task)
        for name, value in one.values.items()
        if value is not None
    }
    shipped = pretrained_of(source).items()
    return {
        "name": source.name,
        "summary": (type(source.rig).__doc__ or "").strip().partition("\n")[0],
        **problem.interface,
        "tasks": list(source.tasks),
        "baselines": list(baselines_of(source)),
        "suites": list(suites_of(source.task)),
        "recipes": list(recipes_of(source.task)),
        "pretrained": {
            name: read_arrays(path, "controller")[0]["command"] for name, path in shipped
        },
        "parameters": parameters,
    }
