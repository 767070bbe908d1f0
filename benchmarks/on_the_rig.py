"""The runtime's figures, with the balancer's twin in another process.

poise export balancer pretrained --to pi --out bundle
python benchmarks/on_the_rig.py episodes real-time calibrate memory --bundle bundle
python benchmarks/on_the_rig.py cost
"""

import argparse
import math
import re
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import ROOT, heading, machine, row

import poise
from poise.runtime import load
from poise.runtime.recorder import read_log

SEED = 2027
EXAMPLE = (ROOT / "examples/hardware/balancer-twin.toml").read_text()


def hardware(folder, text=EXAMPLE, more=""):
    (file := folder / "rig.toml").write_text(text.replace("seed = 0", f"seed = {SEED}\n{more}"))
    return file


def held(bundle, file, log):
    ran = poise.api.run(bundle, hardware=file, episodes=20, arm=True, out=file.parent / log)
    return f"{ran.episodes.count('lasted')} of 20" + f", fault {ran.fault}" * bool(ran.fault)


def episodes(bundle, folder):
    heading(f"Suite published, seed {SEED}, simulated clock", "camera's delay", "held")
    for delay in (0.0, 0.03):
        file = hardware(folder, more=f"set = {{ delay = {delay} }}")
        row(f"{1e3 * delay:.0f} ms", held(bundle, file, f"log {delay}"))


def real_time(bundle, folder):
    options = {"seconds": 60, "clock": "real", "arm": True, "out": folder / "log"}
    ran = poise.api.run(bundle, hardware=hardware(folder), **options)
    table = read_log(ran.log).table()
    heading("60 s in real time", "figure", "value")
    row("deadlines met", f"{600 - ran.missed_deadlines} of 600, in {ran.steps} steps")
    row("fault; episodes; counts", f"{ran.fault}; {ran.episodes}; {ran.counts}")
    for name, column in (("work a step", "work"), ("age of the frame", "image.age")):
        middle, most = 1e3 * np.percentile(table[column], [50, 100])
        row(name, f"median {middle:.1f} ms, at most {most:.1f} ms")


def calibrate(bundle, folder):
    text = re.sub(r"# (reversed|camera_turn|tilt) =", r"\1 =", EXAMPLE)
    text = text.replace("[19, 20, 6]", "[20, 19, 6]", 1).replace("[26, 21, 13]", "[21, 26, 13]", 1)
    file = hardware(folder, text)
    heading("Motors 1 and 2 swapped, 3 reversed, camera turned 90 deg, 1 deg of tilt", "", "found")
    row("held before", held(bundle, file, "before"))
    done = poise.api.calibrate(bundle, hardware=file, out=folder / "log")
    for line in done.findings or [f"Fault: {done.message}"]:
        row(*line.split(": ", 1))
    normal = poise.load_problem("balancer").rig.linkage.pose(np.float32(done.found["level"]))[1]
    row("that level, as a tilt along x and y", f"{np.degrees(-normal[:2]).round(2)} deg")
    seconds = read_log(done.log).table()["time"][-1]
    row("it took", f"{seconds:.0f} s and {done.found['placings']} placings")
    row("held after", held(bundle, file, "after"))


class Gauge:
    """A device that reads this process's resident memory, in MB. Linux only."""

    def read(self):
        return {"memory": int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6}


def memory(bundle, folder):
    file = hardware(folder, f'{EXAMPLE}\n[devices.gauge]\nkind = "__main__:Gauge"')
    ran = poise.api.run(bundle, hardware=file, seconds=3600, arm=True, out=folder / "log")
    table = read_log(ran.log).table()
    heading("An hour on the simulated clock, frames recorded", "minute", "resident MB")
    for minute in (1, 10, 20, 30, 40, 50, 60):
        row(minute, f"{table['memory'][table['time'] <= 60 * minute][-1]:.1f}")
    print(*ran.summary(), sep="\n")


class Coil:
    """As little as a device can do."""

    steps = 0

    def read(self):
        self.steps += 1
        return {"gap": 0.01 + 1e-5 * math.sin(self.steps), "current": 0.81 + self.steps % 7 * 1e-4}

    def write(self, commands):
        pass

    def safe(self):
        pass


def cost(bundle, folder, steps=20_000):
    bundle = poise.api.export("maglev", "pretrained", to="onnx", out=folder / "maglev").out
    file = hardware(folder, 'clock = "simulated"\ndevices.coil.kind = "__main__:Coil"')
    controller = load(bundle)
    inputs = controller.inputs({"gap": 0.01, "current": 0.81, "setpoint": 0.01})

    def spent(work):
        before = time.thread_time(), time.process_time()
        work()
        return np.subtract((time.thread_time(), time.process_time()), before) * 1e6 / steps

    def running(seconds, log):
        return spent(
            lambda: poise.api.run(
                bundle, hardware=file, seconds=seconds, arm=True, out=folder / log
            )
        )

    def inference():
        for _ in range(steps):
            controller.session.run(None, inputs)

    # The shorter run takes out what opening and closing cost.
    runs = [running(1 + steps / 1000, f"long {k}") - running(1, f"short {k}") for k in range(5)]
    (loop, every), model = np.median(runs, axis=0), np.median([spent(inference)[0] for _ in runs])
    heading("CPU time a step, maglev's network, median of 5", "part", "us")
    row("the runtime's own, in the loop", f"{loop - model:.0f}")
    row("ONNX Runtime", f"{model:.0f}")
    row("the recorder's thread", f"{every - loop:.0f}")


if __name__ == "__main__":
    parts = {
        one.__name__.replace("_", "-"): one
        for one in (episodes, real_time, calibrate, memory, cost)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--bundle", default="bundle")
    given = parser.parse_args()
    machine()
    for part in given.parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](given.bundle, Path(scratch))
