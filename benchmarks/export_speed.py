"""One step of the maglev policy: the exported C beside ONNX Runtime, in one run. It needs `cc`."""

import json
import subprocess
import tempfile
import timeit
from pathlib import Path

from measuring import heading, machine, row

import poise
from poise.runtime import load

MAIN = """
#include <stdio.h>
#include <time.h>
#include "maglev.h"

int main(void) {
    static maglev_controller controller;
    maglev_commands commands;
    const long steps = 2000000;
    maglev_init(&controller, MAGLEV_PERIOD);
    const clock_t began = clock();
    for (long k = 0; k < steps; ++k) {
        const maglev_signals signals = {0.01f + (k % 7 - 3) * 2e-5f, 0.8087f, 0.01f};
        controller.applied.voltage = 1.617f;
        if (!maglev_step(&controller, &signals, &commands)) return 1;
    }
    printf("%g", (double)(clock() - began) / CLOCKS_PER_SEC / steps);
}
"""


def best(call):
    return min(timeit.repeat(call, number=5_000, repeat=5)) / 5_000


with tempfile.TemporaryDirectory() as folder:
    for target in ("c", "onnx"):
        poise.api.export("maglev", "pretrained", to=target, out=Path(folder, target))
    Path(folder, "main.c").write_text(MAIN)
    subprocess.run(["cc", "-O2", "-Ic", "main.c", "c/maglev.c", "-lm"], cwd=folder, check=True)
    c = json.loads(subprocess.run(["./a.out"], cwd=folder, check=True, capture_output=True).stdout)

    bundle, signals = (
        load(Path(folder, "onnx")),
        {"gap": 0.01002, "current": 0.8087, "setpoint": 0.01},
    )
    # With bound inputs and outputs, hardly any of ONNX Runtime's time is Python's.
    binding, inputs = bundle.session.io_binding(), bundle.inputs(signals)
    for name, value in inputs.items():
        binding.bind_cpu_input(name, value)
    for output in bundle.session.get_outputs():
        binding.bind_output(output.name)
    bound = best(lambda: bundle.session.run_with_iobinding(binding))
    whole = best(lambda: (bundle.reset(), bundle.step(**signals)))

machine()
heading("One step of the maglev policy", "Runner", "Microseconds", "Times the C's")
for name, seconds in (
    ("C, `-O2`", c),
    ("ONNX Runtime, bound buffers", bound),
    ("`Bundle.step`", whole),
):
    row(name, f"{seconds * 1e6:.2f}", f"{seconds / c:.1f}")
