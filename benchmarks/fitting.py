"""`poise fit` on public logs, on rigs with hidden values, and on synthetic logs.

    python benchmarks/fitting.py [PART...]

The parts emps, tanks and levitator read their files from the folder in POISE_LOGS; docs/fitting.md
says where those come from.
"""

import os
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from judging import JUDGING_SEED, judged, main, require, trained
from measuring import ROOT, heading, row

import poise
from poise.core.random import episode_seeds
from poise.core.rollout import episode

EXAMPLES = ROOT / "examples"
EMPS = {"mass": 95.1089, "viscous": 203.5034, "coulomb": 20.3935, "offset": -3.1648}


def public(name):
    return Path(os.environ["POISE_LOGS"], name).resolve()


def shown(title, found, truth):
    heading(title, "Parameter", "Known", "Fitted", "95% interval", "Status")
    for name, one in found.parameters.items():
        interval = "{:.5g} to {:.5g}".format(*one.interval)
        row(name, truth.get(name, ""), f"{one.value:.5g}", interval, one.status)
    print(f"\n{found.verdict}", flush=True)
    return {name: one.value for name, one in found.parameters.items()}


def emps():
    found = poise.fit(
        EXAMPLES / "emps_slide.py",
        public("emps_fit.mat"),
        validate=public("emps_validate.mat"),
        columns="position=qm,force=vir*gtau",
        out=False,
    )
    values = shown("EMPS", found, EMPS)
    for name, within in (("mass", 0.02), ("viscous", 0.05), ("coulomb", 0.05)):
        require(abs(values[name] / EMPS[name] - 1) < within, f"EMPS {name}")


def tanks():
    log = public("cascaded_tanks.csv")
    found = poise.fit(
        EXAMPLES / "cascaded_tanks.py",
        log,
        columns="level=yEst,pump=uEst",
        validate=log,
        validate_columns="level=yVal,pump=uVal",
        out=False,
    )
    shown("Cascaded tanks", found, {})
    require(found.validation.scores["level"].rmse <= 0.25, "tanks 0.25 V")


def levitator():
    logs = public("maglev_hold.txt"), public("maglev_step.txt")
    found = poise.fit("maglev", *logs, columns="gap=y,current=i,voltage=u", out=False)
    require(15 < shown("A real levitator", found, {})["resistance"] < 17, "its resistance")


def experiments(folder, rig, controller, names, device, guesses=()):
    """Logs of a rig whose values are in `device`, from a bundle that knows only the guesses."""
    hardware = Path(folder, "rig.toml")
    hardware.write_text(f'clock = "simulated"\n[devices.rig]\nseed = {JUDGING_SEED}\n{device}')
    poise.api.export(rig, controller, to="onnx", out=Path(folder, "bundle"), settings=guesses)
    options = {"hardware": hardware, "arm": True}
    return [
        poise.api.run(
            Path(folder, "bundle"), experiment=name, out=Path(folder, name), **options
        ).log
        for name in names
    ]


def maglev():
    truth = {"magnet_constant": 4.8e-5, "inductance": 0.1, "delay": 0.002}
    values = ", ".join(f"{name} = {value}" for name, value in truth.items())
    device = f'kind = "model"\nrig = "maglev"\nsuite = "tap"\nset = {{ {values} }}'
    with tempfile.TemporaryDirectory() as folder:
        logs = experiments(folder, "maglev", "lqr", ("coil", "lift"), device)
        found = poise.fit("maglev", *logs, out=Path(folder, "fit"))
        values = shown("Maglev, from experiments alone", found, truth | {"resistance": 2})
        run, _ = trained("maglev", config=found.config, seed=0)
        # The plant has the true values, and the ball starts with the fit's holding current.
        sweep = {name: [value] for name, value in truth.items()} | {"resistance": [2.0]}
        options = {"config": found.config, "sweep": sweep, "suite": "tap"}
        results = judged("maglev", "pretrained", f"{run.run}:lqg", run.run, **options)
    before, lqg, after = (one.successes for one in results)
    print(
        f"\nHeld of 1,000, with a tap: pretrained {before}; remade, lqg {lqg} and policy {after}."
    )
    require(all(abs(values[n] / truth[n] - 1) < 0.05 for n in truth if n != "delay"), "maglev 5%")
    require(abs(values["delay"] - truth["delay"]) < 0.001 and after >= 990, "maglev holds")


