"""What the simulator shows a controller and what it answers, which exports are held to."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from poise.control.problem import Problem
from poise.core.compiling import compiled
from poise.core.controller import Controller
from poise.core.random import Seed, episode_seeds, host_generator
from poise.core.rig import Rig
from poise.core.rollout import episode
from poise.core.scoring import LANES, run_episodes, score
from poise.core.simulator import Simulator
from poise.evaluation.margins import deepest
from poise.export.lowering import limited_step, signals_for

TOLERANCE = 1e-4
"""How far an export's command may be from the simulator's, as a share of the actuator's range."""
_NUMBERS_KEPT = 2**25
_STRETCH_STEPS, _STRETCH_NUMBERS = 1_000, 2**21
"""The most that one call replays. One length for every count means one compilation."""


@functools.partial(compiled, static_argnums=0)
def _signals(
    names: tuple[str, ...], simulator: Simulator, controller: Controller, seeds: Seed
) -> tuple[Any, Any, Any]:
    def one(seed: Seed, row: Any) -> tuple[Any, Any, Any]:
        trace = episode(simulator, controller, seed, row)
        signals = {name: trace.signals[name] for name in names}
        return signals, trace.live, score(simulator, trace, seed, row).succeeded

    return jax.vmap(one)(seeds, jnp.arange(len(seeds[0])))


def possible(rig: Rig, signal: str) -> tuple[float, float] | None:
    """The readings that a sensor with a declared range can give, with a tenth to spare."""
    given = rig.effects(signal) if signal in rig.sensors else None
    if given is None or given.low is None or given.high is None:
        return None
    spare = (given.high - given.low) / 10
    return float(np.float32(given.low - spare)), float(np.float32(given.high + spare))


class Replayed(NamedTuple):
    """Some steps, with a row for each."""

    memory: Any
    """As it was before the step."""
    signals: dict[str, np.ndarray]
    applied: dict[str, np.ndarray]
    commands: dict[str, np.ndarray]


class Replay:
    """A controller in open loop, which is told that its own commands were applied."""

    def __init__(self, problem: Problem, controller: Controller) -> None:
        step, resting = limited_step(problem, controller), problem.simulator.rest.command

        def fresh() -> Any:
            return jax.tree.map(
                lambda x: jnp.array(x, jnp.result_type(x)), (controller.reset(), resting)
            )

        def one(carried: Any, given: Any) -> tuple[Any, Replayed]:
            reset, signals = given
            memory, applied = jax.tree.map(functools.partial(jnp.where, reset), fresh(), carried)
            after, commands = step(memory, signals, applied)
            return (after, commands), Replayed(memory, signals, applied, commands)

        self._blank = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), jax.eval_shape(fresh))
        numbers = sum(x.size for x in jax.tree.leaves(self._blank))
        numbers += sum(map(math.prod, problem.signals.values()))
        self._length = int(np.clip(_STRETCH_NUMBERS // numbers, 1, _STRETCH_STEPS))
        self._stretch = compiled(functools.partial(jax.lax.scan, one))

    def stretches(self, reset: np.ndarray, signals: dict[str, np.ndarray]) -> Iterator[Replayed]:
        """A few steps at a time, since the memory of each may hold frames."""
        carried = self._blank
        for start in range(0, len(reset), self._length):
            rows = np.arange(start, start + self._length).clip(max=len(reset) - 1)
            given = reset[rows], {name: values[rows] for name, values in signals.items()}
            carried, found = self._stretch(carried, given)
            yield jax.tree.map(lambda x, left=len(reset) - start: np.asarray(x)[:left], found)

    def vectors(self, reset: np.ndarray, signals: dict[str, np.ndarray]) -> dict[str, Any]:
        parts = [(one.applied, one.commands) for one in self.stretches(reset, signals)]
        applied, commands = jax.tree.map(lambda *each: np.concatenate(each), *parts)
        return {"reset": reset, "signals": signals, "applied": applied, "commands": commands}


class Recording:
    """A controller's signals in closed loop, in up to 128 episodes with every parameter varied."""

    def __init__(self, problem: Problem, controller: Controller) -> None:
        self._problem, self._controller = problem, controller
        simulator = problem.simulator.at_period(controller.period)
        self.period, self.replay = simulator.period, Replay(problem, controller)
        shapes = signals_for(problem, controller)
        self._numbers = max(sum(int(np.prod(shape)) for shape in shapes.values()), 1)
        seeds = episode_seeds(
            0,
            "export",
            int(np.clip(_NUMBERS_KEPT // (self._numbers * simulator.decisions), 3, LANES)),
        )
        simulator = dataclasses.replace(simulator, pool=simulator.tables_for(seeds))
        signals, live, self._succeeded = jax.device_get(
            _signals(tuple(shapes), simulator, controller, seeds)
        )
        self.episodes = [
            {name: signals[name][k][live[k]] for name in shapes} for k in range(len(live))
        ]
        self.seen = {
            name: (float(x[live].min()), float(x[live].max())) for name, x in signals.items()
        }
        """The lowest and the highest value of each signal."""

    def success_rate(self) -> float:
        """Over 128 episodes, also where fewer were recorded."""
        if len(self._succeeded) == LANES:
            return float(np.mean(self._succeeded))
        seeds = episode_seeds(0, "export", LANES)
        # With the delay lines of the search for a margin, one program serves both.
        simulator = dataclasses.replace(self._problem.simulator, depth=deepest(self._problem))
        return run_episodes(simulator, self._controller, seeds)[0].success_rate

    def self_test(self) -> dict[str, Any]:
        """A short sequence to travel with the export; shorter still if the signals are images."""
        return self.vectors(32 if self._numbers < 1000 else 12)

    def vectors(self, steps: int) -> dict[str, Any]:
        """Signals, and the controller's commands for them, with at least two resets on the way.

        Each stretch begins as an episode did. It ends pushed beyond the usual range, in opposite
        directions in successive stretches, so that the commands meet their limits on both sides.
        """
        generator, stretches, total = host_generator(0, "export"), list[dict[str, Any]](), 0
        while total < steps:
            source = self.episodes[len(stretches) % len(self.episodes)]
            length = min(len(next(iter(source.values()))), -(-steps // 4), steps - total)
            if len(stretches) % 2 == 0:
                directions = {n: generator.uniform(-1, 1, x.shape[1:]) for n, x in source.items()}
            growth = np.clip(np.linspace(-1.5, 1, length), 0, 1) ** 2 * (-1) ** len(stretches)
            stretch = {}
            for name, values in source.items():
                (low, high), sensor = self.seen[name], self._problem.rig.sensors.get(name)
                pushed = values[:length] + np.multiply.outer(
                    growth, 4 * (high - low) * directions[name]
                )
                bounds = (0, 1) if sensor and sensor.image else possible(self._problem.rig, name)
                if sensor and sensor.image:
                    # Exact in any precision, yet so fine that few pixels share a rounding error.
                    pushed = np.round(pushed * 1024) / 1024
                stretch[name] = np.float32(pushed.clip(*bounds) if bounds else pushed)
            stretches.append(stretch | {"": np.arange(length) == 0})
            total += length
        signals = {name: np.concatenate([one[name] for one in stretches]) for name in stretches[0]}
        return self.replay.vectors(signals.pop(""), signals)
