"""The board's core with exported controllers: on an emulated Uno, and holding a simulated ball
behind a pseudo-terminal while `poise run` records. It needs the compilers that the tests need."""

import contextlib
import sys
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))
import boards  # noqa: E402
from libraries import quickly_exported  # noqa: E402

SEED, EPISODES, SECONDS = 2027, 20, 4.5
READING = """signals->gap = 0.008f + (analogRead(A0) + (micros() & 1023)) * 4e-6f;
  signals->current = 0.8f + analogRead(A1) * 1e-3f;
  return true;"""


def holds(name, library, sketch, height, spread, tap, tables=""):
    """Each episode starts at rest in a hand, and has a tap 2 s after the board has engaged."""
    program, generator = boards.built_for_host(sketch, library), np.random.default_rng(SEED)
    held, errors, steps, rows = 0, [], 0, 0
    for episode in range(EPISODES):
        with boards.Bench(program) as bench:
            bench.set(seed=SEED + episode, gap=height + generator.uniform(-spread, spread), held=1)
            bench.events = [(2.5, lambda: bench.set(speed=tap))]
            ran, log = boards.run_on(bench, library, tables, seconds=SECONDS, arm=True)
        held += ran.fault is None and not ran.episodes and not bench.world.held
        errors += [world.gap - height for world in bench.history if 1 < world.time < 2.5]
        steps, rows = steps + ran.steps, rows + len(log["time"])
    rms = 1000 * np.sqrt(np.mean(np.square(errors)))
    print(f"{name}: held {held}/{EPISODES}, {rms:.3f} mm RMS; {rows:,} of {steps:,} steps recorded")


def on_uno(name, library, sketch, height):
    fast = "void setup() {\n  ADCSRA = (ADCSRA & ~7) | 5;"
    uno = boards.on_uno(sketch.replace("void setup() {", fast), library, height)
    print(f"{name} on an Uno: {vars(uno)}")


def main():
    for name in ("lqr", "lqg", "pretrained"):
        library = quickly_exported("maglev", name, to="arduino", out=Path(name).resolve()).out
        holds(name, library, boards.maglev_sketch(library), 0.01, 0.001, 0.05)
        if name != "pretrained":
            acting = "analogWrite(3, commands->voltage * (255 / 12.0f));"
            on_uno(name, library, boards.maglev_sketch(library, READING, acting), 0.01)
    rig, sketch = ROOT / "examples/hall_maglev.py", boards.LEVITATOR.read_text()
    library = quickly_exported(
        rig, "lqg", to="arduino", name="levitator", out=Path.cwd() / "hall"
    ).out
    # Every start that is drawn is tried, whether or not it reads as one of the task's.
    tables = "calibration = {zero = 530, at_height = 350}\n[signals.hall]\nstart = [0, 1023]"
    holds("levitator", library, sketch, 0.02, 0.001, 0.02, tables)
    sensed = sketch.replace("analogRead(HALL_PIN)", "analogRead(HALL_PIN) + 750 + (micros() & 15)")
    on_uno("levitator", library, sensed, 0.02)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main()
