"""A rig that is running, and all that can be done to it. It knows no clock and no page."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from poise.control.problem import Problem
from poise.core.errors import InputError, Problems
from poise.core.parameters import Range
from poise.core.random import episode_seeds, host_generator
from poise.core.rig import Rig
from poise.core.settings import configure
from poise.core.simulator import MAX_DELAY_TICKS, depth_needed
from poise.core.state import State, wrap
from poise.core.task import Task
from poise.core.verify import verify_values
from poise.views.demo.dials import dials, kicks, setpoints, with_noise
from poise.views.demo.drivers import Driver
from poise.views.demo.plant import ENDINGS, Plant, begun, inset
from poise.views.demo.record import Record


def _depth(rig: Rig, ranges: Mapping[str, Range]) -> int:
    """Ticks to keep: for these delays with a controller of any period, and to draw a decision."""
    slowest = max(rig.effects(name).period or 0.0 for name in rig.sensors)
    return depth_needed(rig, ranges, 1) + round(max(slowest, rig.decision_period) / rig.period)


class Session:
    """Changes reach only the plant. Controllers stay as they were designed."""

    def __init__(self, problem: Problem, seed: int) -> None:
        base, self.problem, self._seed = problem.simulator, problem, seed
        self.dials, self.setpoints = dials(problem), setpoints(problem)
        self.record, self._generator = Record(problem), host_generator(seed, "demo")
        self.driver: Driver | None = None
        self.episodes = self.number = 0
        """How many have begun, and how many of those were new."""
        self.rig, self.task = with_noise(base.rig), base.task
        self._declared = self.values
        self.held = {n: np.full(problem.signals[n], np.nan, np.float32) for n in self.setpoints}
        # Tables may be only as long as an episode. Any other task can go on for ever.
        self.timed = type(self.task).prepare is not Task.prepare
        cameras = [name for name, sensor in self.rig.sensors.items() if sensor.image]
        try:
            depth = _depth(self.rig, {one.name: (one.low, one.high) for one in self.dials})
        except InputError:  # the far end of a slider is then refused, and not the whole rig
            depth = MAX_DELAY_TICKS + _depth(self.rig, {})
        self.plant = Plant(
            *(self.rig, self.task, {}, base.rest, {}, base.stride, depth),
            channels=self.record.channels,
            cameras=tuple((name, problem.signals[name]) for name in cameras),
        )
        self.begin(new=True)
        self.kicks = kicks(self.rig, self.task)

    @property
    def values(self) -> dict[str, Any]:
        return {**self.rig.values, **self.task.values}

    @property
    def time(self) -> float:
        """Seconds into the episode."""
        return int(self.world.tick) * self.rig.period

    @property
    def _at_any_period(self) -> Plant:
        """For programs that need not compile again for a controller with another period."""
        return dataclasses.replace(self.plant, stride=1)

    def inset(self) -> Any:
        return inset(self._at_any_period, self.world)

    def _refresh(self) -> None:
        """Put what has been set into the plant. Arrays cross into compiled code fastest."""
        ranges = {name: (np.float32(self.values[name]),) * 2 for name in self.problem.ranges}
        plant = dataclasses.replace(
            self.plant,
            rig=self.rig,
            task=self.task,
            ranges=ranges,
            held=self.held,
            timed=self.timed,
        )
        self.plant = jax.device_put(plant)

    def begin(self, *, new: bool) -> None:
        """Start a `new` episode, with its own start, noise and tables, or else the same again."""
        self.number += new
        seeds = episode_seeds(self._seed, f"demo {self.number}", 1)
        source = dataclasses.replace(self.plant, rig=self.rig, task=self.task)
        pool = jax.device_put(source.tables_for(seeds))
        self.rig, self.task = dataclasses.replace(source, pool=pool).parts({}, 0)
        self.plant = dataclasses.replace(self.plant, pool=pool)
        self._refresh()
        self.world = begun(self._at_any_period, (seeds[0][0], seeds[1][0]))
        self.episodes += 1
        self.ending: str | None = None
        self.frames: dict[str, Any] = {}
        if self.driver:
            self.driver.reset()

    def plant_for(self, driver: Driver) -> Plant:
        stride = self.problem.simulator.at_period(driver.period).stride
        return dataclasses.replace(self.plant, stride=stride)

    def use(self, driver: Driver, *, home: bool) -> None:
        """Hand over, in mid-episode. With `home`, rate and increment actuators go back to where
        episodes start, since that is where a controller counts its own commands from."""
        self.driver, self.plant, world = driver, self.plant_for(driver), self.world
        driver.reset()
        drives, applied, rest = dict(world.drives), dict(world.applied), self.plant.rest
        for name, actuator in self.rig.actuators.items():
            if home and actuator.mode != "absolute":
                drives[name] = drives[name] | {"position": rest.inputs[name]}
                applied[name] = rest.command[name]
        tick = int(world.tick) + -int(world.tick) % self.plant.stride  # in step with the sensors
        self.world = world._replace(tick=np.int32(tick), drives=drives, applied=applied)

    def advance(self, count: int) -> int:
        """Take up to `count` decisions in one call, and return how many."""
        assert self.driver is not None
        self.world, done = self.driver.run(self.plant, self.world, min(count, self.driver.most))
        taken, ending, rows = map(np.asarray, done[:3])
        count, self.frames, self.ending = int(taken), done.frames, ENDINGS[ending]
        self.record.add(rows[:count], self.plant.period)
        if self.ending:
            self.record.endings[self.ending] += 1
        return count

    def kick(self, strength: float, name: str | None = None) -> None:
        """One of the `kicks`, or else a random blend of them all."""
        weights = self._generator.standard_normal(len(self.kicks))
        blend = dict(zip(self.kicks, weights / np.linalg.norm(weights), strict=True))
        values = vars(jax.device_get(self.world.state))
        for label, weight in (blend if name is None else {name: 1.0}).items():
            for variable, size in self.kicks[label].items():
                values[variable] = np.float32(values[variable] + strength * weight * size)
        self.world = self.world._replace(state=self.rig.State(**values))

    def hold(self, name: str, index: int, value: float) -> None:
        """Fix one number of a reference."""
        self.held[name] = self.held[name].copy()
        self.held[name].flat[index] = value
        self._refresh()

    def limit_time(self, timed: bool) -> None:
        self.timed = timed
        self._refresh()

    def change(self, settings: Mapping[str, Any]) -> None:
        """Set parameters, written as for `--set`. If any is refused, none changes."""
        with Problems() as problems:
            rig, task, ranges = configure(self.rig, self.task, {}, settings, problems)
            for holder, old in ((rig, self.rig), (task, self.task)):
                for name, declared in holder.parameters.items():
                    fixed = declared.static or old.values[name] is None or name in ranges
                    if fixed and (holder.values[name] != old.values[name] or name in ranges):
                        problems.add(f"{name} cannot change like that while it runs. Use --set.")
        with Problems() as problems:
            verify_values(rig, task, problems)
        if _depth(rig, {}) > self.plant.depth:
            raise InputError("That is more delay than the sliders allow for. Use --set.")
        self.kicks, self.rig, self.task = kicks(rig, task), rig, task
        self._refresh()

    def randomise(self) -> None:
        """Draw the rig's parameters from their ranges, as training does."""
        ranges = {n: span for n, span in self.problem.ranges.items() if n in self.rig.parameters}
        self.change({name: self._generator.uniform(*span) for name, span in ranges.items()})

    def restore(self) -> None:
        """Every parameter as it was at first, and every reference as the task has it."""
        self.held = {name: np.full_like(value, np.nan) for name, value in self.held.items()}
        self.change({n: x for n, x in self._declared.items() if x != self.values[n]})

    def state(self, ago: float = 0.0) -> State:
        """The state that many seconds ago, between ticks too, so that pictures move smoothly."""
        ticks = min(ago / self.rig.period, self.plant.depth - 1.001)
        if ticks <= 0:
            return jax.device_get(self.world.state)
        past, whole, values = jax.device_get(self.world.past), int(ticks), {}
        for name, variable in past.variables.items():
            newer, older = past[name][whole : whole + 2]
            way = np.asarray(wrap(older - newer)) if variable.wraps else older - newer
            values[name] = newer + (ticks - whole) * way
        return past.replace(**values)
