"""A rig and a task as a designer sees them, with all that can be derived from them."""

import contextlib
import dataclasses
import hashlib
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import jax
import numpy as np

from poise.control.equilibrium import DesignError, as_float32, equilibrium
from poise.control.linear import DesignModel, Linearisation
from poise.control.step_size import substeps_needed
from poise.core.controller import BRIEFING, Controller
from poise.core.errors import Problems
from poise.core.parameters import Range
from poise.core.random import episode_seeds
from poise.core.rig import Rig
from poise.core.simulator import Rest, Simulator, depth_needed, ticks_in, whole_briefing
from poise.core.task import Task
from poise.core.verify import guessed_rest, verify_declarations, verify_functions, verify_values


class Problem:
    """The design model. Baselines and recipes are functions of it.

    `ranges` holds the range of each parameter that varies; by default, as declared.
    """

    def __init__(self, rig: Rig, task: Task, ranges: Mapping[str, Range] | None = None) -> None:
        with Problems() as problems:
            verify_declarations(rig, task, problems)
        with Problems() as problems:
            verify_values(rig, task, problems)
        self.rig, self.task = rig, task
        self.ranges = dict(rig.ranges() | task.ranges() if ranges is None else ranges)
        stride = ticks_in(rig.decision_period, rig.period, "control_period")
        depth = depth_needed(rig, self.ranges, stride)
        verify_functions(rig, task)
        draft = Simulator(rig, task, self.ranges, guessed_rest(rig), {}, stride, depth)
        pool = draft.tables_for(episode_seeds(0, "design", 1))
        self._draft = dataclasses.replace(draft, pool=pool)

    @property
    def example(self) -> Rig:
        """The rig, with the tables of one episode."""
        return self._draft.parts({}, 0)[0]

    @cached_property
    def equilibrium(self) -> Rest:
        """The state and commands at which the rig rests on its goals."""
        return equilibrium(self._draft)

    def equilibrium_at(self, targets: Mapping[str, float]) -> Rest:
        task = self.task.replace({name: float(value) for name, value in targets.items()})
        rest = as_float32(self.equilibrium)
        return equilibrium(dataclasses.replace(self._draft, task=task, rest=rest))

    @cached_property
    def simulator(self) -> Simulator:
        """The simulator, which starts from the equilibrium if there is one."""
        simulator = self._draft
        with contextlib.suppress(DesignError):
            simulator = dataclasses.replace(simulator, rest=as_float32(self.equilibrium))
        if self.rig.continuous and self.rig.substeps is None:
            rig = self.rig.replace({"substeps": substeps_needed(simulator)})
            simulator = dataclasses.replace(simulator, rig=rig)
        return simulator

    @cached_property
    def linearisation(self) -> Linearisation:
        return Linearisation(self.simulator, self.equilibrium)

    @cached_property
    def models(self) -> tuple[DesignModel, DesignModel]:
        """The tangent and the secant model over one decision."""
        return self.linearisation.models()

    @property
    def model(self) -> DesignModel:
        """The linear model over one decision."""
        return self.models[0]

    @cached_property
    def spare_delay(self) -> float:
        """Seconds of delay to tune with, beyond what the rig declares.

        A real loop is always later than its model, and tuning without that in mind uses up the
        margin. It is one decision, or less if an unstable rig could not bear that.
        """
        spare = self.rig.decision_period
        with contextlib.suppress(DesignError, np.linalg.LinAlgError):
            spare /= max(np.log(np.abs(self.model.poles).max() + 1e-9) / 0.05, 1.0)
        return float(spare)

    @cached_property
    def signals(self) -> dict[str, tuple[int, ...]]:
        """The shape of each measurement and then of each reference."""
        draft, seed = self._draft, tuple(words[0] for words in episode_seeds(0, "design", 1))
        found = jax.eval_shape(lambda: draft.sense(draft.begin(seed))[1])
        return {name: found[name].shape for name in (*self.rig.sensors, *found)}

    def _briefing(self, purpose: str) -> dict[str, Any]:
        if type(self.task).briefing is Task.briefing:
            return {}
        seeds = episode_seeds(0, purpose, 1)
        draft = dataclasses.replace(self._draft, pool=self._draft.tables_for(seeds))
        return dict(jax.device_get(whole_briefing(draft, (seeds[0][0], seeds[1][0]))))

    @cached_property
    def briefing(self) -> dict[str, Any]:
        """That of one episode, as plain arrays."""
        return self._briefing("design")

    @property
    def briefing_digest(self) -> str:
        arrays = (np.float32(self.briefing[name]).tobytes() for name in sorted(self.briefing))
        return hashlib.sha256(b"".join(arrays)).hexdigest()

    @property
    def briefing_varies(self) -> bool:
        other = self._briefing("another design")
        return not all(np.array_equal(x, other[name]) for name, x in self.briefing.items())

    def ignored_by(self, controller: Controller) -> frozenset[str]:
        """The cameras and detectors that a controller does not read."""
        optical = [name for name, sensor in self.rig.sensors.items() if sensor.optical]
        if not optical or controller.needs_truth:
            return frozenset(optical)
        signals = {n: jax.ShapeDtypeStruct(shape, np.float32) for n, shape in self.signals.items()}
        told: dict[str, Any] = {BRIEFING: self.briefing}

        def step(seen: list[Any], others: Any) -> Any:
            given = others | dict(zip(optical, seen, strict=True))
            return controller.step(controller.reset(), given, self._draft.rest.command)

        traced = jax.make_jaxpr(step)([signals[name] for name in optical], signals | told).jaxpr
        used = {id(x) for x in (*traced.outvars, *(x for one in traced.eqns for x in one.invars))}
        return frozenset(
            n for n, x in zip(optical, traced.invars, strict=False) if id(x) not in used
        )

    def detects_for(self, controller: Controller) -> bool:
        """Whether it reads a detector that can run on one of the rig's own cameras."""
        rig = self.rig
        rendered = {name for name, one in rig.detectors.items() if one.camera in rig.sensors}
        return bool(rendered and rendered - self.ignored_by(controller))

    def unit(self, signal: str) -> str:
        """The unit of a measurement, reference or command."""
        if declared := (self.rig.sensors | self.rig.actuators).get(signal):
            return declared.unit
        goal = self.task.goals.get(signal)
        return self.rig.unit(goal.quantity) if goal else ""

    @cached_property
    def interface(self) -> dict[str, Any]:
        """All that a controller depends on: the period, and each signal's unit and shape."""
        actuators = self.rig.actuators.items()
        return {
            "period": self.rig.decision_period,
            "signals": {
                n: {"unit": self.unit(n), "shape": list(s)} for n, s in self.signals.items()
            },
            "commands": {
                n: {"unit": one.unit, "shape": list(one.shape), "mode": one.mode}
                for n, one in actuators
            },
        }
