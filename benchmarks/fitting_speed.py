"""The time of `poise fit` on the EMPS log: beside SciPy, and at ten and a hundred times the rows.

    POISE_LOGS=FOLDER python benchmarks/fitting_speed.py

Each peer is `least_squares` with finite differences, from the same first guess, over the same
equations in NumPy.
"""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
import scipy.io
import scipy.optimize
from fitting import EMPS, EXAMPLES, public
from measuring import heading, machine, row, timed

import poise

RIG, COLUMNS = EXAMPLES / "emps_slide.py", "position=qm,force=vir*gtau"
GUESS, PERIOD, SEGMENT = np.array([50.0, 100.0, 10.0, 0.0]), 1e-3, 50


def stepped(state, force, values):
    def rate(state):
        dry = values[2] * np.tanh(state[1] / 1e-3)
        return np.array([state[1], (force - values[1] * state[1] - dry - values[3]) / values[0]])

    first = rate(state)
    second = rate(state + PERIOD / 2 * first)
    third = rate(state + PERIOD / 2 * second)
    return state + PERIOD / 6 * (first + 2 * (second + third) + rate(state + PERIOD * third))


def predicted(values, position, force):
    """Row by row, corrected by an observer, as Poise does it."""
    state, errors = np.array([position[0], 0.0]), np.empty(len(position))
    for index in range(len(position)):
        errors[index] = position[index] - state[0]
        state = stepped(state + errors[index] * np.array([0.9, 500.0]), force[index], values)
    return errors[SEGMENT:] * 1e7


def in_segments(values, position, force):
    """Hand-vectorised. This needs every state to follow from the readings, here by differencing."""
    starts = np.arange(2, len(position) - SEGMENT, SEGMENT)
    state = np.array([position[starts], (position[starts + 1] - position[starts - 1]) / 2e-3])
    errors = []
    for index in range(SEGMENT):
        state = stepped(state, force[starts + index], values)
        errors.append(position[starts + index + 1] - state[0])
    return np.ravel(errors) * 1e5


def worst(values):
    return f"{np.max(np.abs(np.array(values[:3]) / [*EMPS.values()][:3] - 1)):.1%}"


def main():
    machine()
    log = public("emps_fit.mat")
    data = scipy.io.loadmat(log, squeeze_me=True)
    heading(
        "EMPS, 24,841 rows", "Fit", "Seconds", "Worst of mass and frictions", "Peak memory (MB)"
    )
    with tempfile.TemporaryDirectory() as folder:

        def command(label, log):
            words = "-m", "poise", "fit", RIG, log, "--columns", COLUMNS, "--json"
            done = timed(*words, cache=Path(folder, "cache"), folder=folder)
            values = [one["value"] for one in json.loads(done.output)["parameters"].values()]
            row(label, f"{done.seconds:.1f}", worst(values), f"{done.megabytes:.0f}")

        command("`poise fit`, cold", log)
        command("`poise fit`, warm", log)
        for times in (10, 100):
            copies = {name: np.tile(data[name], times) for name in ("t", "qm", "vir")}
            scipy.io.savemat(Path(folder, "long.mat"), copies | {"gtau": data["gtau"]})
            command(f"`poise fit`, {times} times the rows", Path(folder, "long.mat"))
    for starts in (4, 4, 1):
        began = time.monotonic()
        found = poise.fit(RIG, log, columns=COLUMNS, starts=starts, out=False)
        values = [one.value for one in found.parameters.values()]
        row(f"`poise.fit(starts={starts})`", f"{time.monotonic() - began:.1f}", worst(values), "")
    for label, errors in (("row by row", predicted), ("hand-vectorised segments", in_segments)):
        began, given = time.monotonic(), (data["qm"], data["vir"] * data["gtau"])
        found = scipy.optimize.least_squares(errors, GUESS, args=given, x_scale="jac", ftol=1e-4)
        row(f"SciPy, {label}", f"{time.monotonic() - began:.1f}", worst(found.x), "")


if __name__ == "__main__":
    main()
