"""Experiments with no controller: a way in for a rig that nothing holds yet."""

import collections
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .drives import Drive
from .experiments import HELD, LEAVES, Experiment, levels
from .loop import Fault
from .session import Ask, Session, ask_terminal, has_terminal
from .sitting import Sitting

_WATCHED = 1 / 20
"""The share of a trial within which a jump counts."""


def _command(drive: Drive, share: Any) -> Any:
    """The command for a share, from -1 to 1, of the way from the safe value to the limits."""
    if drive.reach:
        low, high = np.clip(drive.travel, -drive.span * 50, drive.span * 50)
        return drive.towards(share * np.where(share > 0, high, -low))
    up, down = drive.high - drive.idle, drive.idle - drive.low
    share = np.where(down <= 0, np.abs(share), np.where(up <= 0, -np.abs(share), share))
    return (drive.idle + share * np.where(share > 0, up, down))[()]


class Trials:
    """Carries out an experiment of the kind "steps" or "ramp"."""

    def __init__(self, sitting: Sitting, experiment: Experiment, ask: Ask, seconds: float) -> None:
        self._sitting, self._experiment, self._ask = sitting, experiment, ask
        self._size, self._seconds, self._dwell = experiment.filled(sitting.period)
        self._limit, self.engaged_steps = seconds, 0
        self.outcomes: list[str] = []

    def prepare(self) -> None:
        bench, experiment = self._sitting.bench, self._experiment
        if bench.board:
            raise Fault(
                "This experiment sends commands of its own, and a board that runs the controller "
                'takes none. Use a sketch for kind = "serial".',
                "setup",
            )
        if not self._sitting.armed:
            raise Fault(
                f"This experiment drives {', '.join(bench.drives)} with no controller, up to "
                f"{self._size:.0%} of the way to the limits, in {len(experiment.trials())} "
                f"trial(s) of at most {self._seconds:g} s. Add --arm to go ahead.",
                "setup",
            )
        self._placed = bool(bench.having("hold"))
        if experiment.held and not self._placed:
            if self._sitting.clock.simulated:
                raise Fault('A twin cannot be held. Use the device kind "model".', "setup")
            if self._ask is ask_terminal and not has_terminal():
                raise Fault(
                    "This experiment asks for things to be placed. Use a terminal.", "setup"
                )

    def _notes(self, held: Mapping[str, float]) -> dict[str, float]:
        experiment = self._experiment
        notes = {HELD + name: held.get(name, math.nan) for name in experiment.held}
        if experiment.leaves:
            notes[LEAVES + next(iter(experiment.held))] = {"below": -1.0, "above": 1.0}[
                experiment.leaves
            ]
        return notes

    def _shares(self, drive: Drive, trial: int, steps: int) -> Iterator[Any]:
        if self._experiment.kind == "ramp":
            return (np.full(np.shape(drive.idle), (k + 1) / steps) for k in range(steps))
        index = list(self._sitting.bench.drives).index(drive.name)
        return levels(np.shape(drive.idle), self._dwell, 1000 * trial + index, binary=False)

    def _prompt(self, held: Mapping[str, float]) -> str:
        units = self._sitting.bench.manifest["bench"].get("variables", {})
        values = {name: f"{value:g} {units.get(name, '')}".strip() for name, value in held.items()}
        usual = "Hold " + ", ".join(f"{name} at {{{name}}}" for name in held) + "." if held else ""
        text = self._experiment.ask or usual
        return re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), text)

    def work(self) -> None:
        sitting, trials = self._sitting, self._experiment.trials()
        try:
            session = Session(sitting, self._ask, self._notes({}))
            for number, held in enumerate(trials):
                session.phase, session.episode = "waiting", number
                prompt = f"Trial {number + 1} of {len(trials)}. {self._prompt(held)}".strip()
                session.step()
                if self._placed or not self._prompt(held):
                    session.say(prompt)
                else:
                    session.ask(f"{prompt} Then press Enter.")
                for hold in session.bench.having("hold"):
                    hold(self._notes(held))
                session.step()
                session.phase, session.notes = "experiment", self._notes(held)
                self.outcomes.append(self._trial(session, number))
                session.phase, session.notes = "safe", self._notes({})
                session.step()
                if sitting.time >= self._limit:
                    break
        finally:
            sitting.summary |= {"steps": sitting.schedule.steps, "episodes": self.outcomes}

    def _trial(self, session: Session, number: int) -> str:
        steps, drives = max(round(self._seconds / session.period), 1), session.bench.drives
        shares = {name: self._shares(drive, number, steps) for name, drive in drives.items()}
        watch, jump = self._experiment.watch, self._experiment.jump
        recent: collections.deque[Any] = collections.deque(maxlen=max(int(_WATCHED * steps), 1))
        for _ in range(steps):
            if self._sitting.time >= self._limit:
                break
            readings = session.step(
                {n: _command(drive, self._size * next(shares[n])) for n, drive in drives.items()}
            )
            self.engaged_steps += 1
            if watch and jump:
                if recent and not np.max(np.abs(readings[watch] - recent[0])) < jump:
                    return "moved"
                recent.append(readings[watch])
        if watch:
            session.say(f"{watch} did not jump. Try a larger size, or another place.")
        return "lasted"
