"""Logged episodes scored with the task's metrics, and simulated ones scored in the same way."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from poise.core.compiling import compiled
from poise.core.scoring import score
from poise.core.simulator import Simulator
from poise.core.trace import Metric, Step, Trace
from poise.evaluation.stand_in import StandIn
from poise.identify.logs import Stretch
from poise.runtime import Fault
from poise.runtime.bundle import Exported

MOST_SCORED, SIMULATED = 200, 5
_SEED = jnp.uint32(0), jnp.uint32(0)

Episode = dict[str, np.ndarray]
"""Readings, references and commands, with a row a decision."""


class Figure(NamedTuple):
    logged: float
    simulated: float | None
    unit: str


@compiled
def _metrics(simulator: Simulator, rows: Episode, count: Any, filler: Any) -> dict[str, Metric]:
    """What no sensor reads is taken to be so much `filler` away from rest."""
    rig, task = simulator.parts({}, 0)
    steps = simulator.decisions
    usual = simulator.reference(simulator.begin(_SEED, 0))

    def state(rows: Episode) -> Any:
        found = {n: x + filler for n, x in vars(simulator.rest.state).items()}
        return rig.State.filled(
            found | {n: rows[n] for n in found if n in rows and n in rig.sensors}
        )

    def step(index: Any) -> Step:
        earlier, now, later = (
            jax.tree.map(lambda x, k=k: x[k], rows)
            for k in (jnp.maximum(index - 1, 0), index, index + 1)
        )
        reference = {name: now.get(name, value) for name, value in usual.items()}
        errors = task.errors(rig, state(later), reference)
        for name, goal in task.goals.items():
            if goal.quantity in later and goal.quantity not in rig.State.variables:
                errors[name] = rig.difference(
                    goal.quantity, later[goal.quantity], reference.get(name, task.values[name])
                )
        command, previous = ({name: x[name] for name in rig.actuators} for x in (now, earlier))
        no, time = jnp.zeros((), bool), (index + 1) * simulator.period
        return Step(time, state(now), state(later), reference, errors, command, previous, no, no)

    live = jnp.arange(steps) < count
    trace = Trace(
        jax.vmap(step)(jnp.arange(steps) % count), {}, jnp.zeros(steps) + filler, live, live & False
    )
    return score(simulator, trace, _SEED, 0).metrics


def measurable(simulator: Simulator, episode: Episode) -> dict[str, Metric]:
    """The metrics that come out the same whatever the unmeasured variables were."""
    count = min(len(next(iter(episode.values()))) - 1, simulator.decisions)
    rows = {
        n: np.float32(np.resize(x, (simulator.decisions + 1, *x.shape[1:])))
        for n, x in episode.items()
    }
    one, *others = jax.device_get(
        [_metrics(simulator, rows, count, np.float32(x)) for x in (0, 1e3, -1e3)]
    )
    return {
        n: x
        for n, x in one.items()
        if np.isfinite(x.value) and all(x.value == y[n].value for y in others)
    }


def logged_episode(stretches: Sequence[Stretch], names: Sequence[str]) -> Episode:
    """A reading that is missing is held."""
    found = {}
    for name in names:
        values = np.concatenate([one.columns[name] for one in stretches])
        there = np.isfinite(values.reshape(len(values), -1)).all(axis=1)
        if there.any():
            found[name] = values[
                np.maximum.accumulate(np.where(there, np.arange(len(there)), np.argmax(there)))
            ]
    return found


def simulated_episodes(
    simulator: Simulator, controller: Exported, like: Sequence[Episode]
) -> list[Episode]:
    """As long as the logged ones, and with their references. One that fails ends there."""
    signals, found = controller.manifest["signals"], []
    plant = StandIn(simulator, 0, list(signals))
    usual = controller.manifest.get("bench", {}).get("references", {})
    for number in range(SIMULATED):
        model, rows = like[number % len(like)], list[Mapping[str, Any]]()
        plant.begin(number, {})
        controller.reset()
        for index in range(min(len(next(iter(model.values()))), simulator.decisions + 1)):
            row = usual | {name: x[index] for name, x in model.items()} | plant.readings
            try:
                row |= controller.step(**{name: row[name] for name in signals})
            except Fault:
                break
            rows.append({name: row[name] for name in model})
            if plant.outcome in ("failed", "finished"):
                break
            plant.command(row)
            plant.step()
        if len(rows) > 1:
            found.append({name: np.array([row[name] for row in rows]) for name in model})
    return found


def figures(
    simulator: Simulator, logged: Sequence[Episode], simulated: Sequence[Episode]
) -> dict[str, Figure]:
    simulator = dataclasses.replace(simulator, detects=False)
    real, model = ([measurable(simulator, one) for one in side] for side in (logged, simulated))

    def summed(scored: Sequence[Mapping[str, Metric]], name: str) -> Any:
        own = [one[name] for one in scored if name in one]
        summary = own and own[0].summary.replace("sum", "mean")
        return float(getattr(np, str(summary))([x.value for x in own])) if own else None

    units = {name: metric.unit for one in real for name, metric in one.items()}
    return {
        name: Figure(summed(real, name), summed(model, name), unit) for name, unit in units.items()
    }
