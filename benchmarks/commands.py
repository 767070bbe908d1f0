"""Every command on every rig: cold and warm, with peak memory, and at ten times the size.

    python benchmarks/commands.py                       # every row
    python benchmarks/commands.py maglev "export arms"  # rows with maglev, or with both of these
    python benchmarks/commands.py --full                # at the usual sizes, which takes hours

Cold is with an empty compilation cache. The larger size is run once, with the cache that is left.
"""

import argparse
import shlex
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from measuring import ROOT, heading, machine, row, timed


@dataclass(frozen=True, eq=False)
class Row:
    command: str
    """A `poise` command or a line of Python. It runs in a folder with a copy of `examples`."""
    size: dict[str, int] = field(default_factory=dict)
    """What stands for each {name} in it, and is multiplied by ten."""
    full: dict[str, int] = field(default_factory=dict)
    """With --full, these in their place."""
    brief: str = ""
    """Further options that save time, which --full leaves out."""
    needs: dict[str, "Row"] = field(default_factory=dict)
    """Folders that it reads, each as the row that writes it with `--out out`."""

    def sizes(self, full, times=1):
        usual = self.size | self.full if full else self.size
        return {name: times * count for name, count in usual.items()}

    def text(self, full, times=1):
        command = self.command.format(**self.sizes(full, times))
        return f"{command} {'' if full else self.brief}".strip()


def check(rig):
    return Row(f"poise check {rig}")


def train(rig, steps, usual_steps, episodes=100):
    return Row(
        f"poise train {rig} --steps {{steps}} --episodes {{episodes}}",
        {"steps": steps, "episodes": episodes},
        {"steps": usual_steps, "episodes": 1000},
        "--no-margins",
    )


def evaluate(rig, episodes=1000):
    command = f"poise evaluate {rig} pretrained --episodes {{episodes}}"
    return Row(command, {"episodes": episodes}, {"episodes": 1000})


def export(rig, options, **more):
    return Row(f"poise export {rig} pretrained {options} --out out", **more)


def demo(rig, steps):
    return Row(f"poise demo {rig} --headless {{steps}}", {"steps": steps})


def on_model(options, size=None):
    words = f"poise run bundle --hardware hardware/maglev-model.toml --arm {options} --out out"
    return Row(words, size or {}, needs={"bundle": LEVITATOR})


def on_twin(command, rig, size=None):
    words = f"poise {command} --hardware hardware/{rig}-twin.toml --arm --out out"
    return Row(words, size or {}, needs={"bundle": BUNDLES[rig]})


LEVITATOR = export("maglev", "--to onnx")
COIL, LIFT = on_model("--experiment coil"), on_model("--experiment lift")
DROPS = on_model("--seconds {seconds}", {"seconds": 2})
BUNDLES = {
    "maze": export("maze", "--config hardware/maze-board.toml --to onnx"),
    "balancer": export("balancer", "--to pi", brief="--set duration=3"),
}
RUNS = {rig: on_twin("run bundle --seconds {seconds}", rig, {"seconds": 3}) for rig in BUNDLES}
ROWS = [
    Row("poise --help"),
    Row("poise rigs"),
    Row("poise new tank"),
    check("pendulum"),
    train("pendulum", 200_000, 200_000, 1000),
    evaluate("pendulum"),
    export("pendulum", "--to arduino"),
    demo("pendulum", 10_000),
    Row("poise sweep sweep.toml"),
    check("maglev"),
    Row("poise train maglev"),
    train("maglev", 420_000, 4_200_000),
    evaluate("maglev"),
    Row('poise.evaluate("maglev", "pretrained")'),
    export("maglev", "--to c"),
    export("maglev", "--to onnx --int8 --episodes {episodes}", size={"episodes": 100}),
    demo("maglev", 10_000),
    DROPS,
    Row("poise replay bundle log", needs={"bundle": LEVITATOR, "log": DROPS}),
    Row("poise fit maglev coil lift", needs={"coil": COIL, "lift": LIFT}),
    check("arms"),
    demo("arms", 1000),
    train("arms", 50_000, 3_800_000, 12),
    evaluate("arms", 100),
    Row(
        "poise evaluate arms pretrained --twin --episodes {episodes}",
        {"episodes": 1},
        {"episodes": 20},
        "--set duration=3",
    ),
    export("arms", "--to c"),
    check("maze"),
    demo("maze", 1000),
    train("maze", 50_000, 2_970_000, 12),
    evaluate("maze", 100),
    BUNDLES["maze"],
    RUNS["maze"],
    on_twin("calibrate bundle", "maze"),
    check("balancer"),
    demo("balancer", 1000),
    evaluate("balancer", 32),
    BUNDLES["balancer"],
    RUNS["balancer"],
    on_twin("calibrate bundle", "balancer"),
    train("balancer", 20_000, 2_360_000, 3),
]


class Runner:
    """Runs each command in a new folder, and keeps what a row wrote for those that need it."""

    def __init__(self, scratch, full):
        self._scratch, self._full, self._written = scratch, full, {}

    def new_folder(self):
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def run(self, one, cache, times=1):
        folder = shutil.copytree(ROOT / "examples", self.new_folder(), dirs_exist_ok=True)
        for name, source in one.needs.items():
            if source not in self._written:
                self.run(source, self.new_folder())
            shutil.copytree(self._written[source], folder / name)
        text = one.text(self._full, times)
        is_python = text.startswith("poise.")
        words = ["-c", f"import poise; {text}"] if is_python else ["-m", *shlex.split(text)]
        found = timed(*words, cache=cache, folder=folder)
        self._written.setdefault(one, folder / "out")
        return found

    def cells(self, one):
        cache = self.new_folder()
        cold, warm = self.run(one, cache), self.run(one, cache)
        usual = [f"{x.seconds:.1f}" for x in (cold, warm)]
        usual.append(f"{max(cold.megabytes, warm.megabytes):.0f}")
        if not one.size:
            return [*usual, "", "", ""]
        large, sizes = self.run(one, cache, 10), one.sizes(self._full, 10)
        size = ", ".join(f"{count:,} {name}" for name, count in sizes.items())
        return [*usual, size, f"{large.seconds:.1f}", f"{large.megabytes:.0f}"]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("only", nargs="*", help="words that a row must have")
    parser.add_argument("--full", action="store_true", help="the commands' own sizes")
    given = parser.parse_args()
    wanted = [words.split() for words in given.only] or [[]]
    chosen = [x for x in ROWS if any(set(words) <= set(x.command.split()) for words in wanted)]
    if not chosen:
        parser.error("no row has those words")
    machine()
    usual, large = ["Cold (s)", "Warm (s)", "Peak (MB)"], ["Ten times", "Warm (s)", "Peak (MB)"]
    heading("Commands", "Command", *usual, *large)
    failures = []
    with tempfile.TemporaryDirectory() as scratch:
        runner = Runner(scratch, given.full)
        for one in chosen:
            text = one.text(given.full)
            try:
                row(f"`{text}`", *runner.cells(one))
            except SystemExit as failure:
                row(f"`{text}`", "failed", *[""] * 5)
                failures.append(f"{text}\n{failure}")
    raise SystemExit("\n".join(failures) or 0)


if __name__ == "__main__":
    main()
