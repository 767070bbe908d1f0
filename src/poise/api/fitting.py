"""`poise fit`."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from poise.api.evaluating import Progress, silent, whole_number
from poise.api.loading import RigLike, TaskLike, configured, describe
from poise.control.problem import Problem
from poise.core.errors import InputError, Problems, unknown
from poise.core.files import record_bytes, require_new_folder, write_folder
from poise.core.restraints import holdable
from poise.core.settings import Settings, find, gather, pairs
from poise.identify.columns import Choices
from poise.identify.estimates import Estimate
from poise.identify.evidence import interval_of, sensors_in
from poise.identify.fitting import METHODS, Outcome, fit_logs
from poise.identify.logs import Expected, Log, read_logs
from poise.identify.sheets import Tally
from poise.identify.unknowns import unknowns_of
from poise.identify.validation import Validation
from poise.identify.verdict import settings_text, verdict

MAX_STARTS = 100
CONFIG = "fitted.toml"

Paths = str | Path | Iterable[str | Path]


@dataclass(frozen=True)
class Fit:
    """A finished fit."""

    parameters: dict[str, Estimate]
    noise: dict[str, float]
    """The standard deviation of each sensor."""
    method: str
    validation: Validation
    verdict: str
    logs: list[Tally]
    out: Path | None

    @property
    def config(self) -> Path | None:
        """The settings file, for `train`, `evaluate` and `export`."""
        return self.out and self.out / CONFIG

    def as_json(self) -> dict[str, Any]:
        parameters = {
            name: {key.rstrip("_"): value for key, value in one._asdict().items()}
            for name, one in self.parameters.items()
        }
        return {
            "parameters": parameters,
            "noise": self.noise,
            "method": self.method,
            "validation": self.validation.as_json(),
            "verdict": self.verdict,
            "logs": [one.as_json() for one in self.logs],
            "config": self.config and str(self.config),
        }


def expected_of(problem: Problem) -> Expected:
    rig = problem.rig
    limits = {
        name: (one.low, one.high)
        for name, one in rig.State.variables.items()
        if name in rig.sensors and rig.sensors[name].reads is None and one.limited and not one.clamp
    }
    return Expected(problem.interface, holdable(rig.State), limits)


def _words(given: str | Iterable[str]) -> list[str]:
    texts = [given] if isinstance(given, str) else given
    return [word.strip() for text in texts for word in text.split(",") if word.strip()]


def _read(paths: Paths, problem: Problem, columns: Choices) -> list[Log]:
    logs = read_logs(
        [paths] if isinstance(paths, str | Path) else paths, expected_of(problem), columns
    )
    for log in logs:
        if log.recorded and not log.recorded.about["armed"]:
            raise InputError(f"{log.tally.source} is of a shadow run, in which nothing was driven.")
        columns_of = log.stretches[0].columns
        if lacking := [
            n for n, x in problem.rig.sensors.items() if not x.image and n not in columns_of
        ]:
            log.tally.notes.append(
                f"{log.tally.source} has no column of numbers for {', '.join(lacking)}."
            )
    return logs


def _kept_settings(
    problem: Problem, given: Mapping[str, Any], learning: Mapping[str, Any]
) -> dict[str, Any]:
    """The user's own settings, as they came out: a relative one as its value."""
    values, found = {**problem.rig.values, **problem.task.values}, dict(learning)
    for key in given.keys() - learning.keys():
        if key.lower().startswith("vary."):
            name = find(key.partition(".")[2], values, "The rig", "parameter")
            found[f"vary.{name}"] = list(problem.ranges[name])
        elif isinstance(value := values[name := find(key, values, "The rig", "parameter")], str):
            found[name] = str(Path(value).resolve()) if value and Path(value).is_file() else value
        elif isinstance(value, int | float):
            found[name] = value
    return dict(sorted(found.items()))