def hall():
    rig = EXAMPLES / "hall_maglev.py"
    declared = poise.load_problem(rig).rig.values
    names = ("pull", "resistance", "inductance", "hall_zero", "hall_magnet", "hall_coil")
    factors = np.random.default_rng(JUDGING_SEED).choice([0.5, 2.0], len(names))
    guesses = {name: declared[name] * factor for name, factor in zip(names, factors, strict=True)}
    device = f'kind = "model"\nrig = \'{rig}\'\nsuite = "nominal"'
    with tempfile.TemporaryDirectory() as folder:
        idle = "pid:kp=0,sensor=hall,target=0"
        logs = experiments(folder, rig, idle, ("coil", "gaps", "lift"), device, guesses)
        found = poise.fit(
            rig, *logs, settings=guesses, free=[*names, "delay"], out=Path(folder, "fit")
        )
        shown(f"Hall levitator, from guesses of {factors} times the truth", found, declared)
        run, _ = trained(rig, config=found.config, seed=0)
        (result,) = judged(rig, run.run, suite="nominal")
    print(f"\nThe retrained policy holds the true rig in {result.successes} of 1,000.")
    require(result.successes >= 990, "hall_maglev flies")


def balancer():
    truth = {"delay": 0.03, "linear_damping": 0.1}
    device = 'kind = "twin"\nrig = "balancer"\nset = { delay = 0.03, linear_damping = 0.1 }'
    with tempfile.TemporaryDirectory() as folder:
        logs = experiments(folder, "balancer", "pd", ("excite",), device)
        found = poise.fit("balancer", *logs, free=list(truth), out=False)
    values = shown("Balancer, from its twin's log", found, truth)
    require(abs(values["delay"] - 0.03) < 0.005, "balancer delay")
    require(abs(values["linear_damping"] - 0.1) < 0.1, "balancer damping")


class Stirred(poise.Controller):
    inner: poise.Controller
    offsets: jax.Array

    def reset(self):
        return self.inner.reset(), jnp.int32(0)

    def step(self, memory, signals, applied):
        inner, command = self.inner.step(memory[0], signals, applied)
        return (inner, memory[1] + 1), {"voltage": command["voltage"] + self.offsets[memory[1]]}


def stirred_logs(count, seconds):
    """Logs of the maglev under `lqg` and an excitation, each with its own drawn parameters."""
    problem = poise.load_problem(
        "maglev", settings={"duration": seconds, "tap": 0, "setpoint_step": 0}
    )
    simulator, generator = problem.simulator, np.random.default_rng(JUDGING_SEED)
    offsets = np.repeat(generator.choice([-0.5, 0.5], simulator.decisions // 5), 5)
    controller = Stirred(problem.task.baselines["lqg"](problem), jnp.float32(offsets))
    run = jax.jit(
        lambda seed: (episode(simulator, controller, seed, 0), simulator.begin(seed, 0).drawn)
    )
    for seed in zip(*episode_seeds(JUDGING_SEED, "logs", count), strict=True):
        trace, truth = jax.device_get(run(seed))
        columns = trace.steps.time, trace.signals["gap"], trace.signals["current"]
        yield np.column_stack([*columns, trace.steps.command["voltage"]])[trace.live], truth


def coverage():
    inside, widths = [], []
    with tempfile.TemporaryDirectory() as folder:
        for rows, truth in stirred_logs(50, 2):
            np.savetxt(log := Path(folder, "log.txt"), rows, header="time gap current voltage")
            found = poise.fit("maglev", log, out=False).parameters
            inside.append([x.interval[0] <= truth[n] <= x.interval[1] for n, x in found.items()])
            widths.append([np.ptp(x.interval) / 2 for x in found.values()])
    heading("50 logs of 2 s in closed loop", "Parameter", "Covered", "Median half-width")
    for name, count, width in zip(found, np.sum(inside, 0), np.median(widths, 0), strict=True):
        row(name, count, f"{width:.2g}")
        require(count >= 44, f"coverage of {name}")


if __name__ == "__main__":
    main(emps, tanks, levitator, maglev, hall, balancer, coverage)
