"""A rig's own equations as a device, to rehearse a run or an experiment without hardware."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .hardware import Setup
from .twin_device import Seed, script_for


class ModelDevice:
    """It has the sensors' noise and delay, and goes through the task's episodes in turn."""

    simulated = True

    def __init__(
        self,
        setup: Setup,
        rig: str,
        task: str | None = None,
        suite: str | None = None,
        seed: Seed = 0,
        config: Path | None = None,
        set: dict[str, Any] | None = None,
    ) -> None:
        choices = {"task": task, "suite": suite, "seed": seed, "config": config}
        script = script_for(setup, rig, settings=set or {}, **choices)
        self._plant = script.plant(setup.period, list(setup.manifest["signals"]))
        self._clock, self._period, self._number = setup.clock, setup.period, 0
        self._plant.command(None)
        self._plant.step()  # the first takes long
        self._restart({})

    def _restart(self, held: Mapping[str, float]) -> None:
        self._plant.begin(self._number, held)
        self._began, self._steps = self._clock.now(), 0

    def _catch_up(self) -> None:
        while self._steps < math.floor((self._clock.now() - self._began) / self._period + 1e-6):
            self._plant.step()
            self._steps += 1

    def begin(self, calm: bool = False) -> None:
        self.hold({})

    def hold(self, held: Mapping[str, float]) -> None:
        """Begin an episode with variables held, named as in an experiment's log."""
        self._restart(held)
        self._number += 1

    def outcome(self) -> str | None:
        self._catch_up()
        return self._plant.outcome

    def read(self) -> Mapping[str, Any]:
        self._catch_up()
        return self._plant.readings

    def write(self, commands: Mapping[str, Any]) -> None:
        self._catch_up()
        self._plant.command(commands)

    def safe(self) -> None:
        self._catch_up()
        self._plant.command(None)
