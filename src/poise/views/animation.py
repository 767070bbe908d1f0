"""Controllers' episodes side by side, as a GIF."""

import io
from collections.abc import Mapping

import jax
import numpy as np
from PIL import Image

from poise.core.rig import Rig
from poise.core.task import Task
from poise.core.trace import Trace
from poise.core.units import quantity
from poise.views.drawing import extent, outlines, picture

_PANEL = (280, 240)
_MOST_PANELS = 4
_FRAMES = 80
_MILLISECONDS = 50


def _note(rig: Rig, task: Task, trace: Trace, step: int) -> str:
    note = "  failed" * bool(trace.steps.failed[step])
    for name, goal in list(task.goals.items())[:3]:
        error = float(np.abs(trace.steps.errors[name][step]).max())
        note += f"\n{goal.quantity} off by {quantity(error, rig.unit(goal.quantity))}"
    return note


def comparison_gif(rig: Rig, task: Task, traces: Mapping[str, Trace]) -> bytes | None:
    """None if the rig has no scene. An episode that ends early stays on its last frame."""
    shown = dict(list(traces.items())[:_MOST_PANELS])
    if type(rig).scene is Rig.scene or not shown:
        return None
    times = np.linspace(
        0, max(trace.steps.time[trace.live][-1] for trace in shown.values()), _FRAMES
    )
    films = {}
    for name, trace in shown.items():
        last = int(trace.live.sum()) - 1
        steps = np.minimum(np.searchsorted(trace.steps.time, times), last)
        states = [jax.tree.map(lambda values, k=k: values[k], trace.steps.before) for k in steps]
        notes = [_note(rig, task, trace, k) for k in steps]
        films[name] = [
            (outlines(rig, state), note) for state, note in zip(states, notes, strict=True)
        ]
    view = extent(scene for film in films.values() for scene, _ in film)
    frames = []
    for index, time in enumerate(times):
        frame = Image.new("RGB", (_PANEL[0] * len(films), _PANEL[1]))
        for column, (name, film) in enumerate(films.items()):
            scene, note = film[index]
            panel = picture(scene, view, _PANEL, f"{name[-24:]}  {time:.2f} s{note}")
            frame.paste(panel, (column * _PANEL[0], 0))
        frames.append(frame.quantize(64, Image.Quantize.FASTOCTREE))
    file = io.BytesIO()
    frames[0].save(
        file,
        "GIF",
        save_all=True,
        append_images=frames[1:],
        duration=_MILLISECONDS,
        loop=0,
        optimize=False,
    )
    return file.getvalue()
