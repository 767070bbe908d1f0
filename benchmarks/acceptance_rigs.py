"""The shipped weights of the balancer, the maze and the arms, as tables beside their targets.

    python benchmarks/acceptance_rigs.py [PART ...]

It exits with 1 if a target is missed. The part `contests` takes its files from $POISE_MAZES.
"""

import os
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from judging import judged, main, require, trained
from measuring import heading, row

import poise

PIXELS, TEACHER, DETECTOR = "pretrained", "pretrained:teacher", "pretrained:detector"


def share(result):
    return result.successes / result.episodes


def held(title, *controllers, **options):
    heading(title, "Controller", "Held", "Points beside the first", "Median error (mm)")
    results = judged("balancer", *controllers, **options)
    for result in results:
        paired, error = result.difference, result.metrics["median_error"]
        row(
            f"`{result.controller}`",
            f"{result.successes} of {result.episodes}",
            "{:+.1f} ({:+.1f} to {:+.1f})".format(*(100 * x for x in paired)) if paired else "",
            f"{1e3 * error:.2f}" if error else "",
        )
    return results


def by_scenario(title, *controllers, **options):
    results = judged("balancer", *controllers, **options)
    heading(title, "Scenario", *(f"`{name}`" for name in controllers))
    for scenario in dict.fromkeys(result.scenario for result in results):
        row(scenario, *(f"{100 * share(one):.1f}" for one in results if one.scenario == scenario))
    return results


def balancer():
    pixels = held("Balancer, `published`", "pd", PIXELS, TEACHER, DETECTOR, "pretrained:published")[
        1
    ]
    require(share(pixels) >= 0.97 and pixels.metrics["median_error"] <= 0.002, "pixels held")


def looks():
    results = by_scenario("`looks`, % of 192", PIXELS, "pd", suite="looks", episodes=192)
    for result in results[: len(results) // 2]:
        require(share(result) >= 0.9, result.scenario)


def delay():
    by_scenario("`delay`, % of 128", "pd", PIXELS, TEACHER, DETECTOR, suite="delay", episodes=128)
    settings = {"delay": 0.1}
    run = trained("balancer", recipe="detector", settings=settings)[0].run
    pd, policy = held(
        "Both made for 100 ms", "pd", {"detector": run}, settings=settings, episodes=512
    )
    require(share(policy) >= share(pd) - 0.05, "a policy for 100 ms")


def balancer_twin():
    pixels = held("Balancer, twin", "pd", PIXELS, twin=True, episodes=200)[1]
    require(share(pixels) >= 0.9, "balancer twin")


def int8():
    options = {"to": "onnx", "int8": True, "episodes": 300}
    # The search for the manifest's delay margin would take as long again.
    margin = mock.patch("poise.api.exporting.margin", lambda *_: SimpleNamespace(high=None))
    with tempfile.TemporaryDirectory() as out, margin:
        whole, quantised = poise.api.export(
            "balancer", PIXELS, out=out, **options
        ).comparison.results
    heading("Balancer, physics and looks varied, held of 300", "float", "int8")
    row(whole.successes, quantised.successes)


def solved(name, *controllers, **options):
    results = judged("maze", *controllers, **options)
    for one in results:
        failures = (f"{one.metrics[kind]:.0f}" for kind in ("stalls", "loops", "falls"))
        count, time = f"{one.successes} of {one.episodes}", f"{one.metrics['time_to_exit']:.1f}"
        row(name, f"`{one.controller}`", count, time, ", ".join(failures))
    return results


def maze_heading():
    heading("Maze", "Suite", "Controller", "Solved", "Mean time (s)", "Stalls, loops, falls")


def maze():
    maze_heading()
    others = [f"pretrained:{recipe}" for recipe in ("end-to-end", "end-to-end-ppo", "published")]
    planned, unplanned, *_ = solved("`published`", "pretrained", *others, "astar-pd")
    require(share(planned) >= 0.995 and share(unplanned) >= 0.95, "maze published")
    planned = solved("`loops`", "pretrained", *others, "astar-pd", suite="loops")[0]
    require(share(planned) >= 0.99 and planned.metrics["time_to_exit"] <= 14, "maze loops")
    for suite, least in (("large", 0.99), ("real", 0.98)):
        planned = solved(f"`{suite}`", "pretrained", "astar-pd", suite=suite)[0]
        require(share(planned) >= least, f"maze {suite}")


def maze_twin():
    maze_heading()
    planned = solved("twin", "pretrained", twin=True, episodes=200)[0]
    require(share(planned) >= 0.95, "maze twin")


def plate():
    heading("Bare plate", "Task", "Controller", "Falls", "Return")
    for task, least in (("balance", 99.99), ("target", 990)):
        results = judged("maze", "pretrained", "pd", task=task)
        for one in results:
            falls, total = one.metrics["falls"], one.metrics["return"]
            row(f"`{task}`", f"`{one.controller}`", f"{falls:.0f}", f"{total:.1f}")
        require(results[0].metrics["return"] >= least, task)


def contests():
    maze_heading()
    for path in sorted(Path(os.environ["POISE_MAZES"]).glob("*.txt")):
        try:
            (result,) = solved(path.stem, "pretrained", episodes=8, settings={"maze": str(path)})
            require(share(result) == 1, path.name)
        except poise.InputError as error:
            row(path.stem, "", error, "", "")


def arms():
    columns = ("Suite", "Controller", "MAE in x, y, z (mm)", "RMSE in x, y, z (mm)")
    heading("Arms, on the twin", *columns)
    published = ["pd", "pd-no-dead-band", "pretrained:published"]
    # Without noise, every episode on the published path is the same.
    for suite, episodes, most, others in (
        ("published", 1, 4, published),
        ("unseen", 6, 6, []),
        ("noisy", 4, 10, []),
    ):
        options = {"twin": True, "suite": suite, "episodes": episodes}
        for result in judged("arms", "pretrained", "kalman", *others, **options):
            errors = [[1e3 * result.metrics[f"{k}_{x}"] for x in "xyz"] for k in ("mae", "rmse")]
            cells = (", ".join(f"{error:.1f}" for error in one) for one in errors)
            row(f"`{suite}`, {episodes}", f"`{result.controller}`", *cells)
            require(result.controller != "pretrained" or max(errors[0]) <= most, f"arms {suite}")


if __name__ == "__main__":
    main(balancer, looks, delay, balancer_twin, int8, maze, maze_twin, plate, contests, arms)
