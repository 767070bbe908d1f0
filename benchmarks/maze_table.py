"""Mazes solved from rendered frames to servo pulses, as examples/hardware/maze-twin.toml runs
them: `python benchmarks/maze_table.py [CONTROLLER...]`. Each maze is an export of its own."""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import poise
from poise.runtime.recorder import read_log

EXAMPLES = Path(__file__).resolve().parents[1] / "examples/hardware"
SEED, MAZES, EPISODES = 2027, (1, 2, 3, 4), 5


def main(controller):
    hardware = (EXAMPLES / "maze-twin.toml").read_text()
    outcomes, times = [], []
    for maze in MAZES:
        board = (EXAMPLES / "maze-board.toml").read_text()
        Path("maze-board.toml").write_text(board.replace("number = 1", f"number = {maze}"))
        Path("twin.toml").write_text(hardware.replace("takes = []", f"takes = []\nseed = {SEED}"))
        poise.api.export("maze", controller, to="onnx", out="maze", config="maze-board.toml")
        ran = poise.api.run("maze", hardware="twin.toml", episodes=EPISODES, arm=True)
        shutil.rmtree("maze")
        log = read_log(ran.log).table()
        for episode, outcome in enumerate(ran.episodes):
            if outcome == "finished":
                times.append(
                    0.1 * np.sum((log["episode"] == episode) & (log["phase"] == "engaged"))
                )
        outcomes += ran.episodes
        print(f"{controller}, maze {maze}: {ran.episodes}, fault {ran.fault}", flush=True)
    solved, total = outcomes.count("finished"), len(MAZES) * EPISODES
    print(f"{controller}: solved {solved}/{total}, those in {np.mean(times):.1f} s on average")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["astar-pd", "pretrained"]:
        name = str(Path(name).resolve()) if Path(name).exists() else name
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            main(name)
