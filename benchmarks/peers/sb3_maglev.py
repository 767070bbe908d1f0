"""Print the steps a second of Stable-Baselines3's PPO on the maglev, with its best thread count.

"gymnasium" is the usual way, and the write-up's: one environment in plain Python, many times.
"vectorised" is the fastest way that we found: all environments in one NumPy array.
"""

import random
import sys
import time

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

ENVIRONMENTS, STEP = 256, 0.001 / 4
SPACES = gymnasium.spaces.Box(-9, 9, (3,)), gymnasium.spaces.Box(-1, 1, (1,))


def advance(gap, speed, current, voltage, strength):
    """One tick, for numbers or for arrays."""

    def rates(gap, speed, current):
        return speed, 9.81 - strength * (current / gap) ** 2, (voltage - 2 * current) / 0.05

    for _ in range(4):
        a = rates(gap, speed, current)
        b = rates(gap + STEP / 2 * a[0], speed + STEP / 2 * a[1], current + STEP / 2 * a[2])
        c = rates(gap + STEP / 2 * b[0], speed + STEP / 2 * b[1], current + STEP / 2 * b[2])
        d = rates(gap + STEP * c[0], speed + STEP * c[1], current + STEP * c[2])
        gap = gap + STEP / 6 * (a[0] + 2 * (b[0] + c[0]) + d[0])
        speed = speed + STEP / 6 * (a[1] + 2 * (b[1] + c[1]) + d[1])
        current = current + STEP / 6 * (a[2] + 2 * (b[2] + c[2]) + d[2])
    return gap, speed, current


class One(gymnasium.Env):
    observation_space, action_space = SPACES

    def seen(self):
        gap = round((self.state[0] + random.gauss(0, 5e-5)) * 51200) / 51200
        return np.array([gap * 100 - 1, self.state[2] + random.gauss(0, 5e-3), 1], np.float32)

    def reset(self, *, seed=None, options=None):
        self.state, self.steps = (random.uniform(0.008, 0.012), 0.0, 0.8087), 0
        self.strength = 1.5e-3 * random.uniform(0.65, 1.35)
        return self.seen(), {}

    def step(self, action):
        self.state = advance(*self.state, 1.617 * (1 + float(action[0])), self.strength)
        self.steps += 1
        reward, failed = 1 - 100 * abs(self.state[0] - 0.01), not 0.001 < self.state[0] < 0.019
        return self.seen(), reward, failed, self.steps >= 4000, {}


class Many(VecEnv):
    def __init__(self):
        super().__init__(ENVIRONMENTS, *SPACES)
        self.random, self.state = np.random.default_rng(0), np.zeros((3, ENVIRONMENTS))
        self.strength, self.steps = np.zeros(ENVIRONMENTS), np.zeros(ENVIRONMENTS)
        self.infos = [{} for _ in range(ENVIRONMENTS)]

    def restarted(self, chosen):
        self.state[:, chosen], self.steps[chosen] = [[0.01], [0], [0.8087]], 0
        self.state[0, chosen] += self.random.uniform(-0.002, 0.002, chosen.sum())
        self.strength[chosen] = 1.5e-3 * self.random.uniform(0.65, 1.35, chosen.sum())
        noise = self.random.standard_normal((2, ENVIRONMENTS))
        gap = np.round((self.state[0] + 5e-5 * noise[0]) * 51200) / 51200
        return np.float32([gap * 100 - 1, self.state[2] + 5e-3 * noise[1], np.ones_like(gap)]).T

    def reset(self):
        return self.restarted(np.ones(ENVIRONMENTS, bool))

    def step_async(self, actions):
        self.state = np.array(advance(*self.state, 1.617 * (1 + actions[:, 0]), self.strength))
        self.steps += 1

    def step_wait(self):
        error = np.abs(self.state[0] - 0.01)
        done = ~(error < 0.009) | (self.steps >= 4000)
        return self.restarted(done), 1 - 100 * np.minimum(error, 0.01), done, self.infos

    def get_attr(self, attr_name, indices=None):
        return [None] * ENVIRONMENTS

    set_attr = env_method = env_is_wrapped = close = None


def rate(threads):
    torch.set_num_threads(threads)
    env = Many() if sys.argv[1] == "vectorised" else DummyVecEnv([One] * ENVIRONMENTS)
    sizes = {"n_steps": 64, "batch_size": 1024, "n_epochs": 4}
    model = PPO("MlpPolicy", env, policy_kwargs={"net_arch": [32, 32]}, device="cpu", **sizes)
    model.learn(64 * ENVIRONMENTS)
    began, steps = time.monotonic(), 6 * 64 * ENVIRONMENTS
    model.learn(steps, reset_num_timesteps=False)
    return steps / (time.monotonic() - began)


print(max(rate(1), rate(2)))
