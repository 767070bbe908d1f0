"""A controller's episodes, run in batches and reduced to figures."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from poise.core.compiling import IN_ORDER, compiled, side_by_side
from poise.core.controller import Controller
from poise.core.random import Seed
from poise.core.rollout import episode
from poise.core.simulator import Simulator
from poise.core.trace import Metric, Trace
from poise.core.units import quantity

LANES = 128
"""Episodes a batch. One size for every count means one compilation."""
_LANE = "lane"
_STEPS_A_BATCH = 2**23
_CAMERA_LANES = 32
"""So few frames stay in a processor's cache."""


class Scores(NamedTuple):
    """Each field has one entry an episode."""

    succeeded: Any
    failed: Any
    diverged: Any
    metrics: dict[str, Metric]
    limits: dict[str, Any]
    """For each limit of the state and each of the task's endings, whether it ended so."""
    conditions: dict[str, Any]
    """The parameters drawn, and the start of each variable that is one number."""

    @property
    def success_rate(self) -> float:
        return float(np.mean(self.succeeded))

    @property
    def rank(self) -> tuple[float, float]:
        """Higher is better: the share of successes first, then the mean return."""
        return self.success_rate, float(np.mean(self.metrics["return"].value))


def score(simulator: Simulator, trace: Trace, seed: Seed, row: Any) -> Scores:
    """Judge one episode."""
    first = simulator.begin(seed, row)
    rig, task = simulator.parts(first.drawn, row)
    saturated, rates = [], {}
    for name, actuator in rig.actuators.items():
        command, (low, high) = trace.steps.command[name], rig.limits(name)
        margin = 1e-4 * (high - low)
        saturated.append(trace.mean((command <= low + margin) | (command >= high - margin)))
        rate = jnp.abs(command - trace.steps.previous[name]) / simulator.period
        key = "command_rate" if len(rig.actuators) == 1 else f"{name}_rate"
        rates[key] = Metric(trace.mean(rate), f"{actuator.unit or 1}/s", over="all")
    general = {
        "return": Metric(jnp.sum(jnp.where(trace.live, trace.reward, 0.0)), over="all"),
        "saturation": Metric(jnp.mean(jnp.stack(saturated)), "%", over="all"),
    }
    succeeded = task.succeeded(rig, trace) & ~trace.failed
    metrics = general | rates | task.metrics(rig, trace)
    limits, conditions = dict(task.endings(rig, trace)), dict(first.drawn)
    for name, one in rig.State.variables.items():
        if not one.shape:
            conditions[f"starting {name}"] = first.state[name]
        if one.limited and not one.clamp:
            last = trace.steps.state[name][jnp.sum(trace.live) - 1]
            limits[f"{name} fell below {quantity(one.low, one.unit)}"] = (
                jnp.any(last < one.low) & trace.failed
            )
            limits[f"{name} rose above {quantity(one.high, one.unit)}"] = (
                jnp.any(last > one.high) & trace.failed
            )
    return Scores(succeeded, trace.failed, jnp.any(trace.diverged), metrics, limits, conditions)


@functools.partial(compiled, tuning=IN_ORDER)
def _batch(simulator: Simulator, controller: Controller, seeds: Seed) -> tuple[Scores, Trace]:
    def one(seed: Seed, row: Any) -> tuple[Scores, Trace]:
        trace = episode(simulator, controller, seed, row, _LANE)
        return score(simulator, trace, seed, row), trace

    scores, traces = jax.vmap(one, axis_name=_LANE)(seeds, jnp.arange(len(seeds[0])))
    optical = [name for name, sensor in simulator.rig.sensors.items() if sensor.optical]
    signals = {name: value for name, value in traces.signals.items() if name not in optical}
    return scores, jax.tree.map(lambda value: value[0], traces._replace(signals=signals))


def batches(simulator: Simulator, seeds: Seed, lanes: int) -> Iterator[tuple[Simulator, Seed]]:
    """The seeds in full batches, each with its own tables. The last is padded with repeats."""
    for start in range(0, len(seeds[0]), lanes):
        first, second = (words[start : start + lanes] for words in seeds)
        pool, rows = simulator.tables_for((first, second)), np.resize(range(len(first)), lanes)
        pool = {name: x[rows] if len(x) > 1 else x for name, x in pool.items()}
        first, second = first[rows], second[rows]
        yield dataclasses.replace(simulator, pool=pool), (first, second)


def lanes_for(simulator: Simulator, controller: Controller) -> int:
    """How many episodes make a batch. Fewer than that take just as long."""
    lanes = LANES
    if any(sensor.image for sensor in simulator.rig.sensors.values()):
        memory = jax.tree.leaves(jax.eval_shape(lambda: controller.reset()))
        if simulator.detects or any(one.ndim > 2 for one in memory):
            lanes = _CAMERA_LANES
    return max(1, min(lanes, _STEPS_A_BATCH // simulator.at_period(controller.period).decisions))


def run_episodes(
    simulator: Simulator, controller: Controller, seeds: Seed, lanes: int = LANES
) -> tuple[Scores, Trace]:
    """The scores of one episode for each seed, and the first episode's trace."""
    lanes = min(lanes, lanes_for(simulator, controller))
    simulator = simulator.at_period(controller.period)

    def run(job: tuple[int, tuple[Simulator, Seed]]) -> tuple[Scores, Trace | None]:
        index, (plant, batch) = job
        scores, trace = _batch(plant, controller, batch)
        return jax.device_get((scores, None if index else trace))

    # A few batches at a time, since each may hold a pool of tables.
    waiting, results = enumerate(batches(simulator, seeds, lanes)), []
    while some := list(itertools.islice(waiting, 16)):
        results += side_by_side(run, some)
    scores, (example, *_) = zip(*results, strict=True)
    return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(seeds[0])], *scores), example
