"""`run` and `calibrate` from the command line, where only the runtime is installed."""

import argparse
import contextlib
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .calibrating import calibrate
from .loop import Fault
from .running import run
from .status import to_terminal


def report(result: Any, *, as_json: bool) -> int:
    """Print a run or a calibration, and give the exit status."""
    if as_json:
        print(json.dumps(result.as_json(), allow_nan=False))
    print(*result.summary(), sep="\n", file=sys.stderr if as_json else sys.stdout)
    return int(result.fault is not None)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m poise", description="Run a bundle on its rig.")
    commands = parser.add_subparsers(required=True)

    def command(function: Callable[..., Any], purpose: str, arming: str) -> Any:
        one = commands.add_parser(function.__name__, help=purpose, description=purpose)
        one.set_defaults(function=function)
        one.add_argument("bundle", type=Path, help="the exported folder")
        one.add_argument("--hardware", type=Path, required=True, help="the TOML file of devices")
        one.add_argument("--arm", action="store_true", help=arming)
        one.add_argument("--clock", help="real or simulated; by default as the file says")
        one.add_argument("--out", type=Path, help="a new folder for the log")
        one.add_argument("--json", action="store_true", help="print one JSON object")
        return one.add_argument

    add = command(run, "Run the controller.", "drive the rig; without this nothing moves")
    add("--seconds", type=float, help="stop after this long")
    add("--episodes", type=int, help="stop after this many episodes")
    add("--experiment", help="stir the rig for `poise fit`: excite, or one of the rig's own")
    add = command(calibrate, "Measure the rig by small moves.", "do not ask before moving")
    add("--overlay", action="store_true", help="only log moves for `poise overlay`")
    return parser


def main(arguments: list[str] | None = None) -> int:
    """The exit status is 0 when done, 1 after a fault and 2 for bad input."""
    options = vars(_parser().parse_args(arguments))
    function, as_json = options.pop("function"), options.pop("json")
    try:
        # What a user's device prints must not get into the results.
        with contextlib.redirect_stdout(sys.stderr):
            result = function(**options, progress=to_terminal)
    except Fault as fault:
        print(fault, file=sys.stderr)
        return 2 if fault.name == "setup" else 1
    return report(result, as_json=as_json)
