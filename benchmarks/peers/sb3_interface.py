"""Stable-Baselines3's checker on our environments, and its example trained and judged."""

import contextlib
import runpy
import tempfile
import warnings
from pathlib import Path

import gymnasium
import torch
from stable_baselines3.common.env_checker import check_env

import poise.gym

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
torch.set_num_threads(1)

for rig in ("maglev", "pendulum", EXAMPLES / "two_tanks.py"):
    env = gymnasium.make(poise.gym.register(rig)).unwrapped
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        check_env(env)
    print(f"The checker passes on {Path(rig).name}")

with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    runpy.run_path(str(EXAMPLES / "sb3_policy.py"), run_name="__main__")
    controllers = ["energy", "pretrained", {"sb3": f"{EXAMPLES / 'sb3_policy.py'}:Sb3Policy"}]
    for result in poise.evaluate("pendulum", *controllers, episodes=200, seed=2027).results:
        print(result.controller, f"return {result.metrics['return']:.1f}", result.error or "")
        assert result.metrics["return"] > -250
