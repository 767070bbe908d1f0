"""Step/dir stepper motors as a device."""

import json
import math
import mmap
import os
import subprocess
import tempfile
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np

from . import pulser
from .children import end_child, start_child
from .hardware import Setup
from .loop import Fault
from .options import Between, Positive, meant
from .pins import Pins, wire_lines
from .pulser import Motion, Pulser, Shared

Pin = Annotated[int, Between(0, 1023)]


def require_distinct(pins: Pins, flips: list[bool], motors: int) -> None:
    lists: dict[str, Any] = {"step_pins": pins.step, "dir_pins": pins.direction, "reversed": flips}
    for name, given in (lists | ({"home_pins": pins.home} if pins.home else {})).items():
        if len(given) != motors:
            raise Fault(f"{name} has {len(given)} entries, and there are {motors} motors.", "setup")
    every = [*pins.step, *pins.direction, pins.enable, *pins.home]
    if twice := [pin for pin in every if every.count(pin) > 1]:
        raise Fault(f"pin {twice[0]} is used twice.", "setup")


class Steppers:
    """One motor for each element of a command. Speeds are in steps a second.

    On a simulated clock, which only a twin allows, the steps are made in this process.
    """

    def __init__(
        self,
        setup: Setup,
        step_pins: list[Pin],
        dir_pins: list[Pin],
        enable_pin: Pin | None = None,
        home_pins: list[Pin] | None = None,
        reversed: list[bool] | None = None,
        command: str | None = None,
        steps_per_turn: Positive = 3200,
        per_turn: Positive = 2 * math.pi,
        top_speed: Annotated[float, Between(10, 50_000)] = 5_000,
        acceleration: Annotated[float, Between(10)] = 50_000,
        home_speed: Annotated[float, Between(1, 1_000)] = 200,
        watchdog: Positive | None = None,
        chip: str | None = None,
        wired_to: str | None = None,
    ) -> None:
        declared = setup.manifest["commands"]
        try:
            self._name = meant(command or next(iter(declared)), declared, "command")
        except ValueError as error:
            raise Fault(str(error), "setup") from None
        self.commands, self._declared, self._setup = [self._name], declared[self._name], setup
        motors, flips = math.prod(self._declared["shape"]), reversed or [False] * len(step_pins)
        pins = Pins(step_pins, dir_pins, enable_pin, home_pins or [])
        require_distinct(pins, flips, motors)
        self.identity = {"step_pins": step_pins, "dir_pins": dir_pins, "reversed": flips}
        self.simulated = wired_to is not None
        if home_pins and self.simulated:
            raise Fault("a twin has no home switches.", "setup")
        self._step, self._wanted = per_turn / steps_per_turn, np.zeros(motors)
        self._reach = {"rate": setup.period, "increment": 1.0}.get(self._declared["mode"], 0.0)
        patience = watchdog or max(0.5, 3 * setup.period)
        seeking = min(home_speed, top_speed), steps_per_turn / 2
        self._motion = Motion(top_speed, acceleration, *seeking, patience, flips)
        self._arming, self._fastest = 0, math.inf
        self._child: subprocess.Popen[bytes] | None = None
        wire = setup.device(wired_to, having="wire").wire() if wired_to else None
        if wire is not None and setup.clock.simulated:
            self._shared = Shared(bytearray(Shared.size(motors)), motors)
            lines = wire_lines(wire, lambda: self._pulser.due)
            self._pulser: Pulser = Pulser(pins, self._motion, self._shared, lines)
            setup.clock.followers.append(self._keep_up)
        else:
            setup.require_real_time()
            self._start(pins, chip, wire)

    def _keep_up(self, time: float) -> None:
        while self._pulser.due < time:
            self._pulser.tick(self._pulser.due)

    def _start(self, pins: Pins, chip: str | None, wire: int | None) -> None:
        answer, reply = os.pipe()
        with tempfile.TemporaryFile() as memory, open(answer) as answers:  # noqa: PTH123
            memory.truncate(Shared.size(len(pins.step)))
            self._shared = Shared(mmap.mmap(memory.fileno(), 0), len(pins.step))
            files = {"memory": memory.fileno(), "reply": reply, "wire": wire}
            settings = {"pins": pins, "motion": self._motion, "chip": chip, "host": os.getpid()}
            try:
                inherited = [file for file in files.values() if file is not None]
                self._child = start_child("pulser", settings | files, inherited)
            finally:
                os.close(reply)
            said = json.loads(answers.read() or '{"fault": "their process did not start."}')
        if "fault" in said:
            end_child(self._child)
            raise Fault(said["fault"], "setup")
        self._fastest = said["fastest"]
        if not said["urgent"]:
            self._setup.say(
                f"{self._setup.name}: this user may not use real-time priority (ulimit -r), so "
                "other work can stall the steps."
            )

    def self_test(self) -> str | None:
        most = max(abs(self._declared[end]) for end in ("low", "high"))
        needed = most * self._reach / self._setup.period / self._step
        if needed > self._motion.top_speed:
            raise Fault(f"the controller needs a top_speed of {needed:,.0f} steps/s.", "setup")
        if self._child is None:
            return None
        said = f"this computer can make {self._fastest:,.0f} steps/s"
        if self._fastest < max(needed, 1):
            raise Fault(f"{said}, and the controller needs {needed:,.0f}.", "self-test")
        slow = self._fastest < self._motion.top_speed
        return f"{said}; top_speed is {self._motion.top_speed:,.0f}" + (
            ", so fast moves will be late." if slow else "."
        )

    @property
    def counts(self) -> dict[str, int]:
        return {"stalls": int(self._shared.slots[pulser.STALLS])}

    def read(self) -> dict[str, Any]:
        if self._child and self._child.poll() is not None:
            raise Fault("the steppers' process has ended.", "steppers")
        steps = np.array(self._shared.counts).reshape(self._declared["shape"])
        return {f"{self._name}.steps": steps, f"{self._name}.position": steps * self._step}

    def arm(self) -> None:
        self._arming += 1
        self._shared.slots[pulser.BEAT] = self._setup.clock.now()
        self._shared.slots[pulser.ARMED] = self._arming

    def _beat(self) -> None:
        slots = self._shared.slots
        if not self._arming or slots[pulser.STOPPED] == self._arming:
            raise Fault("the steppers are not armed.", "steppers")
        if slots[pulser.EXPIRED] == self._arming:
            message = f"the steppers heard nothing for {self._motion.patience:g} s, and stopped."
            raise Fault(message, "watchdog")
        if slots[pulser.ASTRAY] == self._arming:
            raise Fault("a motor met no home switch in half a turn.", "homing")
        slots[pulser.BEAT] = self._setup.clock.now()

    def home(self) -> bool:
        self._beat()
        ready = self._shared.slots[pulser.READY] == self._arming
        self._wanted = np.array(self._shared.counts)
        return bool(ready)

    def write(self, commands: Mapping[str, Any]) -> None:
        self._beat()
        # Fractions of a step are carried over, so that small increments add up.
        steps = np.ravel(commands[self._name]) / self._step
        self._wanted = self._wanted + steps * self._reach if self._reach else steps
        for motor, target in enumerate(self._wanted.round().tolist()):
            self._shared.targets[motor] = target
        self._shared.slots[pulser.TARGETED] = self._arming

    def safe(self) -> None:
        """Ramp to rest, and hold there."""
        self._shared.slots[pulser.STOPPED] = self._arming

    def close(self) -> None:
        """Come to rest, and disable the drivers."""
        self.safe()
        if self._child:
            self._child.terminate()
            end_child(self._child, 3 + self._motion.top_speed / self._motion.acceleration)
        else:
            self._setup.clock.followers.remove(self._keep_up)
            self._pulser.release()
