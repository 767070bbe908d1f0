"""`poise replay`."""

import collections
import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from poise.api.evaluating import Progress, silent
from poise.api.fitting import expected_of
from poise.api.loading import RigLike, TaskLike, builtin_names, configured, describe
from poise.control.problem import Problem
from poise.core.errors import InputError, PoiseError, Problems
from poise.core.files import record_bytes, require_new_folder, write_folder
from poise.core.saving import require_fit
from poise.core.settings import Settings, folded, gather
from poise.core.units import quantity
from poise.evaluation.scenarios import Suite, plants, scenario
from poise.export.c_library import CLibrary, compiler
from poise.identify import conduct, episodes
from poise.identify.columns import Choices
from poise.identify.conduct import Answer
from poise.identify.estimates import Estimate
from poise.identify.evidence import interval_of, sensors_in
from poise.identify.fitting import judge_logs
from poise.identify.logs import Expected, Log, read_logs
from poise.identify.sheets import Tally
from poise.identify.unknowns import unknowns_of
from poise.identify.verdict import explanation
from poise.runtime.bundle import BundleError, Exported, load, read_manifest

_BLAME = {
    "commands": "the commands were not this controller's",
    "timing": "the loop did not keep time",
    "plant": "the rig did not respond as modelled, so fit the model with `poise fit`",
    "inputs": "the controller met inputs that it had not in simulation",
}


@dataclass(frozen=True)
class Replay:
    """`answers` has one each for "commands", "timing", "inputs" and "plant"."""

    answers: dict[str, Answer]
    metrics: dict[str, episodes.Figure]
    ending: str
    log: Tally

    @property
    def verdict(self) -> str:
        faults = [blame for topic, blame in _BLAME.items() if self.answers[topic].sound is False]
        found = (
            f"Likeliest cause first: {'; '.join(faults)}."
            if faults
            else "Nothing is amiss in what the log can show."
        )
        if unchecked := [topic for topic, one in self.answers.items() if one.sound is None]:
            found += f" Not checked: {', '.join(unchecked)}."
        return f"{self.ending} {found}".strip()

    def as_json(self) -> dict[str, Any]:
        return {
            **{
                topic: {"sound": x.sound, "text": x.text, **x.figures}
                for topic, x in self.answers.items()
            },
            "metrics": {name: one._asdict() for name, one in self.metrics.items()},
            "verdict": self.verdict,
            "log": self.log.as_json(),
        }


def _controller(folder: Path, manifest: Mapping[str, Any]) -> Exported | None:
    """None for C, where there is no compiler."""
    if "model_sha256" in manifest:
        return load(folder)
    jobs = [x.with_name(x.name.removesuffix("_job.h") + ".c") for x in folder.glob("src/*_job.h")]
    source = next(
        (x for x in (*jobs, *sorted(folder.glob("*.c"))) if x.with_suffix(".h").is_file()), None
    )
    if source is None or not source.is_file():
        raise InputError(f"{folder} has no controller that can run here. Export it --to onnx or c.")
    files = {x.name: x.read_text(encoding="utf-8") for x in (source.with_suffix(".h"), source)}
    return CLibrary(manifest, files) if compiler() else None


def _problem(
    folder: Path,
    manifest: Mapping[str, Any],
    rig: RigLike,
    task: TaskLike,
    given: Mapping[str, Any],
) -> Problem:
    """With the task and the settings that were exported, unless others are given."""
    source = describe(rig, task)
    own = [name for name, kind in source.tasks.items() if kind.__name__ == manifest.get("task")]
    source = describe(rig, own[0]) if own and task is None else source
    known, taken = source.rig.parameters | source.task.parameters, set(map(folded, given))
    exported = {
        k: x
        for k, x in manifest.get("settings", {}).items()
        if k in known and folded(k) not in taken
    }
    usual = source.rig.replace(exported).ranges()
    for name, span in manifest.get("ranges", {}).items():
        untouched = not taken & {folded(name), folded(f"vary.{name}")}
        if name in source.rig.parameters and untouched and tuple(span) != usual.get(name):
            exported[f"vary.{name}"] = span
    with Problems() as problems:
        problem, _ = configured(source, exported | dict(given), problems)
    read = {n: x for n, x in problem.interface["signals"].items() if n not in manifest["ignored"]}
    require_fit(
        folder,
        {**manifest, "period": manifest["rig_period"]},
        problem.interface | {"signals": read},
    )
    return problem


def _ending(log: Log) -> str:
    if log.recorded is None:
        return ""
    if (summary := log.recorded.about.get("summary")) is None:
        return "The run was killed."
    ends = collections.Counter(summary.get("episodes", ()))
    said = f"Episodes: {', '.join(f'{n} {end}' for end, n in ends.items())}. " * bool(ends)
    return (
        said + f"Fault {summary['fault']}: {summary['message']}" * bool(summary["fault"])
    ).strip()