def _files(
    name: str, result: Fit, outcome: Outcome, kept: Mapping[str, Any]
) -> dict[str, str | bytes]:
    from poise.views.fits import estimates_table
    from poise.views.page import page, paragraphs, picture, table
    from poise.views.simulated import simulated_png

    plot = simulated_png(outcome.evidence, outcome.validation)
    parts = [
        *paragraphs(verdict(outcome)),
        table(estimates_table(result.parameters)),
        picture("The rows that were held out", "png", plot),
        "<h2>Logs</h2>",
        *paragraphs(line for one in result.logs for line in one.summary()),
    ]
    return {
        CONFIG: settings_text(outcome, kept),
        "fit.json": record_bytes("fit", result.as_json()),
        "plot.png": plot,
        "report.html": page(f"{name}, fitted to its logs", parts),
    }


def fit(
    rig: RigLike,
    *logs: str | Path,
    validate: Paths = (),
    free: str | Iterable[str] | None = None,
    bounds: Settings = (),
    columns: Choices = (),
    validate_columns: Choices | None = None,
    method: str | None = None,
    starts: int = 4,
    seed: int = 0,
    out: str | Path | bool = True,
    task: TaskLike = None,
    settings: Settings = (),
    config: str | Path | None = None,
    progress: Progress = silent,
) -> Fit:
    """Fit a rig's parameters and delay to its logs, and say how far the result can be trusted.

    Args:
        rig, task, settings, config, progress: As in `evaluate`. Settings are the first guesses,
            and the values of whatever is not free.
        logs: Folders from `run`, delimited text or MATLAB files.
        validate: Logs to score the model on. By default the last quarter of each is held out.
        free: The parameters to fit. By default those that vary, and `delay`.
        bounds: KEY to LOW:HIGH, or to a pair.
        columns: Signal to column, as a name, a number or a formula, with any `:UNIT`.
        validate_columns: The same for `validate`, if they differ.
        method: "prediction" allows for disturbances. "simulation" assumes that there are none,
            and is the default for a stable plant that was logged without feedback.
        starts: From how many first guesses to search.
        seed: Chooses the guesses after the first.
        out: A new folder for the settings file and the report: by default the next free
            `fits/RIG-N`, and none if False.
    """
    source = describe(rig, task)
    with Problems() as problems:
        if not logs:
            problems.add("Give at least one log.")
        if method and method.lower() not in METHODS:
            problems.add(unknown("A fit", "method", method, METHODS))
        if not isinstance(out, bool):
            with problems.noted():
                require_new_folder(Path(out))
        with problems.noted():
            starts, seed = (
                whole_number("starts", starts, 1, MAX_STARTS),
                whole_number("seed", seed, 0, 2**32 - 1),
            )
        names = None if free is None else _words(free)
        if names == []:
            problems.add("--free needs the names of parameters.")
        spans = pairs(bounds if isinstance(bounds, Mapping) else _words(bounds), problems)
        given = gather(config, settings, problems)
        problem, learning = configured(source, given, problems)
    used = _read(logs, problem, columns)
    tested = _read(validate, problem, columns if validate_columns is None else validate_columns)
    for log in tested if validate_columns is None else ():
        if any(Path(log.tally.source).samefile(one.tally.source) for one in used):
            raise InputError(f"{log.tally.source} is fitted to, so it cannot also be held out.")
    read: Sequence[Log] = [*used, *tested]
    sensors = [name for name, _ in sensors_in(problem.rig, read)]
    unknowns = unknowns_of(
        problem.example, problem.ranges, sensors, names, spans, interval_of(read)
    )
    options: dict[str, Any] = {"method": method and method.lower(), "starts": starts, "seed": seed}
    outcome = fit_logs(problem.simulator, used, tested, unknowns, progress=progress, **options)
    numbered = (Path("fits", f"{source.name}-{n}") for n in itertools.count(1))
    folder = (
        next(x for x in numbered if not x.exists()) if out is True else Path(out) if out else None
    )
    words, tallies = " ".join(verdict(outcome)), [log.tally for log in read]
    result = Fit(
        outcome.estimates, outcome.noise, outcome.method, outcome.validation, words, tallies, folder
    )
    if folder:
        write_folder(
            folder, _files(source.name, result, outcome, _kept_settings(problem, given, learning))
        )
    return result
