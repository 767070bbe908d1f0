"""All that must travel with a controller's weights."""

import json
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import jax
import numpy as np

from poise.control.problem import Problem
from poise.export.graph import Graph
from poise.export.vectors import TOLERANCE, Recording, possible
from poise.runtime.bundle import FORMAT, VERSION, manifest_digest


def as_lists(tree: Any) -> Any:
    return jax.tree.map(lambda value: np.asarray(value).tolist(), tree)


def manifest_for(
    problem: Problem, graph: Graph, recording: Recording, about: Mapping[str, Any]
) -> dict[str, Any]:
    rig, interface = problem.rig, problem.interface
    signals = {
        name: one
        | {
            "image": name in rig.sensors and rig.sensors[name].image,
            "reference": name not in rig.sensors,
            "seen": list(recording.seen[name]),
            "possible": possible(rig, name),
        }
        for name, one in interface["signals"].items()
        if name in graph.signals
    }
    commands = {}
    for name, one in interface["commands"].items():
        low, high = rig.limits(name)
        resting = problem.simulator.rest.command[name].tolist()
        commands[name] = one | {
            "low": low,
            "high": high,
            "safe": rig.actuators[name].safe,
            "resting": resting,
        }
    memory = {
        name: {
            "shape": list(value.shape),
            "type": str(value.dtype),
            "initial": (value if (value != value.flat[0]).any() else value.flat[0]).tolist(),
        }
        for name, value in graph.initial.items()
    }
    return {
        "format": FORMAT,
        "version": VERSION,
        "poise": version("poise"),
        **about,
        "task": type(problem.task).__name__,
        "settings": {
            name: value
            for holder in (rig, problem.task)
            for name, value in holder.values.items()
            if isinstance(value, int | float | str) and value != holder.parameters[name].default
        },
        "ranges": {name: list(span) for name, span in problem.ranges.items()},
        "period": recording.period,
        "rig_period": interface["period"],
        "signals": signals,
        "ignored": [name for name in problem.signals if name not in signals],
        "briefing_sha256": problem.briefing_digest,
        "detectors": {name: one.as_json() for name, one in rig.detectors.items()},
        "commands": commands,
        "memory": memory,
        "self_test": {"tolerance": TOLERANCE, **as_lists(recording.self_test())},
    }


def manifest_text(manifest: Mapping[str, Any]) -> str:
    """JSON with a checksum, and a line for each signal, command and test."""

    def value(item: Any) -> str:
        if not isinstance(item, dict) or not item:
            return json.dumps(item)
        return (
            "{\n"
            + ",\n".join(f"    {json.dumps(k)}: {json.dumps(v)}" for k, v in item.items())
            + "\n  }"
        )

    sealed = {**manifest, "sha256": manifest_digest(manifest)}
    return "{\n" + ",\n".join(f"  {json.dumps(k)}: {value(v)}" for k, v in sealed.items()) + "\n}\n"
