"""`poise sweep` on one core and on two, and on two Ray nodes that lose a worker and then a node.

    python benchmarks/sweep_scaling.py [cores] [cluster]

It needs Linux, and for the cluster Ray and psutil. Every sweep must give the same results.
"""

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from measuring import ROOT, heading, machine, row

sys.path.append(str(ROOT / "tests"))
from clusters import cluster

STUDY = """
rig = "pendulum"
seeds = 6
steps = 1_000_000
grid.mass = [1.0, 1.2]
"""
scratch = tempfile.TemporaryDirectory()
FOLDER, CORES = Path(scratch.name), sorted(os.sched_getaffinity(0))
LOG = FOLDER / "progress.txt"
(FOLDER / "study.toml").write_text(STUDY)
(FOLDER / "warm.toml").write_text('rig = "pendulum"\nseeds = 1\nsteps = 1')


def started(file, out, *options, cores=CORES):
    command = ["taskset", "-c", ",".join(map(str, cores)), sys.executable, "-m", "poise", "sweep"]
    command += [FOLDER / file, "--json", "--out", FOLDER / out, *options]
    with LOG.open("w") as log:
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log)


def results(process):
    output = process.communicate()[0]
    if process.returncode:
        sys.exit(LOG.read_text())
    return json.loads(output)["results"]


def timed(cores):
    began = time.monotonic()
    found = results(started("study.toml", f"on {cores}", cores=CORES[:cores]))
    return found, time.monotonic() - began


def wait_for(runs, sweep):
    """Until that many runs have come back, and a second more, so that the next are under way."""
    while len(list(FOLDER.glob("ray/*/*/results.json"))) < runs and sweep.poll() is None:
        time.sleep(0.1)
    time.sleep(1)


def with_losses():
    with cluster(2) as nodes:
        sweep = started("study.toml", "ray", "--address", nodes.address)
        (second,) = nodes.worker_nodes
        wait_for(2, sweep)
        for process in psutil.Process(second.all_processes["raylet"][0].process.pid).children():
            with contextlib.suppress(psutil.NoSuchProcess):
                if process.cmdline()[0].startswith("ray::_remote_run"):
                    process.kill()
        wait_for(7, sweep)
        nodes.remove_node(second, allow_graceful=False)
        return results(sweep)


machine()
results(started("warm.toml", "warm"))
expected, two = timed(2)
rows = [("Two cores", f"{two:.1f}", "", "")]
if "cores" in sys.argv or not sys.argv[1:]:
    found, one = timed(1)
    rows.append(("One core", f"{one:.1f}", f"{one / two:.2f}", found == expected))
if "cluster" in sys.argv or not sys.argv[1:]:
    found, lost = with_losses(), re.findall(r"lost its worker \((\w+)", LOG.read_text())
    rows.append((f"Two Ray nodes, with {' and '.join(lost)}", "", "", lost and found == expected))
heading("12 runs of the pendulum", "Where", "Seconds", "Times as long", "The same results")
for cells in rows:
    row(*cells)
sys.exit(any(not cells[-1] for cells in rows[1:]))
