"""From a rig's name or file, and settings, to a `Problem`."""

import hashlib
import importlib
import linecache
import pkgutil
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import poise.rigs
from poise.control.problem import Problem
from poise.core.compiling import use_cache
from poise.core.errors import InputError, Place, Problems, unknown, users_code
from poise.core.rig import Rig
from poise.core.settings import Settings, configure, find, gather
from poise.core.task import Task
from poise.core.verify import guessed_rest, verify_declarations
from poise.learn.recipes import split_settings
from poise.views.drawing import outlines

RigLike = str | Path | Rig | type[Rig]
TaskLike = str | Task | type[Task] | None


def builtin_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(poise.rigs.__path__)]


def run_file(path: Path, *, again: bool = False) -> ModuleType:
    """Execute a Python file as a module: once for each content, unless asked for `again`."""
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    file = path.resolve()
    name = f"user_file_{hashlib.sha256(bytes(file) + source).hexdigest()[:16]}"
    if again or name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(file)
        linecache.checkcache(str(file))
        if str(file.parent) not in sys.path:
            sys.path.append(str(file.parent))  # for the file's imports of its neighbours
        try:
            with users_code(Place(str(file), 1)):
                exec(compile(source, str(file), "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _classes(module: ModuleType, base: type) -> list[Any]:
    """The module's own subclasses of `base` in order and any others in its `__all__`, or else
    those that it imports."""
    found = [x for x in vars(module).values() if isinstance(x, type) and issubclass(x, base)]
    found = [cls for cls in dict.fromkeys(found) if cls is not base and cls.__name__[0] != "_"]
    own = [cls for cls in found if cls.__module__ == module.__name__]
    listed = [cls for cls in found if cls.__name__ in getattr(module, "__all__", ())]
    return list(dict.fromkeys(own + listed)) or found


def task_name(task: type[Task]) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", task.__name__).lower()


@dataclass(frozen=True)
class Source:
    """A rig and its task as declared, before any settings."""

    name: str
    rig: Rig
    task: Task
    tasks: Mapping[str, type[Task]]
    file: Path | None
    """The user's file, if it came from one."""
    folder: Path | None
    """The package, if it is built in."""


def describe(rig: RigLike, task: TaskLike = None) -> Source:
    file = folder = None
    if not isinstance(rig, str | Path):
        kind = rig if isinstance(rig, type) else type(rig)
        name, module = kind.__name__.lower(), sys.modules[kind.__module__]
    else:
        if str(rig).lower() in builtin_names():
            name = str(rig).lower()
            module = importlib.import_module(f"poise.rigs.{name}.task")
            folder = Path(str(module.__file__)).parent
        elif Path(rig).suffix.lower() == ".py":
            file = Path(rig)
            name, module = file.stem, run_file(file)
        else:
            if Path(rig).is_dir():
                raise InputError(f"{rig} is a folder. The rig's name or file comes first.")
            names = [*builtin_names(), *[f"{rig}.py"] * Path(f"{rig}.py").exists()]
            raise InputError(
                f"{unknown('Poise', 'rig', str(rig), names)} Your own rig is a path ending in .py."
            )
        rigs = _classes(module, Rig)
        rigs = [one for one in rigs if not any(one in other.__mro__[1:] for other in rigs)]
        if len(rigs) != 1:
            found = ", ".join(one.__name__ for one in rigs) or "none"
            raise InputError(f"{rig} must define one subclass of poise.Rig, and has: {found}.")
        rig = rigs[0]
    tasks = {task_name(one): one for one in _classes(module, Task)}
    if task is None and not tasks:
        raise InputError(f"{name} has no task. Add a subclass of poise.Task with a poise.Goal.")
    if task is None or isinstance(task, str):
        task = tasks[find(task or next(iter(tasks)), tasks, name, "task")]
    made: list[Any] = []
    with Problems() as problems:
        for given in (rig, task):
            with problems.noted():
                made.append(given() if isinstance(given, type) else given)
    with Problems() as problems:
        verify_declarations(made[0], made[1], problems)
    return Source(name, made[0], made[1], tasks, file, folder)


def configured(
    source: Source, settings: Mapping[str, Any], problems: Problems
) -> tuple[Problem, dict[str, Any]]:
    """The problem under the settings that are sound, and the settings that are about learning."""
    use_cache()
    physical, learning = split_settings(source.task, settings)
    rig, task = source.rig, source.task
    rig, task, ranges = configure(rig, task, rig.ranges() | task.ranges(), physical, problems)
    problem = Problem(rig, task, ranges)
    if type(rig).scene is not Rig.scene:  # now, and not when the report is due
        outlines(problem.example, guessed_rest(rig).state)
    return problem, learning


def load_problem(
    rig: RigLike,
    *,
    task: TaskLike = None,
    settings: Settings = (),
    config: str | Path | None = None,
) -> Problem:
    """A rig with its task and settings, which gives equilibrium, linear models and baselines."""
    source = describe(rig, task)
    with Problems() as problems:
        problem, _ = configured(source, gather(config, settings, problems), problems)
    return problem
