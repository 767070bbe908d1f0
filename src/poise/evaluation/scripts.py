"""A task's episodes for a twin that runs as a device, and the task's verdict on each."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from poise.core.compiling import compiled
from poise.core.random import Seed, episode_seeds
from poise.core.simulator import Simulator
from poise.evaluation.responses import calm_state
from poise.evaluation.stand_in import StandIn
from poise.evaluation.twins import episode_of
from poise.runtime import Episode

_CALM = 0.1
"""How much of a start's randomness a careful hand leaves."""


@compiled
def _judged(simulator: Simulator, seed: Seed, truth: Mapping[str, Any]) -> tuple[Any, Any, Any]:
    world = simulator.begin(seed, 0, truth)
    rig, task = simulator.parts(world.drawn, 0)
    return task.failed(rig, world.state), task.finished(rig, world.state), task.time_allowed(rig)


class TaskScript:
    """Its episodes are those that `evaluate` runs for the same seed."""

    def __init__(self, simulator: Simulator, seed: int) -> None:
        self._simulator, self._seed, self.twin = simulator, seed, simulator.rig.twin

    def episode(self, number: int, *, calm: bool = False) -> Episode:
        first, second = episode_seeds(self._seed, "evaluation", number + 1)
        seed = first[number], second[number]
        episode, _ = episode_of(self._simulator, seed)
        pool = {name: table[None] for name, table in episode.tables.items()}
        self._present = jax.device_put((dataclasses.replace(self._simulator, pool=pool), seed))
        if not calm:
            return episode
        rest = calm_state(self._present[0])
        state = {name: x + _CALM * (episode.state[name] - x) for name, x in rest.items()}
        return dataclasses.replace(episode, state=state, kicks=())

    def outcome(self, time: float, truth: Mapping[str, Any]) -> str | None:
        given = {name: np.asarray(value, np.float32) for name, value in truth.items()}
        failed, finished, allowed = jax.device_get(_judged(*self._present, given))
        if failed or finished:
            return "failed" if failed else "finished"
        return "lasted" if time >= allowed - 1e-4 else None

    def plant(self, period: float, signals: list[str]) -> StandIn:
        return StandIn(self._simulator.at_period(period), self._seed, signals)
