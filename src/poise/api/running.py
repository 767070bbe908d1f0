"""`poise run` and `poise calibrate`. Unless there is a twin or an overlay, neither loads JAX."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from poise.core.errors import InputError, PoiseError, Problems
from poise.runtime import Clock, Fault, calibrating, running
from poise.runtime.options import folded
from poise.runtime.recorder import read_log
from poise.runtime.session import ask_terminal


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    """Turn the runtime's faults into Poise's errors."""
    try:
        yield
    except Fault as fault:
        raise (InputError if fault.name == "setup" else PoiseError)(str(fault)) from None


def _script(
    rig: str,
    *,
    task: str | None,
    suite: str | None,
    seed: int,
    config: Path | None,
    settings: Mapping[str, Any],
) -> Any:
    """The episodes of a suite's first scenario. What the hardware file sets wins over the suite."""
    from poise.api.loading import configured, describe
    from poise.core.settings import find, gather
    from poise.evaluation.scenarios import plants, scenarios, suites_of
    from poise.evaluation.scripts import TaskScript

    try:
        source = describe(rig, task)
        with Problems() as problems:
            given = gather(config, settings, problems)
            problem, _ = configured(source, given, problems)
        suites, taken = suites_of(problem.task), set(map(folded, given))
        name = find(
            suite or problem.task.twin_suite or next(iter(suites)), suites, "The task", "suite"
        )
        left: dict[str, Any] = {
            part: {
                key: x for key, x in getattr(suites[name], part).items() if folded(key) not in taken
            }
            for part in ("settings", "sweep")
        }
        first = scenarios(problem, name, dataclasses.replace(suites[name], **left), {})[0]
        return TaskScript(plants(problem, [first])[0], seed)
    except InputError as error:
        raise Fault(str(error), "setup") from None


def run(
    bundle: str | Path,
    *,
    hardware: str | Path,
    seconds: float | None = None,
    episodes: int | None = None,
    experiment: str | None = None,
    arm: bool = False,
    clock: str | Clock | None = None,
    out: str | Path | None = None,
    ask: Callable[[str], str] = ask_terminal,
    progress: Callable[[str], None] | None = None,
) -> running.Ran:
    """Run an exported controller on a rig or its twin. A fault is in the result, not raised.

    Args:
        bundle: The folder from `export`.
        hardware: The TOML file of devices and limits.
        seconds, episodes: It stops at whichever comes first, or else at Ctrl-C.
        experiment: Stir the rig for `fit`: "excite", or one that the rig or the file names.
        ask: Gives the answer to an experiment's prompt.
        arm: Drive the rig. Without this it computes and records, and nothing moves.
        clock: "real" or "simulated"; by default as the hardware file says.
        out: A new folder for the log; by default the next free `logs/RIG-N`.
        progress: Called, from another thread, with a line of text as the work goes on.
    """
    options: dict[str, Any] = {"arm": arm, "clock": clock, "out": out, "progress": progress}
    with plain_errors():
        return running.run(
            bundle,
            hardware=hardware,
            seconds=seconds,
            episodes=episodes,
            experiment=experiment,
            ask=ask,
            scripts=_script,
            **options,
        )


def calibrate(
    bundle: str | Path,
    *,
    hardware: str | Path,
    arm: bool = False,
    overlay: bool = False,
    clock: str | Clock | None = None,
    out: str | Path | None = None,
    ask: Callable[[str], str] = ask_terminal,
    progress: Callable[[str], None] | None = None,
) -> calibrating.Calibrated:
    """Measure a rig by small moves, and store the correction beside its hardware file.

    Args:
        bundle, hardware, clock, out, progress: As in `run`.
        arm: Do not ask before moving the rig.
        overlay: Store nothing, but drive a calibrated rig and its model alike, and draw both.
        ask: Gives the answer to a question.
    """
    options: dict[str, Any] = {"arm": arm, "clock": clock, "out": out, "progress": progress}
    with plain_errors():
        done = calibrating.calibrate(
            bundle, hardware=hardware, overlay=overlay, ask=ask, scripts=_script, **options
        )
    if not overlay or done.fault or done.log is None:
        return done
    from poise.api import overlaying
    from poise.api.loading import builtin_names

    # A user's rig file is never executed unless it is named.
    if (rig := read_log(done.log).about["rig"]) not in builtin_names():
        return dataclasses.replace(
            done, findings=[f"To draw it: poise overlay {rig}.py {done.log}"]
        )
    config = Path(hardware).with_suffix(".config.toml")
    drawn = overlaying.overlay(rig, done.log, config=config if config.exists() else None)
    return dataclasses.replace(done, found=drawn.as_json(), findings=drawn.summary())
