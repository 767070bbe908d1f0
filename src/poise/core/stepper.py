"""The simulator one decision at a time, for Python code that decides in between."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from poise.core.compiling import compiled
from poise.core.layout import Layout, layout_of, size_of, unpack
from poise.core.random import Seed
from poise.core.scoring import Scores, score
from poise.core.simulator import Simulator, World, whole_briefing
from poise.core.trace import Trace


def _split(world: World) -> tuple[Any, World]:
    """The whole numbers of a world as one vector, and the rest."""
    whole = jnp.stack(
        [jnp.asarray(x).astype(jnp.uint32) for x in (*world.seed, world.row, world.tick)]
    )
    return whole, world._replace(seed=(None, None), row=None, tick=None)


class Stepper:
    """A batch of episodes. Worlds and results cross to Python as a few flat arrays, which is
    several times quicker than crossing as trees.

    A row of `results` holds the signals for the next decision; then the reward, and whether the
    episode failed, finished or timed out; and then the record of the step, for `judge`.
    """

    def __init__(self, simulator: Simulator) -> None:
        self.simulator, self._pool = simulator, simulator.pool
        self.decisions = simulator.decisions
        self.commands: Layout = layout_of(
            {n: simulator.rest.command[n] for n in simulator.rig.actuators}
        )

        def example() -> tuple[Any, Any, Any]:
            world, signals = simulator.sense(simulator.begin((jnp.uint32(0), jnp.uint32(0)), 0))
            step, reward, diverged = simulator.advance(world, world.applied)[1]
            return _split(world)[1], signals, Trace(step, {}, reward, diverged, diverged)

        blank = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), jax.eval_shape(example))
        self._world = ravel_pytree(blank[0])[1]
        order = dict.fromkeys([*simulator.rig.sensors, *blank[1]])
        self.signals: Layout = layout_of({name: blank[1][name] for name in order})
        self.width = size_of(self.signals)
        self._trace = ravel_pytree(blank[2])[1]
        self._begin = compiled(jax.vmap(self._begin_one, (None, 0, 0, None, 0)))
        self._step = compiled(jax.vmap(self._step_one, (None, 0, 0, 0, 0)))
        self._judge = compiled(self._judge_one)
        self._carried: Any = None
        self._latest: Any = None

    def _sensed(self, simulator: Simulator, world: World, samples: Any) -> tuple[Any, Any]:
        world, signals = simulator.sense(world, samples)
        whole, rest = _split(world)
        flat = jnp.concatenate([signals[name].ravel() for name, _ in self.signals])
        return (whole, ravel_pytree(rest)[0]), flat

    def _begin_one(self, pool: Any, seed: Seed, row: Any, given: Any, samples: Any) -> Any:
        simulator = dataclasses.replace(self.simulator, pool=pool)
        return self._sensed(simulator, simulator.begin(seed, row, given), samples)

    def _step_one(self, pool: Any, carried: Any, command: Any, reached: Any, samples: Any) -> Any:
        simulator, (whole, rest) = dataclasses.replace(self.simulator, pool=pool), carried
        row, tick = whole[2].astype(jnp.int32), whole[3].astype(jnp.int32)
        world = self._world(rest)._replace(seed=(whole[0], whole[1]), row=row, tick=tick)
        commands = unpack(command, self.commands)
        world, (step, reward, diverged) = simulator.advance(world, commands, reached)
        record = Trace(step, {}, reward, jnp.ones((), bool), diverged)
        carried, signals = self._sensed(simulator, world, samples)
        late = world.tick >= simulator.decisions_allowed(world) * simulator.stride
        outcome = jnp.stack([reward, step.failed, step.finished, late])
        return carried, jnp.concatenate([signals, outcome, ravel_pytree(record)[0]])

    def _judge_one(self, pool: Any, records: Any, count: Any, seed: Seed) -> tuple[Scores, Trace]:
        live = jnp.arange(len(records)) < count
        trace = jax.vmap(self._trace)(records)
        trace = trace._replace(live=live, diverged=trace.diverged & live)
        return score(dataclasses.replace(self.simulator, pool=pool), trace, seed, 0), trace

    def begin(
        self,
        seeds: Seed,
        only: np.ndarray | None = None,
        given: Mapping[str, Any] | None = None,
        samples: Any = None,
    ) -> np.ndarray:
        """Start an episode in every lane, or `only` in some, and return every lane's signals."""
        lanes = np.arange(len(seeds[0]), dtype=np.int32)
        chosen = lanes if only is None else lanes[only]
        pool = self.simulator.tables_for((seeds[0][chosen], seeds[1][chosen]))
        if only is not None and all(len(x) == len(lanes) for x in self._pool.values()):
            pool = {
                name: jnp.asarray(self._pool[name]).at[chosen].set(x) for name, x in pool.items()
            }
        self._pool = jax.device_put(pool)
        carried, signals = self._begin(self._pool, seeds, lanes, dict(given or {}), samples)
        if only is not None:
            before = self._carried, self._latest[:, : self.width]
            where = functools.partial(np.where, only[:, None])
            carried, signals = jax.tree.map(where, (carried, signals), before)
        self._carried, self._latest = carried, np.asarray(signals)
        return self._latest

    def step(self, commands: np.ndarray, reached: Any = None, samples: Any = None) -> np.ndarray:
        """Carry out a row of commands in each lane, and return the rows of results.

        The state `reached` and the sensors' `samples` come from a twin, if there is one.
        """
        self._carried, results = self._step(self._pool, self._carried, commands, reached, samples)
        self._latest = np.asarray(results)
        return self._latest

    def briefing(self, seed: Seed) -> dict[str, Any]:
        """Of the episode in the first lane."""
        return whole_briefing(dataclasses.replace(self.simulator, pool=self._pool), seed)

    def rig(self, lane: int) -> Any:
        """With that lane's parameters and tables."""
        drawn = jax.device_get(self._world(self._carried[1][lane]).drawn)
        return dataclasses.replace(self.simulator, pool=self._pool).parts(drawn, lane)[0]

    def state(self, lane: int) -> Any:
        return jax.device_get(self._world(self._carried[1][lane]).state)

    def judge(self, records: list[np.ndarray], seed: Seed) -> tuple[Scores, Trace]:
        """The scores and the trace of an episode in the first lane, from its steps' records."""
        padded = np.pad(np.array(records), ((0, self.decisions - len(records)), (0, 0)), "edge")
        return jax.device_get(self._judge(self._pool, padded, len(records), seed))
