"""`poise run`: a controller or an experiment on a rig, and what came of it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .calibration import read_calibration
from .loop import Clock, Fault
from .options import meant
from .session import Ask, ask_terminal
from .sitting import Sitting, clock_for, described
from .status import Say
from .supervising import Supervisor
from .trials import Trials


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
    """How the first 10,000 ended: "lost", or on a twin "failed", "finished" or "lasted". An
    experiment's trial has "moved" or "lasted"."""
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
    experiment: str | None = None,
    arm: bool = False,
    clock: str | Clock | None = None,
    out: str | Path | None = None,
    ask: Ask = ask_terminal,
    progress: Say | None = None,
    scripts: Callable[..., Any] | None = None,
) -> Ran:
    """As `poise.api.run`, but bad input is a `Fault` named "setup", and a twin needs `scripts`."""
    limits = _limit("seconds", seconds), _limit("episodes", episodes)
    manifest, planned = described(bundle, hardware)
    try:
        plan = (
            planned.experiments[meant(experiment, planned.experiments, "experiment")]
            if experiment
            else None
        )
    except ValueError as error:
        raise Fault(f"--experiment: {error}", "setup") from None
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
    supervisor = (
        Trials(sitting, plan, ask, limits[0])
        if plan and plan.kind != "excite"
        else Supervisor(sitting, Path(bundle), *limits, plan)
    )
    sitting.about = {"experiment": {"name": experiment, **plan.as_table()}} if plan else {}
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
