"""Poise as a user installs it: from a wheel and from a git URL, outside the checkout.

    python benchmarks/installed.py python3.11 python3.13
    python benchmarks/installed.py --source wheel --steps 300000 python3.11

On each Python it trains the maglev, and evaluates all the weights that ship. Both sources hold the
last commit, and not the working tree. It needs git, and a package index for the dependencies.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import ROOT, heading, row

UV = [sys.executable, "-m", "uv", "--quiet"]
VERSIONS = (
    "import jax, platform, poise; print(platform.python_version(), jax.__version__, poise.__file__)"
)


def call(*words, folder):
    """The output of a command that cannot see the checkout, and has its own compilation cache."""
    environment = {name: x for name, x in os.environ.items() if name != "PYTHONPATH"}
    environment["JAX_COMPILATION_CACHE_DIR"] = str(folder / "cache")
    words = list(map(str, words))
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(words)} ended with status {done.returncode}:\n{done.stderr}")
    return done.stdout


def requirement(source, folder):
    if source == "git":
        return f"git+{ROOT.as_uri()}"
    call("git", "clone", "--quiet", ROOT, "clone", folder=folder)
    call(*UV, "build", "--out-dir", "dist", "clone", folder=folder)  # by way of the sdist
    return next(folder.glob("dist/*.whl"))


def shipped():
    """The recipes whose weights the checkout holds, for each rig and task."""
    for task in sorted(ROOT.glob("src/poise/rigs/*/pretrained/*")):
        yield task.parts[-3], task.name, sorted(path.stem for path in task.glob("*.safetensors"))


def try_out(python, source, steps, episodes, folder):
    """Print a row for each controller, and return whether all of them worked."""
    call(*UV, "venv", "--python", python, "environment", folder=folder)
    programs = folder / "environment" / ("Scripts" if os.name == "nt" else "bin")
    install = ["pip", "install", "--python", programs / "python", requirement(source, folder)]
    call(*UV, *install, folder=folder)
    version, jax, file = call(programs / "python", "-c", VERSIONS, folder=folder).split(maxsplit=2)
    if not Path(file).resolve().is_relative_to(folder.resolve()):
        sys.exit(f"That environment takes Poise from {file}")
    heading(f"Python {version}, JAX {jax}, from {source}", "Command", "Controller", "Successes")
    commands = [["train", "maglev", *(["--steps", steps, "--no-margins"] if steps else [])]]
    for rig, task, recipes in shipped():
        commands.append(["evaluate", rig, "--task", task, *(f"pretrained:{x}" for x in recipes)])
    sound = True
    for words in commands:
        output = call(programs / "poise", *words, "--episodes", episodes, "--json", folder=folder)
        results = json.loads(output)["results"]
        for name in dict.fromkeys(result["controller"] for result in results):
            own = [result for result in results if result["controller"] == name]
            successes, tried = (sum(x[key] for x in own) for key in ("successes", "episodes"))
            error = next((x["error"] for x in own if x["error"]), "")
            row(
                f"`{' '.join(map(str, words[:4]))}`",
                name,
                f"{successes} of {tried} {error}".strip(),
            )
            sound &= successes > 0 and not error
    return sound


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pythons", nargs="+", help="interpreters, by name or by absolute path")
    parser.add_argument("--source", choices=["wheel", "git"], help="by default both")
    parser.add_argument("--steps", type=int, help="of training; by default the whole recipe")
    parser.add_argument("--episodes", type=int, default=16)
    given, sound = parser.parse_args(), True
    for python in given.pythons:
        for source in [given.source] if given.source else ["wheel", "git"]:
            with tempfile.TemporaryDirectory() as folder:
                sound &= try_out(python, source, given.steps, given.episodes, Path(folder))
    sys.exit(0 if sound else "A controller gave an error, or never succeeded.")


if __name__ == "__main__":
    main()
