"""How soon the demo starts, and whether it keeps to the clock.

python benchmarks/demo.py [start] [pace] [headless]; `pace` needs chromium.
"""

import signal
import subprocess
import sys
import time

import numpy as np
from measuring import ROOT, heading, machine, row

import poise
from poise.api.demonstrating import load_player, served

sys.path.insert(0, str(ROOT / "tests"))
from browsing import chromium

RIGS = ["pendulum", "maglev", "balancer", "maze", "arms"]
EXAMPLE = "examples/cart_pole.py"
SECONDS = 10


class InPython:
    """An object, which cannot be compiled. It holds the maglev's ball by PD."""

    def reset(self):
        self.last = None

    def step(self, gap, current, setpoint):
        speed, self.last = (gap - (self.last or gap)) / 1e-3, gap
        wanted = 80.9 * setpoint + 200 * (gap - setpoint) + 3 * speed
        return 2 * wanted + 20 * (wanted - current)


def started(rig):
    """Seconds until the page is served, and until the controller runs."""
    command = [sys.executable, "-m", "poise", "demo", rig, "--no-browser", "--port", "0"]
    began, found = time.monotonic(), {}
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=ROOT, **pipes) as process:
        for line in process.stderr:
            found |= {x: time.monotonic() - began for x in ("http://", "Running") if x in line}
            if len(found) == 2:
                break
        process.send_signal(signal.SIGINT)
    return found["http://"], found["Running"]


def start():
    heading("Start, in seconds; run this twice for a warm cache", "Rig", "Page", "Running")
    for rig in (*RIGS, EXAMPLE):
        row(rig, *(f"{seconds:.1f}" for seconds in started(rig)))


def pace():
    columns = "Rig", "Controller", "Decisions a second", "Share of real time", "Share of a core"
    heading(f"{SECONDS} s with a tab open", *columns)
    cases = [("maglev", "pretrained"), ("maglev", InPython()), ("balancer", "pretrained")]
    with chromium(1400, 800) as browser:
        for rig, controller in cases:
            name, player = load_player(rig, controller)
            player.run(1)
            record, page = player.session.record, browser.new_page()
            with served(name, player, 0) as demo:
                page.goto(demo.url)
                page.wait_for_selector("#status")
                page.wait_for_timeout(2000)
                marks = []
                for wait in (0, SECONDS):
                    time.sleep(wait)
                    marks.append(
                        [time.monotonic(), record.steps, record.seconds, time.process_time()]
                    )
                page.close()
            wall, steps, simulated, busy = np.diff(marks, axis=0)[0]
            shares = (f"{seconds / wall:.1%}" for seconds in (simulated, busy))
            row(rig, player.current, f"{steps / wall:,.0f}", *shares)


def headless():
    heading("With no page and no clock", "Rig", "Decisions a second", "Times real time")
    for rig, steps in zip(RIGS, (100_000, 100_000, 1_000, 10_000, 10_000), strict=True):
        done = poise.api.demo(rig, headless=steps)
        rates = done.steps / done.wall_seconds, done.simulated_seconds / done.wall_seconds
        row(rig, *(f"{rate:,.0f}" for rate in rates))


if __name__ == "__main__":
    machine()
    for part in (start, pace, headless):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