def _strays(problem: Problem, name: str, one: Estimate) -> bool:
    """Whether the whole interval is outside the parameter's range, by default 20%."""
    spare = problem.rig.decision_period / 2 if name == "delay" else 0.2 * abs(one.given)
    low, high = problem.ranges.get(name, (one.given - spare, one.given + spare))
    return one.interval[0] > high or one.interval[1] < low


def _plant(problem: Problem, log: Log, files: dict[str, str | bytes] | None) -> Answer:
    if log.recorded and not log.recorded.about["armed"]:
        return Answer(None, "Nothing was driven.")
    try:
        sensors = [name for name, _ in sensors_in(problem.rig, [log])]
        free = unknowns_of(problem.example, problem.ranges, sensors, None, {}, interval_of([log]))
        evidence, validation, found = judge_logs(problem.simulator, [log], free)
    except PoiseError as error:
        return Answer(None, str(error))
    if files is not None and validation.scores:
        from poise.views.simulated import simulated_png

        files["plot.png"] = simulated_png(evidence, validation)
    grades = {one.grade for one in validation.scores.values()} - {"still"}
    text = " ".join(explanation(validation, problem.rig)) or "The runs are too short to tell."
    strays = {n: x for n, x in found.items() if x.status == "fitted" and _strays(problem, n, x)}
    for name, one in strays.items():
        values = quantity(one.value, one.unit), quantity(one.given, one.unit)
        text += " The log points to {} = {}, beyond the model's range about {}.".format(
            name, *values
        )
    sound = grades == {"well"} and not strays if grades else None
    return Answer(
        sound, text, validation.as_json() | {"strays": {n: x.value for n, x in strays.items()}}
    )


def _figures(
    problem: Problem, controller: Exported | None, period: float, log: Log
) -> dict[str, episodes.Figure]:
    plant = plants(problem, [scenario(problem, Suite(), {})])[0].at_period(period)
    shapes = problem.signals | {name: one.shape for name, one in problem.rig.actuators.items()}
    names = [
        name
        for name, shape in shapes.items()
        if name in log.stretches[0].columns and len(shape) < 3
    ]
    logged = [
        episodes.logged_episode(x, names) for x in conduct.episodes_of(log)[: episodes.MOST_SCORED]
    ]
    simulated = episodes.simulated_episodes(plant, controller, logged) if controller else []
    return episodes.figures(plant, logged, simulated)


def replay(
    bundle: str | Path,
    log: str | Path,
    *,
    rig: RigLike | None = None,
    columns: Choices = (),
    out: str | Path | None = None,
    task: TaskLike = None,
    settings: Settings = (),
    config: str | Path | None = None,
    progress: Progress = silent,
) -> Replay:
    """Explain a run: its commands, its timing, its inputs, and how the plant responded.

    Args:
        bundle: The folder from `export`. If it is C, it is compiled and run.
        log, columns: As in `fit`.
        rig: The rig's file, for the plant and the metrics. A built-in rig is found by name.
        out: A new folder for the answers and a picture of log and model.
        task, settings, config: As in `evaluate`; by default as they were exported.
    """
    folder = Path(bundle)
    try:
        manifest = read_manifest(folder)
        controller = _controller(folder, manifest)
    except BundleError as error:
        raise InputError(str(error)) from None
    with Problems() as problems:
        if out is not None:
            require_new_folder(Path(out))
        given = gather(config, settings, problems)
    rig = rig or (manifest["rig"] if manifest["rig"] in builtin_names() else None)
    problem = _problem(folder, manifest, rig, task, given) if rig else None
    expected = expected_of(problem) if problem else Expected(manifest)
    expected = dataclasses.replace(
        expected, interface={**expected.interface, "period": manifest["period"]}, limits={}
    )
    (read,) = read_logs([log], expected, columns)
    progress("Running the controller on the log")
    answers = {
        "commands": conduct.commands(controller, read)
        if controller
        else Answer(None, "There is no C compiler here to run the controller with."),
        "timing": conduct.timing(manifest, read),
        "inputs": conduct.ranges(manifest, read),
        "plant": Answer(None, f"Name the rig's file, as in --rig {manifest['rig']}.py."),
    }
    if read.controlled is False:
        answers |= dict.fromkeys(("commands", "inputs"), Answer(None, "No controller ran."))
    files: dict[str, str | bytes] = {}
    metrics = {}
    if problem:
        progress("Running the model on it")
        answers["plant"] = _plant(problem, read, None if out is None else files)
        if given and answers["plant"].sound:
            advice = (
                " That is with the settings given here; if the bundle lacks them, make it again."
            )
            answers["plant"] = answers["plant"]._replace(text=answers["plant"].text + advice)
        at_rate = abs(answers["timing"].figures["period"] / manifest["period"] - 1) < 0.02
        if at_rate and read.controlled is not False:
            metrics = _figures(problem, controller, manifest["period"], read)
    result = Replay(answers, metrics, _ending(read), read.tally)
    if out is not None:
        write_folder(Path(out), files | {"replay.json": record_bytes("replay", result.as_json())})
    return result
