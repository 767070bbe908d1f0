"""Home, wait for a start, engage, and go safe when anything is amiss."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from .bundle import Bundle, BundleError, load
from .experiments import Excitation, Experiment
from .guards import Bridge
from .loop import Fault
from .sitting import Sitting

_OUTCOMES_KEPT = 10_000
_BOARD_DWELL = 0.3
"""Seconds a level of a reference, which the controller needs time to follow."""


class Supervisor:
    """Takes a rig through the phases homing, centring, waiting and engaged, a step at a time."""

    def __init__(
        self,
        sitting: Sitting,
        bundle: Path,
        seconds: float,
        episodes: float,
        experiment: Experiment | None = None,
    ) -> None:
        self._experiment, self._most_engaged = experiment, math.inf
        self._offsets: dict[str, Any] = {}
        self._sitting, self._bench, self._say = sitting, sitting.bench, sitting.status.say
        self._bundle, self._seconds, self._episodes = bundle, seconds, episodes
        self._safety, self._names = (
            self._bench.hardware.safety,
            list(self._bench.manifest["signals"]),
        )
        self._applied = self._wanted = self._told = self._bench.safe_commands
        self._moving = [name for name, drive in self._bench.drives.items() if drive.reach]
        self._controller: Bundle
        self._row: dict[str, Any] = {}
        self._since, self._awaited = math.inf, ""
        self._phase, self.engaged_steps, self._ended = "homing", 0, 0
        self.outcomes: list[str] = []

    def prepare(self) -> None:
        self._judges = self._bench.having("outcome")
        if self._experiment:
            self._plan_excitation(self._experiment)
        elif self._sitting.clock.simulated and self._seconds == self._episodes == math.inf:
            if not self._judges:
                raise Fault("On a simulated clock, give --seconds or --episodes.", "setup")
            self._episodes = 1
        try:
            if not self._bench.board:
                self._controller = load(self._bundle)
        except BundleError as error:
            raise Fault(str(error), "setup") from None
        self._say("The self-test passed. " + ("Arming." if self._sitting.armed else "Shadow mode."))

    def _plan_excitation(self, experiment: Experiment) -> None:
        """A board takes no commands, so there the references move within their trained range."""
        bench = self._bench
        period = bench.board.period if bench.board else self._sitting.period
        size, seconds, self._dwell = experiment.filled(self._sitting.period)
        self._most_engaged = round(seconds / period)
        if self._sitting.clock.simulated and self._seconds == math.inf:
            self._seconds = 10 * seconds + 60  # in case it never engages
        if bench.board:
            seen = {name: bench.manifest["signals"][name]["seen"] for name in bench.references}
            self._sizes = {
                name: min(5 * size, 1)
                * max(min(np.min(x) - seen[name][0], seen[name][1] - np.max(x)), 0)
                + 0 * x
                for name, x in bench.references.items()
            }
            self._dwell = max(round((experiment.dwell or _BOARD_DWELL) / period), 1)
            if not any(map(np.any, self._sizes.values())):
                raise Fault(
                    "A board that runs the controller can be stirred only through a reference, "
                    "and this one has none that varies. Give a goal a range with between=.",
                    "setup",
                )
        else:
            drives = bench.drives.items()
            self._sizes = {n: size * (one.high - one.low) / 2 + 0 * one.idle for n, one in drives}

    def work(self) -> None:
        sitting = self._sitting
        sitting.status.line = self._status
        try:
            self._restart()
            while (time := sitting.time) < self._seconds - 1e-9 and self._ended < self._episodes:
                self._step(time)
                if self.engaged_steps >= self._most_engaged:
                    break
        finally:
            sitting.summary |= {"steps": sitting.schedule.steps, "episodes": self.outcomes}

    def _restart(self) -> None:
        self._phase = "homing"
        if self._sitting.armed and not self._bench.board:
            self._bench.arm()

    def _step(self, time: float) -> None:
        bench, outcome, episode = self._bench, None, self._ended
        readings: dict[str, Any] = {}
        lost: list[str] = []
        self._wanted, self._offsets = bench.safe_commands, {}
        try:
            readings, lost = self._read()
            if self._phase in ("waiting", "engaged"):
                for judge in self._judges:
                    outcome = outcome or judge()
            if self._phase == "waiting" and not outcome:
                self._await_start(readings, lost, time)
            if self._phase == "engaged" and not outcome:
                outcome = self._control(readings, lost, time)
            self._write(readings, bool(outcome))
        except Fault as fault:
            if fault.name != "lost":
                raise
            outcome = "lost" if self._phase == "engaged" else None
        phase = "safe" if outcome else self._phase
        if outcome:
            self._end_episode(outcome, time)
        self._row = row = {"time": time, "phase": phase, "episode": episode, **readings}
        for name, drive in bench.drives.items() if not bench.board else ():
            row[name], row[f"{name}.wanted"] = self._applied[name], self._wanted[name]
            if drive.reach:
                row[f"{name}.target"] = drive.position
                if self._experiment:
                    row[f"{name}.told"] = self._told[name]
        row["work"] = self._sitting.time - time
        self._sitting.end_step(row, found=not lost)

    def _read(self) -> tuple[dict[str, Any], list[str]]:
        """The readings, after any change of phase that homing allows."""
        bench = self._bench
        if self._phase == "homing" and bench.armed:
            if bench.home():
                self._phase = "centring"
                readings, lost = bench.read()
                bench.count(readings)
                return readings, lost
        elif self._phase == "homing" or (
            self._phase == "centring" and all(one.at_home for one in bench.drives.values())
        ):
            self._phase, self._since, self._awaited = "waiting", math.inf, ""
            for begin in bench.having("begin"):
                begin()
        if self._phase != "engaged" or not bench.armed:
            for guard in bench.guards:  # a rig that nothing drives may lie against a stop
                guard.forget()
        return bench.read()

    def _await_start(self, readings: dict[str, Any], lost: list[str], time: float) -> None:
        bench = self._bench
        outside = [one.name for one in bench.guards if not one.at_start(readings[one.name])]
        if lost or outside:
            what = (
                f"{lost[0]} to come into view" if lost else f"{outside[0]} to be among the starts"
            )
            if what != self._awaited:
                self._say(f"Waiting for {what}.")
            self._since, self._awaited = math.inf, what
            return
        self._since = min(self._since, time)
        if time - self._since < self._safety.settle - 1e-9:
            return
        if not bench.board:
            self._controller.reset()
            self._told, self._bridge = bench.safe_commands, Bridge(self._names, bench.cameras)
        elif self._sitting.armed:
            bench.arm()
        self._phase, self._since = "engaged", time
        if self._experiment:
            self._excitation = Excitation(self._sizes, self._dwell, self._ended)
        self._say(f"Engaged at {time:.1f} s.")

    def _control(self, readings: dict[str, Any], lost: list[str], time: float) -> str | None:
        """Decide on the commands, or else say how the episode has ended."""
        self.engaged_steps += 1
        if self._experiment:
            self._offsets = self._excitation.offsets(self._moving)
        if self._bench.board:
            return None
        if not lost:
            self._since = time
        elif time - self._since > self._safety.bridge + 1e-9:
            return "lost"
        self._controller.applied = self._told
        self._wanted = self._controller.step(**self._bridge.signals(readings, lost))
        return None

    def _stirred(self, values: dict[str, Any]) -> dict[str, Any]:
        return values | {name: values[name] + offset for name, offset in self._offsets.items()}

    def _write(self, readings: dict[str, Any], over: bool) -> None:
        bench = self._bench
        if bench.board and self._phase == "engaged" and not over:
            send = bench.board.write if bench.armed else bench.board.shadow
            send(self._stirred({name: readings[name] for name in bench.references}))
        elif over or not bench.armed or self._phase == "homing":
            self._applied = bench.safe_commands
        elif self._phase == "centring":
            self._applied = bench.write({n: one.homeward() for n, one in bench.drives.items()})
        else:
            self._applied = bench.write(self._stirred(self._wanted))
        # A controller that counts its own moves would undo an excitation that it knew of at once.
        hidden = self._offsets.keys() & self._moving if bench.armed and not over else ()
        self._told = self._applied | {n: self._applied[n] - self._offsets[n] for n in hidden}

    def _end_episode(self, outcome: str, time: float) -> None:
        self._bench.safe()
        self._ended += 1
        if len(self.outcomes) < _OUTCOMES_KEPT:
            self.outcomes.append(outcome)
        self._say(f"Episode {self._ended} ended at {time:.1f} s: {outcome}.")
        if self._ended < self._episodes:
            self._restart()

    def _status(self) -> str:
        row, recorder = self._row, self._sitting.recorder
        words = [
            f"{row.get('time', 0):7.1f} s",
            self._phase + " (shadow)" * (not self._sitting.armed),
        ]
        words.append(f"missed {self._sitting.schedule.missed}")
        if recorder and recorder.dropped:
            words.append(f"dropped {recorder.dropped}")
        wanted = [f"{name}.wanted" for name in self._bench.drives]
        for name in [*(guard.name for guard in self._bench.guards), *wanted]:
            if name in row and np.size(row[name]) <= 4:
                numbers = " ".join(f"{x:+.3f}" for x in np.ravel(row[name]))
                words.append(f"{name.removesuffix('.wanted')} {numbers}")
        return "  ".join(words)
