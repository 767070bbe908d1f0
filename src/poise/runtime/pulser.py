"""The process that makes and counts the steps of all motors.

It is given absolute targets through shared memory, so a new one takes over at once. Whatever
becomes of the host, it ramps to rest by itself.
"""

import json
import math
import mmap
import os
import signal
import time
from typing import Any, NamedTuple

import numpy as np

from .loop import Fault
from .pins import Lines, Pins, gpio_lines, wire_lines
from .ramp import ramped

# Slots of the shared memory. Each arming has the next number, and all but BEAT and STALLS hold one.
BEAT, ARMED, STOPPED, TARGETED = range(4)
READY, EXPIRED, ASTRAY, STALLS, _SLOTS = range(4, 9)
_TICKS_A_PLAN = 5
_IDLE = 0.002
_STALL = 0.002
_WAKING = 0.13
"""Seconds that a TMC2209 must stand still after it is enabled."""
_SET_UP = 2e-6
_PRIORITY = 10


class Motion(NamedTuple):
    """In steps and seconds."""

    top_speed: float
    acceleration: float
    home_speed: float
    home_reach: float
    patience: float
    """How long it goes on without word from the host."""
    reversed: list[bool]


class Shared:
    """Doubles, each of which only one side writes."""

    def __init__(self, memory: Any, motors: int) -> None:
        self.slots: Any = memoryview(memory).cast("d")
        self.targets = self.slots[_SLOTS : _SLOTS + motors]
        self.counts = self.slots[_SLOTS + motors : _SLOTS + 2 * motors]

    @staticmethod
    def size(motors: int) -> int:
        return 8 * (_SLOTS + 2 * motors)


def _pause() -> None:
    until = time.perf_counter() + _SET_UP
    while time.perf_counter() < until:
        pass


