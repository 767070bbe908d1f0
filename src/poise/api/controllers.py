"""From a controller's name on the command line to the controller."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from poise.api.loading import Source, task_name
from poise.control.problem import Problem
from poise.control.tuning import lqg
from poise.core.controller import Controller
from poise.core.errors import InputError, unknown
from poise.core.saving import load_controller
from poise.core.settings import find
from poise.learn.run_folder import KEPT, controller_path, read_run


def baselines_of(source: Source) -> Mapping[str, Callable[[Problem], Any]]:
    """The task's own baselines, or else `lqg` if it has a goal."""
    return source.task.baselines or ({"lqg": lqg} if source.task.goals else {})


def pretrained_of(source: Source) -> dict[str, Path]:
    """The weights that ship for this task, by recipe."""
    if source.folder is None:
        return {}
    folder = source.folder / "pretrained" / task_name(type(source.task))
    return {path.stem: path for path in sorted(folder.glob("*.safetensors"))}


def _saved(text: str) -> Path | None:
    """The file that `RUN`, `RUN:STAGE` or a path to weights stands for."""
    folder, _, stage = (text, "", KEPT) if Path(text).exists() else text.rpartition(":")
    if Path(text).is_file() and Path(text).suffix == ".safetensors":
        return Path(text)
    if not folder or not Path(folder).is_dir():
        return None
    if not (Path(folder) / "run.json").exists():
        raise InputError(f"{folder} is not a run folder: it has no run.json.")
    read_run(Path(folder))
    path = controller_path(Path(folder), stage)
    if stage == KEPT and not path.exists():
        raise InputError(
            f"{folder} has not finished training. Finish it with `poise train --resume`."
        )
    saved = {path.stem: path for path in sorted(path.parent.glob("*.safetensors"))}
    return saved[find(stage, saved, folder, "controller")]


def maker(source: Source, problem: Problem, given: Any) -> Callable[[], Any]:
    """Check what was asked for now, and return a function that does the slow work of designing."""
    if isinstance(given, Controller):
        return lambda: given
    text, baselines = (
        str(given),
        {**({"lqg": lqg} if source.task.goals else {}), **baselines_of(source)},
    )
    head, _, tail = text.partition(":")
    if isinstance(given, str) and text in baselines:
        return lambda: baselines[text](problem)
    if isinstance(given, str) and head == "pretrained":
        shipped = pretrained_of(source)
        if not shipped:
            raise InputError(f"No weights ship for {source.name}. Use `poise train` to make some.")
        path = shipped[find(tail or "default", shipped, source.name, "pretrained recipe")]
    elif (saved := _saved(text)) is not None:
        path = saved
    else:
        names = [*baselines, *(["pretrained"] if pretrained_of(source) else [])]
        raise InputError(
            f"{unknown(source.name, 'controller', text, names)} A run folder will do as well."
        )
    controller, _ = load_controller(path, problem.interface)
    return lambda: controller
