"""Exports without the simulations that most tests do not need."""

import json
from types import SimpleNamespace
from unittest import mock

import numpy as np

import poise
from poise.core.files import write_folder
from poise.export.c_source import CSource
from poise.export.lowering import lower_step


def quickly_exported(*arguments, **options):
    """An export without its delay margin, which is slow and tested elsewhere."""
    with mock.patch("poise.api.exporting.margin", lambda *_: SimpleNamespace(high=None)):
        return poise.api.export(*arguments, **options)


def made_up_signals(reach):
    """A context in which an export of pairs of numbers is checked on random ones, up to `reach`.
    Compiling a large simulator for real ones takes most of such an export's time."""

    def signals(names, *_):
        generator = np.random.default_rng(0)
        seen = {name: generator.uniform(-reach, reach, (128, 50, 2)) for name in names}
        return seen, np.ones((128, 50), bool), np.ones(128, bool)

    return mock.patch("poise.export.vectors._signals", signals)


def library_of(folder, name, step, signals, commands, references=(), safe=0):
    """A library without a simulation, for a function that gives zeros for zeros."""
    graph = lower_step(lambda memory, given, _: (memory, step(given)), (), signals, commands)
    zeros = {name: np.zeros((1, *shape)).tolist() for name, shape in (signals | commands).items()}
    signal = {"unit": "", "seen": [0, 0], "possible": None}
    command = {"unit": "", "mode": "absolute", "low": 0, "high": 1, "safe": safe, "resting": 0}
    manifest = {
        **dict.fromkeys(("rig", "controller", "briefing_sha256"), "test"),
        "period": 0.001,
        "delay_margin": None,
        "signals": {
            n: signal | {"shape": shape, "reference": n in references}
            for n, shape in signals.items()
        },
        "commands": {n: command | {"shape": shape} for n, shape in commands.items()},
        "self_test": {"tolerance": 0, "reset": [True]}
        | dict.fromkeys(("signals", "applied", "commands"), zeros),
    }
    files = CSource(graph, manifest, name).arduino_library()
    write_folder(folder, files | {"manifest.json": json.dumps(manifest)})
    return folder
