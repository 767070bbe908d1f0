"""The commands that work on a rig or its twin."""

import contextlib
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cyclopts import Parameter

from poise import api


@Parameter(name="*")
@dataclass
class OnBench:
    """Options of every command that takes a hardware file.

    Args:
        hardware: The TOML file of devices and limits.
        clock: real or simulated; by default as the hardware file says.
        out: A new folder for the log; by default the next free logs/RIG-N.
        json: Print one JSON object.
    """

    hardware: Path
    clock: str | None = None
    out: Path | None = None
    json: bool = False

    def call(self, function: Any, bundle: Path, **options: Any) -> int:
        from poise.runtime.command import report
        from poise.runtime.status import to_terminal

        options |= {"hardware": self.hardware, "clock": self.clock, "out": self.out}
        # What a user's device prints must not get into the results.
        with contextlib.redirect_stdout(sys.stderr):
            result = function(bundle, progress=to_terminal, **options)
        return report(result, as_json=self.json)


def run(
    bundle: Path,
    /,
    *,
    bench: OnBench,
    seconds: float | None = None,
    episodes: int | None = None,
    experiment: str | None = None,
    arm: bool = False,
) -> int:
    """Run an exported controller on a rig or its twin.

    Args:
        bundle: The folder from poise export.
        seconds: Stop after this long.
        episodes: Stop after this many episodes.
        experiment: Stir the rig for poise fit: excite, or one that the rig or the file names.
        arm: Drive the rig. Without this it computes and records, and nothing moves.
    """
    return bench.call(
        api.run, bundle, seconds=seconds, episodes=episodes, experiment=experiment, arm=arm
    )


def calibrate(bundle: Path, /, *, bench: OnBench, arm: bool = False, overlay: bool = False) -> int:
    """Measure a rig by small moves, and store the correction beside its hardware file.

    Args:
        bundle: The folder from poise export.
        arm: Do not ask before moving the rig.
        overlay: Store nothing, but drive a calibrated rig and its model alike, and draw both.
    """
    return bench.call(api.calibrate, bundle, arm=arm, overlay=overlay)
