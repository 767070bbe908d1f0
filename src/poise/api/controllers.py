"""From a controller's name on the command line to the controller."""

import functools
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from poise.api.loading import Source, run_file, task_name
from poise.control.pid import pid
from poise.control.problem import Problem
from poise.control.tuning import lqg
from poise.core.controller import Controller
from poise.core.errors import InputError, PoiseError, Problems, explain, unknown
from poise.core.parameters import Parameter
from poise.core.saving import load_controller, require_fit
from poise.core.settings import find, pairs, value_for
from poise.core.task import Task
from poise.evaluation.adopting import adopted
from poise.evaluation.comparison import Broken, Entrant
from poise.learn.run_folder import KEPT, controller_path, read_run
from poise.runtime.bundle import MANIFEST, BundleError, load


def designers_of(task: Task) -> Mapping[str, Callable[[Problem], Any]]:
    """Every baseline that can be asked for: the task's own, and `lqg` if it has a goal."""
    return {**({"lqg": lqg} if task.goals else {}), **task.baselines}


def baselines_of(source: Source) -> list[str]:
    """The baselines that a policy is compared with: the task's own, or else `lqg`."""
    return list(source.task.baselines or designers_of(source.task))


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
        raise InputError(
            f"{folder} is not a run folder or a bundle: it has no run.json or {MANIFEST}."
        )
    read_run(Path(folder))
    path = controller_path(Path(folder), stage)
    if stage == KEPT and not path.exists():
        raise InputError(
            f"{folder} has not finished training. Finish it with `poise train --resume`."
        )
    saved = {path.stem: path for path in sorted(path.parent.glob("*.safetensors"))}
    return saved[find(stage, saved, folder, "controller")]


def _bundle(problem: Problem, folder: Path) -> Callable[[], Any]:
    try:
        bundle = load(folder)
    except BundleError as error:
        raise InputError(str(error)) from None
    if not bundle.manifest["commands"].keys() & problem.rig.actuators.keys():
        raise InputError(
            f"{folder} does not fit this rig: it was made for {bundle.manifest['rig']}."
        )
    signals = problem.interface["signals"]
    read = {name: one for name, one in signals.items() if name not in bundle.manifest["ignored"]}
    made_for = {**bundle.manifest, "period": bundle.manifest["rig_period"]}
    require_fit(folder, made_for, problem.interface | {"signals": read})
    if bundle.manifest["briefing_sha256"] != problem.briefing_digest or problem.briefing_varies:
        raise InputError(
            f"{folder} has another briefing built in, such as a map. Give the settings that it "
            "was exported with."
        )
    return lambda: bundle


def _pid(problem: Problem, text: str) -> Controller:
    """From text such as `kp=2,ki=0.5`."""
    names = list(inspect.signature(pid).parameters)[1:]
    options: dict[str, Any] = {}
    with Problems() as problems:
        for key, value in pairs(
            [part for part in text.split(",") if part.strip()], problems
        ).items():
            with problems.noted():
                name = find(key, names, "pid", "setting")
                declared = Parameter(
                    0.0, kind=str if name in ("sensor", "actuator") else float, name=name
                )
                options[name] = value_for(declared, value)
        if not text.strip():
            problems.add("Give the PID its gains, as in pid:kp=2,ki=0.5,kd=0.1.")
    return pid(problem, **options)


def _from_file(problem: Problem, path: Path, name: str) -> Entrant:
    def found_in_file() -> Any:
        found = vars(run_file(path, again=True))
        if name not in found:
            own = [n for n, x in found.items() if getattr(x, "__module__", "") == found["__name__"]]
            raise InputError(unknown(path.name, "controller", name, own))
        return found[name]

    return adopted(problem, found_in_file)


def maker(source: Source, problem: Problem, given: Any) -> Callable[[], Entrant]:
    """Check what was asked for now, and return a function that does the slow work of designing."""
    if not isinstance(given, str | Path):
        return lambda: adopted(problem, lambda: given)
    text, baselines = str(given), designers_of(source.task)
    head, _, tail = text.partition(":")
    file, _, name = text.rpartition(":")
    if isinstance(given, str) and text in baselines:
        return lambda: _designed(problem, baselines[text])
    if file.lower().endswith(".py") or text.lower().endswith(".py"):
        if not file.lower().endswith(".py"):
            raise InputError(f"Name the function or class in that file too, as {text}:NAME.")
        if not Path(file).is_file():
            raise InputError(f"There is no file {file}.")
        return lambda: _from_file(problem, Path(file), name)
    if isinstance(given, str) and head.lower() == "pid":
        controller = _pid(problem, tail)
    elif isinstance(given, str) and head == "pretrained":
        shipped = pretrained_of(source)
        if not shipped:
            raise InputError(f"No weights ship for {source.name}. Use `poise train` to make some.")
        path = shipped[find(tail or "default", shipped, source.name, "pretrained recipe")]
        controller, _ = load_controller(path, problem.interface)
    elif (Path(text) / MANIFEST).exists():
        return functools.partial(adopted, problem, _bundle(problem, Path(text)))
    elif (saved := _saved(text)) is not None:
        controller, _ = load_controller(saved, problem.interface)
    else:
        names = [*baselines, *(["pretrained"] if pretrained_of(source) else []), "pid"]
        names += [str(path.parent) for path in Path(text).parent.glob("*/run.json")][:20]
        raise InputError(
            f"{unknown(source.name, 'controller', text, names)} "
            "A run folder, a bundle or FILE.py:NAME will do as well."
        )
    return lambda: controller


def _designed(problem: Problem, baseline: Callable[[Problem], Any]) -> Entrant:
    try:
        made = baseline(problem)
    except PoiseError:
        raise
    except Exception as error:
        raise InputError(explain(error)) from error
    return adopted(problem, lambda: made)


def traced(entrant: Entrant, needed_for: str) -> Controller:
    """The controller, for work that only a traced one can do."""
    if isinstance(entrant, Controller):
        return entrant
    if isinstance(entrant, Broken):
        raise InputError(entrant.error)
    raise InputError(f"{needed_for} must run in the compiled loop, and cannot: {entrant.reason}")
