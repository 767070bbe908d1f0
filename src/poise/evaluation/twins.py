"""Judging controllers on a rig's twin, through the same episodes as in the simulator."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from poise.control.problem import Problem
from poise.core.compiling import compiled
from poise.core.controller import BRIEFING, Controller
from poise.core.errors import InputError, PoiseError
from poise.core.random import Random, Seed, episode_seeds
from poise.core.rig import Rig
from poise.core.scoring import run_episodes
from poise.core.simulator import Simulator
from poise.core.stepper import Stepper
from poise.core.trace import Trace
from poise.evaluation.hosted import Hosted, SimulatedDevice
from poise.evaluation.scenarios import Scenario, plants
from poise.runtime import Episode, Fault, Twin, named_object


def open_twin(rig: Rig) -> Twin:
    if not rig.twin:
        raise InputError(
            f"{type(rig).__name__} has no twin. Name one with --set twin=FILE.py:Class."
        )
    try:
        twin: Twin = named_object(rig.twin)()
    except Fault as fault:
        raise (InputError if fault.name == "setup" else PoiseError)(str(fault)) from None
    return twin


@compiled
def _drawn(simulator: Simulator, seed: Seed) -> tuple[Any, ...]:
    world = simulator.begin(seed, 0)
    rig, task = simulator.parts(world.drawn, 0)

    def kick(tick: Any) -> Any:
        kicked = task.disturb(rig, world.state, tick * rig.period, Random(seed, "disturb", tick))
        return {name: kicked[name] - value for name, value in vars(world.state).items()}

    kicks = jax.vmap(kick)(jnp.arange(simulator.decisions * simulator.stride))
    return world.drawn, vars(world.state), kicks, rig.detectors


def episode_of(simulator: Simulator, seed: Seed) -> tuple[Episode, dict[str, Any]]:
    """One episode as a twin takes it, and the detectors as calibrated for it.

    A disturbance is taken to add the same whatever the state.
    """
    pool = simulator.tables_for((np.array([seed[0]]), np.array([seed[1]])))
    drawn, state, kicks, detectors = jax.device_get(
        _drawn(dataclasses.replace(simulator, pool=pool), seed)
    )
    rig = simulator.rig
    parameters = {**rig.values, **simulator.task.values}
    parameters |= {name: float(value) for name, value in drawn.items()}
    ticks = np.flatnonzero(np.any([x.reshape(len(x), -1).any(axis=1) for x in kicks.values()], 0))
    changes = [(tick * rig.period, {name: x[tick] for name, x in kicks.items()}) for tick in ticks]
    return Episode(parameters, state, changes, {n: x[0] for n, x in pool.items()}), detectors


class TwinDevice(SimulatedDevice):
    """The twin moves and is seen; the task gives the references and judges."""

    def __init__(self, twin: Twin, stepper: Stepper, seed: Seed) -> None:
        self._twin, self._rig = twin, stepper.simulator.rig
        self._last: dict[str, Any] = {}
        episode, self._detectors = episode_of(stepper.simulator, seed)
        try:
            twin.reset(episode)
        except Fault as fault:
            raise InputError(str(fault)) from None
        super().__init__(stepper, seed, self._samples())

    def _samples(self) -> dict[str, Any]:
        found = dict(self._twin.read())
        for name, detector in self._detectors.items():
            if name not in found:
                frame = found[detector.camera]
                if self._last.get(name, [None])[0] is not frame:  # a slow camera repeats its frame
                    self._last[name] = frame, detector.find(frame)
                found[name] = self._last[name][1]
        return {
            name: np.float32(found[name] / 255 if sensor.image else found[name])[None]
            for name, sensor in self._rig.sensors.items()
        }

    def _outside(self, commands: Mapping[str, Any]) -> dict[str, Any]:
        self._twin.write(commands)
        self._twin.advance(self._stepper.simulator.period)
        reached = {name: np.float32(value)[None] for name, value in self._twin.truth().items()}
        return {"reached": reached, "samples": self._samples()}


_step = compiled(lambda controller, *arguments: controller.step(*arguments))


class _Stepping:
    def __init__(self, controller: Controller, resting: Mapping[str, Any]) -> None:
        self._controller, self._resting = jax.device_put(controller), resting
        self.briefing: Any = {}

    def reset(self) -> None:
        self._told = {BRIEFING: jax.device_put(self.briefing)}
        self._memory, self.applied = self._controller.reset(), self._resting

    def step(self, **signals: Any) -> Mapping[str, Any]:
        signals, applied = jax.tree.map(np.float32, (signals, dict(self.applied)))
        self._memory, commands = _step(
            self._controller, self._memory, signals | self._told, applied
        )
        return {name: np.asarray(value) for name, value in commands.items()}


def on_host(simulator: Simulator, controller: Controller) -> Hosted:
    """A traced controller, one step at a time."""
    stepping = _Stepping(controller, simulator.rest.command)
    return Hosted(lambda: stepping, "", controller.period)


class _Replaying(Controller):
    commands: dict[str, Any]

    def reset(self) -> Any:
        return jnp.int32(0)

    def step(self, memory: Any, signals: Any, applied: Any) -> tuple[Any, Any]:
        return memory + 1, {name: each[memory] for name, each in self.commands.items()}


def beside_model(
    problem: Problem, scenario: Scenario, traces: Mapping[str, Trace], seed: int
) -> dict[str, Trace]:
    """The first of some episodes on the twin, and the rig's own equations under its commands."""
    for trace in traces.values():
        period, seeds = float(trace.steps.time[0]), episode_seeds(seed, "evaluation", 1)
        replaying = _Replaying(trace.steps.command, period=period)
        model = run_episodes(plants(problem, [scenario])[0], replaying, seeds, 1)[1]
        return {"model": model._replace(live=model.live & trace.live), "twin": trace}
    return {}
