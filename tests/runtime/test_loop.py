import subprocess
import sys

import pytest

from poise.runtime import Fault, SimulatedClock, run_loop


class Bench:
    """A device and a controller in one, whose steps take the time and give the commands listed."""

    def __init__(self, script):
        self.clock, self.script, self.events = SimulatedClock(), list(script), []

    def read(self):
        return {}

    def write(self, commands):
        self.events.append(commands["u"])

    def safe(self):
        self.events.append("safe")

    def reset(self):
        self.began = []

    def step(self):
        seconds, command = self.script.pop(0)
        self.began.append(self.clock.now())
        self.clock.sleep_until(self.clock.now() + seconds)
        return {"u": command}

    def run(self):
        options = {"period": 1.0, "limits": {"u": (-1, 1)}, "clock": self.clock}
        return run_loop(self, self, until=lambda: not self.script, **options)


def test_deadlines_are_absolute_and_missed_ones_are_not_caught_up():
    bench = Bench([(0.3, 0.5), (2.5, 7), (0.1, -7), (0, 0)])
    assert bench.run() == (4, 2)
    assert bench.began == [0, 1, 4, 5]
    assert bench.events == [0.5, 1, -1, 0, "safe"]


def test_a_nan_command_is_never_written_and_leaves_the_device_safe():
    bench = Bench([(0, 0.5), (0, float("nan")), (0, 0.5)])
    with pytest.raises(Fault, match="u was nan"):
        bench.run()
    assert bench.events == [0.5, "safe"]


def test_neither_the_package_nor_the_runtime_nor_the_help_loads_jax():
    code = "import sys, poise, poise.runtime, poise.cli.main as m; "
    code += "m.run(['--help']); assert 'jax' not in sys.modules"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "evaluate" in done.stdout
