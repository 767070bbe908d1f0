"""`poise export`."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from poise.api.controllers import maker, traced
from poise.api.evaluating import Progress, silent, whole_number
from poise.api.loading import RigLike, TaskLike, configured, describe
from poise.control.problem import Problem
from poise.core.controller import Controller
from poise.core.errors import PoiseError, Problems, unknown
from poise.core.files import require_new_folder, write_folder
from poise.core.scoring import LANES
from poise.core.settings import Settings, gather
from poise.core.units import quantity
from poise.evaluation.comparison import MAX_EPISODES, Comparison, compare
from poise.evaluation.margins import margin
from poise.evaluation.scenarios import Suite, scenario
from poise.export.bench_facts import bench_facts
from poise.export.c_library import CLibrary, compiler
from poise.export.c_source import CSource, Footprint
from poise.export.counters import require_no_endless_counter
from poise.export.lowering import lower
from poise.export.manifest import as_lists, manifest_for, manifest_text
from poise.export.onnx_model import onnx_model
from poise.export.onnx_reading import ModelController
from poise.export.pi import pi_files
from poise.export.vectors import TOLERANCE, Recording, Replay
from poise.runtime.bundle import MANIFEST, MODEL, Bundle, Exported
from poise.runtime.loop import Fault

TARGETS = ("onnx", "pi", "c", "arduino", "hailo")
_PARITY_STEPS = 1_000
_INT8_LOSS = 0.01
"""The share of episodes that quantising may cost."""


@dataclass(frozen=True)
class Export:
    """A finished export."""

    out: Path
    files: list[str]
    checked: str
    """What was run against the simulator: "onnx" or "c"."""
    error: float
    """Its largest difference from the simulator's commands, as a share of the actuator's range."""
    success_rate: float
    """Of the original, in simulation with the parameters varied."""
    delay_margin: float | None
    footprint: Footprint | None
    comparison: Comparison | None
    """An int8 network beside the original, in closed loop."""

    def as_json(self) -> dict[str, Any]:
        own = {
            name: getattr(self, name)
            for name in ("files", "checked", "error", "success_rate", "delay_margin")
        }
        own |= self.footprint._asdict() if self.footprint else {}
        return {
            "out": str(self.out),
            **own,
            **(self.comparison.as_json() if self.comparison else {}),
        }

    def summary(self) -> list[str]:
        what = {
            "onnx": "Before quantising, the model" if self.comparison else "The model",
            "c": "The C",
        }
        names = dict.fromkeys("poise/" if x.startswith("poise/") else x for x in self.files)
        lines = [
            f"Wrote {self.out}: {', '.join(names)}.",
            f"{what[self.checked]} matches the simulator over {_PARITY_STEPS:,} steps, "
            f"to {self.error:.1e} of full scale.",
        ]
        if self.footprint:
            flash, ram, operations = self.footprint
            lines.append(
                f"About {flash:,} bytes of flash, {ram:,} bytes of RAM, "
                f"and {operations:,} operations a step."
            )
            if self.checked != "c":
                lines.append(
                    "There is no C compiler here, so the C itself was not run. Run its self_test."
                )
        rate = f"{self.success_rate:.1%} of {LANES} simulated episodes, with the parameters varied"
        if self.delay_margin is None:
            return [*lines, f"Take care: it succeeds in only {rate}."]
        return [
            *lines,
            f"It succeeds in {rate}, and bears a delay of {quantity(self.delay_margin, 's')}.",
        ]


def export(
    rig: RigLike,
    controller: Any,
    *,
    to: str,
    out: str | Path,
    int8: bool = False,
    name: str | None = None,
    episodes: int = 100,
    task: TaskLike = None,
    settings: Settings = (),
    config: str | Path | None = None,
    progress: Progress = silent,
) -> Export:
    """Write a whole controller, from raw measurement to physical command, if it passes its checks.

    Args:
        rig, controller, task, settings, config, progress: As in `evaluate`.
        to: "onnx", "pi", "c", "arduino" or "hailo".
        out: A new or empty folder.
        int8: Quantise the network of an ONNX model.
        name: The prefix of C's files and functions; by default the rig's name.
        episodes: How many an int8 network is judged on.
    """
    source, out, to = describe(rig, task), Path(out), to.lower()
    with Problems() as problems:
        if to not in TARGETS:
            problems.add(unknown("Export", "target", to, TARGETS))
        elif int8 and to not in ("onnx", "pi"):
            problems.add("--int8 goes with --to onnx or pi.")
        with problems.noted():
            require_new_folder(out)
        with problems.noted():
            episodes = whole_number("episodes", episodes, 1, MAX_EPISODES)
        problem, _ = configured(source, gather(config, settings, problems), problems)
        make = maker(source, problem, controller)
    made = traced(make(), "What is exported")
    if to == "hailo":
        from poise.export import hailo

        policy = hailo.require_plain(made)
    graph = lower(problem, made)
    model = onnx_model(graph)
    if int8:
        from poise.export import int8 as quantising

        quantising.quantisable(model)
    progress("Running it in the simulator")
    label = Path(controller).name if isinstance(controller, str | Path) else type(made).__name__
    recording, delay = Recording(problem, made), margin(problem, label, made, "delay", 0).high
    require_no_endless_counter(problem, made, recording)
    rate = recording.success_rate()
    about = {"rig": source.name, "controller": label, "delay_margin": delay, "int8": int8}
    manifest, content = manifest_for(problem, graph, recording, about), model.SerializeToString()
    if to != "hailo":
        manifest["bench"] = bench_facts(problem, graph.signals)

    progress("Checking the export against it")
    files: Mapping[str, str | bytes]
    code = CSource(graph, manifest, name or source.name) if to in ("c", "arduino") else None
    built = CLibrary(manifest, code.files) if code and compiler() else None
    error = _require_parity(built or Bundle(manifest, content), recording)
    comparison = None
    if built and not built.self_test():
        raise PoiseError("The exported C fails its own self-test, so nothing was written.")
    if code:
        files = code.files if to == "c" else code.arduino_library()
    elif to == "hailo":
        files = hailo.hailo_files(problem, policy, recording)
    else:
        if int8:
            progress("Calibrating int8 in closed loop")
            content = quantising.quantised(model, recording)
            answers = as_lists(Bundle(manifest, content).replay(manifest["self_test"]))
            manifest["self_test"] |= {"commands": answers, "tolerance": quantising.TOLERANCE}
            read = ModelController(content, graph.initial, period=made.period)
            comparison = _judged_int8(problem, made, read, episodes, progress)
            _require_same_int8(problem, read, Bundle(manifest, content))
        manifest["model_sha256"] = hashlib.sha256(content).hexdigest()
        files = {MODEL: content, **(pi_files(manifest) if to == "pi" else {})}
    files = {**files, MANIFEST: manifest_text(manifest)}
    write_folder(out, files)
    return Export(
        out,
        list(files),
        "c" if built else "onnx",
        error,
        rate,
        delay,
        code.footprint if code else None,
        comparison,
    )


def _require_parity(exported: Exported, recording: Recording) -> float:
    vectors = recording.vectors(_PARITY_STEPS)
    if not all(np.isfinite(values).all() for values in vectors["commands"].values()):
        raise PoiseError(
            "The controller gives NaN for signals in or near their usual range, so nothing was "
            "written. Guard its roots, logarithms and divisions."
        )
    try:
        error = max(exported.worst_error(one) for one in (vectors, exported.manifest["self_test"]))
    except Fault:
        error = np.inf
    if error > TOLERANCE:
        raise PoiseError(
            f"The export differs from the simulator by {error:.2g} of full scale, and "
            f"{TOLERANCE:g} is allowed, so nothing was written. A controller whose memory grows "
            "without bound, or which switches on an exact value, magnifies rounding in this way."
        )
    return error


def _require_same_int8(problem: Problem, judged: Controller, bundle: Bundle) -> None:
    """What JAX made of the model must answer as ONNX Runtime does, or judging it says nothing."""
    test = bundle.manifest["self_test"]
    signals = {name: np.float32(values) for name, values in test["signals"].items()}
    error = bundle.worst_error(Replay(problem, judged).vectors(np.array(test["reset"]), signals))
    if not error <= test["tolerance"]:
        raise PoiseError(
            f"With other rounding the int8 network's commands move by {error:.2g} of full scale, "
            f"and {test['tolerance']:g} is allowed, so nothing was written. Leave out --int8."
        )


def _judged_int8(
    problem: Problem, original: Controller, quantised: Controller, episodes: int, progress: Progress
) -> Comparison:
    entrants = {"float": original, "int8": quantised}
    varied = [scenario(problem, Suite(vary=True), {}, "varied")]
    comparison = compare(problem, entrants, varied, episodes=episodes, seed=0, progress=progress)
    before, after = (result.successes for result in comparison.results)
    if before - after > _INT8_LOSS * episodes:
        raise PoiseError(
            f"In closed loop the int8 network succeeds in {after} of {episodes} episodes, and the "
            f"original in {before}, so nothing was written. Export it without --int8."
        )
    return comparison
