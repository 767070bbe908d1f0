"""Judging a controller that is plain Python, through the runtime's host loop."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from poise.core.controller import BRIEFING
from poise.core.errors import explain
from poise.core.layout import size_of, unpack
from poise.core.random import Seed
from poise.core.scoring import Scores
from poise.core.simulator import Simulator
from poise.core.stepper import Stepper
from poise.core.trace import Trace
from poise.runtime import Fault, HostController, SimulatedClock, run_loop


@dataclass(frozen=True)
class Hosted:
    """A controller that cannot run in the compiled loop."""

    make: Callable[[], HostController]
    """Called for each episode."""
    reason: str
    period: float | None = None
    ignores: frozenset[str] = frozenset()
    """Cameras and detectors that it is known not to read."""


class SimulatedDevice:
    """One episode of the simulator, behind the runtime's device interface."""

    def __init__(self, stepper: Stepper, seed: Seed, samples: Any = None) -> None:
        self._stepper = stepper
        seeds = np.array([seed[0]]), np.array([seed[1]])
        self._signals = stepper.begin(seeds, samples=samples)[0]
        self.records: list[np.ndarray] = []
        self.over = False

    def _outside(self, commands: Mapping[str, Any]) -> dict[str, Any]:
        """What a twin adds to the simulator's step."""
        return {}

    def read(self) -> dict[str, Any]:
        signals = unpack(self._signals, self._stepper.signals)
        return {name: x.copy() if x.ndim else float(x) for name, x in signals.items()}

    def write(self, commands: Mapping[str, Any]) -> None:
        stepper = self._stepper
        row = np.concatenate(
            [commands[name] for name, _ in stepper.commands], None, dtype=np.float32
        )
        self._signals = results = stepper.step(row[None], **self._outside(commands))[0]
        self.records.append(results[stepper.width + 4 :].copy())
        self.over = bool(results[stepper.width + 1 : stepper.width + 4].any())

    def safe(self) -> None:
        """An episode that is stopped early ends as a failure."""
        if not self.over:
            broken = np.full((1, size_of(self._stepper.commands)), np.nan, np.float32)
            self.records.append(self._stepper.step(broken)[0, self._stepper.width + 4 :])
            self.over = True


def run_hosted(
    simulator: Simulator,
    hosted: Hosted,
    seeds: Seed,
    open_device: Callable[[Stepper, Seed], SimulatedDevice] = SimulatedDevice,
) -> tuple[Scores, Trace, str | None]:
    """As `run_episodes`, and the first error. An episode in which the controller raises fails."""
    simulator = simulator.at_period(hosted.period)
    rig = simulator.rig
    detects = simulator.detects and not hosted.ignores.issuperset(rig.detectors)
    stepper = Stepper(dataclasses.replace(simulator, detects=detects))
    limits = {name: rig.limits(name) for name in rig.actuators}
    scores, example, first_error = [], None, None
    for seed in zip(*seeds, strict=True):
        device = open_device(stepper, seed)
        try:
            controller = hosted.make()
            if hasattr(controller, BRIEFING):
                setattr(controller, BRIEFING, jax.device_get(stepper.briefing(seed)))
            run_loop(
                device,
                controller,
                period=simulator.period,
                limits=limits,
                clock=SimulatedClock(),
                until=lambda device=device: device.over,  # type: ignore[misc]
            )
        except (Exception, SystemExit) as error:
            device.safe()
            first_error = first_error or (
                str(error) if isinstance(error, Fault) else explain(error)
            )
        found, trace = stepper.judge(device.records, seed)
        scores.append(found)
        example = example or trace
    assert example is not None
    return jax.tree.map(lambda *each: np.stack(each), *scores), example, first_error
