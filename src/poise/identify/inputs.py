"""From logged commands to what the equations got, tick by tick, and as late as the readings.

A plant that is read late behaves as one that is driven late. So the delay is put on the inputs,
where it is differentiable and adds nothing to the state.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from poise.core.actuation import actuate, resting_drive
from poise.core.compiling import compiled
from poise.core.layout import Layout, names_of, pack, unpack
from poise.core.rig import Rig
from poise.core.sensing import lateness


def input_layout(rig: Rig) -> Layout:
    return tuple((name, one.shape) for name, one in rig.actuators.items())


@functools.partial(compiled, static_argnums=(0, 1))
def _actuated(
    names: tuple[str, ...], stride: int, rig: Rig, values: Any, rows: tuple[Any, Any, Any, Any]
) -> tuple[Any, Any]:
    """The actuators' outputs at each tick, and their slopes in the parameters of those `names`."""
    layout = input_layout(rig)

    def outputs(values: Any) -> tuple[Any, Any]:
        own = rig.replace(dict(zip(names, values, strict=True)))
        own = own.replace({own.effect_names(name)["delay"]: None for name in own.actuators})

        def at_rest(level: Any) -> Any:
            return {n: resting_drive(own, n, x, x, 1) for n, x in unpack(level, layout).items()}

        def row(drives: Any, given: Any) -> tuple[Any, Any]:
            command, level, first, tick = given
            drives = jax.tree.map(lambda a, b: jnp.where(first, a, b), at_rest(level), drives)
            timed, command = own.replace({"period": tick}), unpack(command, layout)

            def one(drives: Any, index: Any) -> tuple[Any, Any]:
                after = {n: actuate(timed, n, drives[n], command[n], index == 0) for n in drives}
                value = pack({name: value for name, (_, value) in after.items()}, layout)
                return {name: drive for name, (drive, _) in after.items()}, value

            return jax.lax.scan(one, drives, jnp.arange(stride))

        found = jax.lax.scan(row, at_rest(rows[1][0]), rows)[1]
        return found, found

    if not names:
        return (found := outputs(values)[0]), jnp.zeros((*found.shape, 0))
    slopes, found = jax.jacfwd(outputs, has_aux=True)(values)
    return found, jnp.nan_to_num(slopes, posinf=0, neginf=0)


class Inputs:
    """For all rows of all stretches, end to end.

    `rows` has the commands, each actuator's output before them, whether the row is the first of a
    stretch (only there does that output count), and the length of its ticks.
    """

    def __init__(
        self,
        rig: Rig,
        free: Sequence[str],
        earliest: str,
        stride: int,
        rows: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    ) -> None:
        self._rig, self._free, self._earliest, self._stride = rig, free, earliest, stride
        self._commands, _, first, ticks = rows
        count = len(first)
        padding = (0, 2 ** (count - 1).bit_length() - count)  # so that few sizes are compiled
        self._rows = tuple(np.pad(x, [padding, *[(0, 0)] * (x.ndim - 1)], "edge") for x in rows)
        self._ticks = np.repeat(ticks, stride)
        self._edges = np.append(0, np.cumsum(self._ticks))
        self._first_tick = stride * np.maximum.accumulate(np.where(first, np.arange(count), 0))
        effects = {
            key: effect for x in rig.actuators for effect, key in rig.effect_names(x).items()
        }
        self._shaping = [k for k, n in enumerate(free) if effects.get(n, "delay") != "delay"]
        acting = [e for key, e in effects.items() if rig.values[key] is not None]
        self._plain = set(acting) <= {"low", "high", "limit", "delay"} and all(
            one.mode == "absolute" for one in rig.actuators.values()
        )
        self._shaped_at: bytes | None = None

    def _delays(self, values: np.ndarray) -> np.ndarray:
        rig = self._rig.replace(dict(zip(self._free, values, strict=True)))
        own = [rig.effects(name).delay or 0.0 for name in names_of(input_layout(rig))]
        return np.array(own) + lateness(rig, self._earliest, 0.5)

    def prepare(self, values: np.ndarray) -> None:
        """Take these values of the free parameters."""
        self._late = self._delays(values)
        steps = np.eye(len(values))
        self._lateness = np.reshape(
            [self._delays(values + step) - self._late for step in steps],
            (len(values), len(self._late)),
        ).T
        if self._shaped_at == (key := values[self._shaping].tobytes()):
            return
        if self._plain:
            outputs = np.repeat(self._commands, self._stride, axis=0)
            self._outputs = outputs[..., None]
        else:
            names = tuple(self._free[index] for index in self._shaping)
            with jax.enable_x64(True):
                outputs, slopes = jax.device_get(
                    _actuated(names, self._stride, self._rig, values[self._shaping], self._rows)
                )
            both = np.concatenate([outputs[..., None], slopes], axis=-1)
            self._outputs = both.reshape(-1, *both.shape[2:])[: len(self._ticks)]
        areas = self._outputs * self._ticks[:, None, None]
        self._integrals, self._shaped_at = np.cumsum(areas, axis=0) - areas, key

    def at(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean of each input over each tick of these rows, and its slope in each parameter."""
        ticks = rows[..., None] * self._stride + np.arange(self._stride + 1)
        times = self._edges[ticks][..., None] - self._late
        # At a tick's very edge the slope is that of a longer delay.
        before = np.searchsorted(self._edges, times - 1e-6 * self._ticks[0]) - 1
        before = np.maximum(before, self._first_tick[rows][..., None, None])
        entry = np.arange(len(self._late))
        outputs = self._outputs[before, entry]
        areas = self._integrals[before, entry] + (times - self._edges[before])[..., None] * outputs
        lengths = self._ticks[ticks[..., :-1]][..., None, None]
        means = np.diff(areas, axis=-3) / lengths
        slopes = -np.diff(outputs[..., :1], axis=-3) / lengths * self._lateness
        slopes[..., self._shaping] += means[..., 1:]
        return means[..., 0], slopes
