"""`poise run`: home, wait for a start, engage, and go safe when anything is amiss."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from .bundle import Bundle, BundleError, load
from .calibration import read_calibration
from .loop import Clock, Fault
from .sitting import Sitting, clock_for, described
from .status import Say

_OUTCOMES_KEPT = 10_000


@dataclass(frozen=True)
class Ran:
    """A finished run."""

    steps: int
    missed_deadlines: int
    fault: str | None
    message: str | None
    log: Path | None
    """None if it ended before its first step."""
    armed: bool
    engaged_steps: int
    dropped_records: int
    episodes: list[str] = field(default_factory=list)
    """How the first 10,000 ended: "lost", or on a twin "failed", "finished" or "lasted"."""
    counts: dict[str, dict[str, int]] = field(default_factory=dict)
    """What devices have counted, such as corrupt packets."""

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"log": self.log and str(self.log)}

    def summary(self) -> list[str]:
        lines = [
            f"{self.steps:,} steps, {self.engaged_steps:,} of them engaged; "
            f"{self.missed_deadlines:,} missed deadlines."
        ]
        if self.episodes:
            ends = (f"{self.episodes.count(end)} {end}" for end in sorted(set(self.episodes)))
            lines.append(f"Episodes: {', '.join(ends)}.")
        for name, counts in self.counts.items():
            if counted := [f"{count:,} {what}" for what, count in counts.items() if count]:
                lines.append(f"{name}: {', '.join(counted)}.")
        if self.log:
            dropped = (
                f", less {self.dropped_records:,} dropped rows" if self.dropped_records else ""
            )
            lines.append(f"The log is in {self.log}{dropped}.")
        if not self.armed:
            lines.append("This was a shadow run, so nothing moved. Add --arm to drive the rig.")
        return lines + [f"Fault {self.fault}: {self.message}"] * bool(self.fault)


class Supervisor:
    """Takes a rig through the phases homing, centring, waiting and engaged, a step at a time."""

    def __init__(self, sitting: Sitting, bundle: Path, seconds: float, episodes: float) -> None:
        self._sitting, self._bench, self._say = sitting, sitting.bench, sitting.status.say
        self._bundle, self._seconds, self._episodes = bundle, seconds, episodes
        self._safety, self._names = (
            self._bench.hardware.safety,
            list(self._bench.manifest["signals"]),
        )
        self._applied = self._wanted = self._bench.safe_commands
        self._controller: Bundle
        self._last: dict[str, Any] = {}
        self._earlier = self._last
        self._row: dict[str, Any] = {}
        self._since, self._awaited = math.inf, ""
        self._phase, self.engaged_steps, self._ended = "homing", 0, 0
        self.outcomes: list[str] = []

    def prepare(self) -> None:
        self._judges = self._bench.having("outcome")
        if self._sitting.clock.simulated and self._seconds == self._episodes == math.inf:
            if not self._judges:
                raise Fault("On a simulated clock, give --seconds or --episodes.", "setup")
            self._episodes = 1
        try:
            if not self._bench.board:
                self._controller = load(self._bundle)
        except BundleError as error:
            raise Fault(str(error), "setup") from None
        self._say("The self-test passed. " + ("Arming." if self._sitting.armed else "Shadow mode."))

    def work(self) -> None:
        sitting = self._sitting
        sitting.status.line = self._status
        try:
            self._restart()
            while (time := sitting.time) < self._seconds - 1e-9 and self._ended < self._episodes:
                self._step(time)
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
        self._wanted = bench.safe_commands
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
            self._applied, self._last = bench.safe_commands, {}
        elif self._sitting.armed:
            bench.arm()
        self._phase, self._since = "engaged", time
        self._say(f"Engaged at {time:.1f} s.")

    def _control(self, readings: dict[str, Any], lost: list[str], time: float) -> str | None:
        """Decide on the commands, or else say how the episode has ended."""
        self.engaged_steps += 1
        if self._bench.board:
            return None
        if not lost:
            self._since = time
            signals = {name: readings[name] for name in self._names}
        elif time - self._since > self._safety.bridge + 1e-9:
            return "lost"
        else:
            signals = {name: self._bridged(name, readings, lost) for name in self._names}
        self._earlier, self._last = self._last or signals, signals
        self._controller.applied = self._applied
        self._wanted = self._controller.step(**signals)
        return None

    def _bridged(self, name: str, readings: dict[str, Any], lost: list[str]) -> Any:
        """What is lost goes on as it went, so that its return is no jump. A picture is held."""
        if name in lost:
            return 2 * np.asarray(self._last[name]) - self._earlier[name]
        return self._last[name] if name in self._bench.cameras else readings[name]

    def _write(self, readings: dict[str, Any], over: bool) -> None:
        bench = self._bench
        if bench.board and self._phase == "engaged" and not over:
            send = bench.board.write if bench.armed else bench.board.shadow
            send({name: readings[name] for name in bench.references})
        elif over or not bench.armed or self._phase == "homing":
            self._applied = bench.safe_commands
        elif self._phase == "centring":
            self._applied = bench.write({n: one.homeward() for n, one in bench.drives.items()})
        else:
            self._applied = bench.write(self._wanted)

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


def _limit(name: str, value: float | None) -> float:
    if value is not None and not value > 0:
        raise Fault(f"--{name} must be above 0, not {value}.", "setup")
    return math.inf if value is None else value


def run(
    bundle: str | Path,
    *,
    hardware: str | Path,
    seconds: float | None = None,
    episodes: int | None = None,
    arm: bool = False,
    clock: str | Clock | None = None,
    out: str | Path | None = None,
    progress: Say | None = None,
    scripts: Callable[..., Any] | None = None,
) -> Ran:
    """As `poise.api.run`, but bad input is a `Fault` named "setup", and a twin needs `scripts`."""
    limits = _limit("seconds", seconds), _limit("episodes", episodes)
    manifest, planned = described(bundle, hardware)
    if planned.calibration_named and not planned.calibration.exists():
        message = f"{hardware} names {planned.calibration}, which is not there. Calibrate first."
        raise Fault(message, "setup")
    calibration, chosen = (
        read_calibration(planned.calibration, manifest["rig"]),
        clock_for(planned, clock),
    )
    sitting = Sitting(
        manifest, planned, calibration, chosen, armed=arm, progress=progress, scripts=scripts
    )
    if calibration.rig:
        sitting.status.say(f"Using {planned.calibration}.")
    elif manifest["bench"].get("probe") or any(
        hasattr(one.maker, "calibrate") for one in planned.devices.values()
    ):
        sitting.status.say(
            f"There is no {planned.calibration}, so the rig is taken to be wired and levelled "
            "exactly as the model. `calibrate` measures that."
        )
    supervisor = Supervisor(sitting, Path(bundle), *limits)
    sitting.carry_out(supervisor.prepare, supervisor.work, out)
    summary, recorder, board = sitting.summary, sitting.recorder, sitting.bench.board
    # A board counts only the steps in which it controls.
    steps = (board.steps,) * 2 if board else (summary.get("steps", 0), supervisor.engaged_steps)
    return Ran(
        steps[0],
        summary["missed_deadlines"],
        summary["fault"],
        summary["message"],
        recorder.folder if recorder else None,
        arm,
        steps[1],
        recorder.dropped if recorder else 0,
        supervisor.outcomes,
        summary["counts"],
    )
