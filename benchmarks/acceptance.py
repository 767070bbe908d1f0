"""The figures that need full training, as tables, each beside its target.

    python benchmarks/acceptance.py [maglev] [examples] [pendulum]

It exits with 1 if a target is missed. Recipes were tuned on seeds from 100 up, and these are not.
"""

import numpy as np
from judging import judged, main, require, trained
from measuring import ROOT, heading, row

import poise


def maglev_row(name, controller):
    drift, (tap,), (step,) = (
        judged("maglev", controller, suite=s) for s in ("drift", "tap", "setpoint")
    )
    held = min(result.successes for result in drift)
    errors = [1e3 * (result.metrics["rms_error"] or np.nan) for result in drift]
    settling = step.metrics["settling_time"]
    row(
        name,
        held,
        ", ".join(f"{e:.3f}" for e in errors),
        tap.successes,
        step.successes,
        settling and f"{settling:.3f}",
    )
    return held, errors, tap.successes, settling


def maglev():
    columns = [
        "Fewest held",
        "RMS at the five scales (mm)",
        "Taps held",
        "Steps held",
        "Settles (s)",
    ]
    heading("Maglev, of 1,000 episodes", "Controller", *columns)
    errors = maglev_row("`lqr`", "lqr")[1]
    require(
        np.allclose(errors, [0.77, 0.31, 0.04, 0.27, 0.46], rtol=0.15, atol=0), "lqr as published"
    )
    maglev_row("`lqg`", "lqg")
    for seed in range(10, 15):
        run, _ = trained("maglev", seed=seed)
        for stage in ("clone", "tuned"):
            name = f"default, seed {seed}, `{stage}`" + " (kept)" * (stage == run.kept)
            held, errors, taps, settling = maglev_row(name, f"{run.run}:{stage}")
            require(held == taps == 1000 and max(errors) <= 0.06 and settling <= 0.07, name)
    for seed in range(10, 13):
        run, _ = trained("maglev", seed=seed, recipe="scratch")
        require(maglev_row(f"`scratch`, seed {seed}", run.run)[0] >= 990, f"scratch, seed {seed}")
    run, _ = trained("maglev", recipe="published")
    for stage in ("clone", "tuned"):
        maglev_row(f"`published`, seed 0, `{stage}`", f"{run.run}:{stage}")

    names = ["lqr", "lqg", "pretrained", "pretrained:scratch"]
    heading(
        "Maglev, held of 1,000",
        "Controller",
        "`capture` at 1, 1.15, 1.3",
        "`delay` of 0, 2, 4, 6, 8 ms",
    )
    for name in names:
        suites = (judged("maglev", name, suite=suite) for suite in ("capture", "delay"))
        row(f"`{name}`", *(", ".join(str(result.successes) for result in one) for one in suites))


def examples():
    columns = ["`lqg`", "Kept policy, seeds 0, 1, 2", "Best constant", "Longest run (s)"]
    heading("Examples, successes of 1,000", "Rig", *columns)
    rigs = [
        (path, None)
        for path in sorted((ROOT / "examples").glob("*.py"))
        if "poise.Rig" in path.read_text()
    ]
    for path, task in [*rigs, (ROOT / "examples/cart_pole.py", "swing-up")]:
        runs, seconds = zip(
            *(trained(path, task=task, seed=seed) for seed in range(3)), strict=True
        )
        rest = poise.load_problem(path, task=task).simulator.rest.command
        constants = [
            lambda k=k, rest=rest: {n: k * x for n, x in rest.items()} for k in (0, 0.9, 1, 1.1)
        ]
        results = judged(
            path, f"{runs[0].run}:lqg", *(run.run for run in runs), *constants, task=task
        )
        lqg, *found = (result.successes for result in results)
        name = f"`{path.name}`" + f" {task}" * bool(task)
        row(name, lqg, ", ".join(map(str, found[:3])), max(found[3:]), f"{max(seconds):.0f}")
        require(min(found[:3]) >= 990 and max(found[3:]) < 100, name)


def pendulum():
    heading("Pendulum, 1,000 episodes", "Controller", "Successes", "Return")
    runs = {f"default, seed {seed}": trained("pendulum", seed=seed)[0].run for seed in range(3)}
    for result in judged("pendulum", "energy", runs):
        row(result.controller, result.successes, f"{result.metrics['return']:.1f}")
        require(result.metrics["return"] >= -170, f"pendulum {result.controller}")


if __name__ == "__main__":
    main(maglev, examples, pendulum)