class Pulser:
    """Call `tick` at each time that is `due`. A tick makes at most one step of each motor."""

    def __init__(self, pins: Pins, motion: Motion, shared: Shared, lines: Lines) -> None:
        self._pins, self._motion, self._shared, self._lines = pins, motion, shared, lines
        self._motors, self._interval = range(len(pins.step)), 1 / motion.top_speed
        self._places, self._speeds = [0.0] * len(pins.step), [0.0] * len(pins.step)
        self._ways = [0] * len(pins.step)
        self._awake_at, self._ticks, self._referenced = math.inf, 0, not pins.home
        self.due, self.ending = 0.0, False

    @property
    def moving(self) -> bool:
        return any(self._speeds)

    def tick(self, now: float) -> None:
        late = now - self.due
        if late > _STALL and self.moving:
            # The rotors have stopped meanwhile, and would slip if the steps came back at speed.
            self._shared.slots[STALLS] += 1
            self._brake(late)
        if self._ticks % _TICKS_A_PLAN == 0 or not self.moving:
            self._plan(now)
            self._ticks = 0
        self._ticks += 1
        if self.moving:
            self._pulse()
            # Lost time is dropped, never caught up.
            self.due = max(self.due, now - self._interval / 2) + self._interval
        else:
            self.due = now + _IDLE

    def _brake(self, seconds: float) -> None:
        change = self._motion.acceleration * seconds
        self._speeds = [math.copysign(max(abs(x) - change, 0.0), x) for x in self._speeds]

    def _plan(self, now: float) -> None:
        slots, period = self._shared.slots, _TICKS_A_PLAN * self._interval
        arming = slots[ARMED]
        live = arming > max(slots[STOPPED], slots[EXPIRED], slots[ASTRAY]) and not self.ending
        if live and now - slots[BEAT] > self._motion.patience:
            slots[EXPIRED], live = arming, False
        if live and self._awake_at == math.inf:
            self._enable(self._lines.low)
            self._awake_at = now + _WAKING
        if live and now >= self._awake_at and not self._referenced:
            self._seek(arming)
        elif live and slots[TARGETED] == arming:
            self._follow(period)
        else:
            self._brake(period)
            if live and now >= self._awake_at and not self.moving:
                slots[READY] = arming

    def _follow(self, period: float) -> None:
        left = [a - b for a, b in zip(self._shared.targets, self._places, strict=True)]
        if self.moving or any(abs(one) > 1e-6 for one in left):
            limits = self._motion.top_speed, self._motion.acceleration
            speeds = ramped(np.array(left), np.array(self._speeds), *limits, period)
            self._speeds = [one if abs(one) > 1e-4 else 0.0 for one in speeds.tolist()]

    def _seek(self, arming: float) -> None:
        """Go down to the switches, so slowly that no ramp is needed."""
        closed = [
            one == self._lines.high for one in self._lines.request.get_values(self._pins.home)
        ]
        self._speeds = [0.0 if one else -self._motion.home_speed for one in closed]
        if min(self._places) < -self._motion.home_reach:
            self._shared.slots[ASTRAY], self._speeds = arming, [0.0] * len(closed)
        elif all(closed):
            self._referenced = True
            for motor in self._motors:
                self._places[motor] = self._shared.counts[motor] = 0.0

    def _pulse(self) -> None:
        (request, low, high), counts = self._lines, self._shared.counts
        stepping, turning = [], {}
        for motor in self._motors:
            self._places[motor] += self._speeds[motor] * self._interval
            if abs(ahead := self._places[motor] - counts[motor]) > 0.5:
                stepping.append(motor)
                if (way := 1 if ahead > 0 else -1) != self._ways[motor]:
                    forwards = (way > 0) != self._motion.reversed[motor]
                    turning[self._pins.direction[motor]] = high if forwards else low
                    self._ways[motor] = way
        if turning:
            request.set_values(turning)
            _pause()
        if stepping:
            request.set_values({self._pins.step[motor]: high for motor in stepping})
            for motor in stepping:
                counts[motor] += self._ways[motor]
            _pause()
            request.set_values({self._pins.step[motor]: low for motor in stepping})

    def _enable(self, level: Any) -> None:
        if self._pins.enable is not None:
            self._lines.request.set_values({self._pins.enable: level})

    def fastest(self, ticks: int = 200) -> float:
        """Steps a second that this computer can make: the work of a tick, but with no edges."""
        lows, ones = dict.fromkeys(self._pins.step, self._lines.low), np.ones(len(self._motors))
        began = time.perf_counter()
        for tick in range(ticks):
            if tick % _TICKS_A_PLAN == 0:
                ramped(ones, ones, 1.0, 1.0, 1.0)
            self._pulse()
            for _ in range(2):
                self._lines.request.set_values(lows)
                _pause()
        return ticks / (time.perf_counter() - began)

    def release(self) -> None:
        self._enable(self._lines.high)
        self._lines.request.release()


def _take_priority() -> bool:
    """Run ahead of ordinary processes, where this user may. Their turns last milliseconds."""
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(_PRIORITY))
    except (OSError, AttributeError):
        return False
    return True


def main(
    pins: list[Any],
    motion: list[Any],
    chip: str | None,
    wire: int | None,
    memory: int,
    reply: int,
    host: int,
) -> None:
    wired = Pins(*pins)
    shared = Shared(mmap.mmap(memory, 0), len(wired.step))
    with open(reply, "w") as answer:
        try:
            lines = gpio_lines(chip, wired) if wire is None else wire_lines(wire, time.monotonic)
        except Fault as fault:
            json.dump({"fault": str(fault)}, answer)
            return
        pulser = Pulser(wired, Motion(*motion), shared, lines)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: setattr(pulser, "ending", True))
        urgent, fastest = _take_priority(), sorted(pulser.fastest() for _ in range(5))[2]
        json.dump({"fastest": fastest, "urgent": urgent}, answer)
    try:
        while pulser.moving or not pulser.ending:
            # An ordinary process's sleep is too coarse for the wait between two steps.
            if (left := pulser.due - time.monotonic()) > (0.0 if urgent else 3e-4):
                time.sleep(left)
            while (now := time.monotonic()) < pulser.due:
                pass
            if os.getppid() != host:
                pulser.ending = True
            pulser.tick(now)
    finally:
        pulser.release()
