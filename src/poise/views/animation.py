"""Controllers' episodes side by side, as a GIF, and their paths as a still."""

import io
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from PIL import Image

from poise.core.compiling import compiled
from poise.core.rig import Rig
from poise.core.task import Task
from poise.core.trace import Trace
from poise.core.units import quantity
from poise.views.drawing import Canvas, backdrop, extent, outlines, trails

_PANEL, _STILL = (280, 260), (520, 540)
_INSET = (96, 72)
_MOST_POINTS = 2_000
_MOST_PANELS = 4
_FRAMES = 80
_MILLISECONDS = 50


def _note(rig: Rig, task: Task, trace: Trace, step: int) -> str:
    note = "  failed" * bool(trace.steps.failed[step])
    for name, goal in list(task.goals.items())[:3]:
        error = float(np.abs(trace.steps.errors[name][step]).max())
        note += f"\n{goal.quantity} off by {quantity(error, rig.unit(goal.quantity))}"
    return note


def _state(trace: Trace, step: int) -> Any:
    return jax.tree.map(lambda values: values[step], trace.steps.before)


def _film(
    rig: Rig, task: Task, traces: Mapping[str, Trace], shares: Any, size: tuple[int, int]
) -> list[Image.Image]:
    """A picture for each share of the longest episode. One that ends earlier stays as it ended."""
    names = list(traces)  # the last of a run is its final policy
    shown = {name: traces[name] for name in (*names[: _MOST_PANELS - 1], names[-1])}
    times = shares * max(trace.steps.time[trace.live][-1] for trace in shown.values())
    films: dict[str, list[Any]] = {}
    behind, inset = backdrop(rig), compiled(rig.inset)
    only_trails = len(shares) == 1 and not behind
    for name, trace in shown.items():
        count = int(trace.live.sum())
        stride = 1 + count // _MOST_POINTS
        lines = trails(rig, [_state(trace, k) for k in range(0, count, stride)])
        films[name] = []
        for step in np.minimum(np.searchsorted(trace.steps.time[:count], times), count - 1):
            so_far = [x._replace(polygons=[x.polygons[0][: step // stride + 1]]) for x in lines]
            caption = f"{name[-24:]}  {trace.steps.time[step]:.2f} s{_note(rig, task, trace, step)}"
            state = _state(trace, step)
            scene = [] if only_trails else outlines(rig, state)
            films[name].append((scene + so_far, caption, None if only_trails else inset(state)))
    view = extent([behind, *(scene for film in films.values() for scene, *_ in film)])
    canvas, frames = Canvas(view, size, 1 + len(task.goals), behind), []
    for panels in zip(*films.values(), strict=True):
        frames.append(Image.new("RGB", (size[0] * len(panels), size[1])))
        for column, (scene, caption, seen) in enumerate(panels):
            frames[-1].paste(canvas.picture(scene, caption), (column * size[0], 0))
            if seen is not None:
                small = Image.fromarray(np.uint8(255 * np.clip(seen[..., :3], 0, 1)).squeeze())
                small.thumbnail(_INSET)
                frames[-1].paste(
                    small, ((column + 1) * size[0] - small.width, size[1] - small.height)
                )
    return frames


def paths_png(rig: Rig, task: Task, traces: Mapping[str, Trace]) -> bytes | None:
    """None if the rig has no trails."""
    if type(rig).trails is Rig.trails or not traces:
        return None
    file = io.BytesIO()
    _film(rig, task, traces, np.ones(1), _STILL)[0].save(file, "PNG")
    return file.getvalue()


def comparison_gif(rig: Rig, task: Task, traces: Mapping[str, Trace]) -> bytes | None:
    """None if the rig has no scene."""
    if type(rig).scene is Rig.scene or not traces:
        return None
    frames = [
        frame.quantize(64, Image.Quantize.FASTOCTREE)
        for frame in _film(rig, task, traces, np.linspace(0, 1, _FRAMES), _PANEL)
    ]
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
