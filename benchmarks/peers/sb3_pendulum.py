"""The fixed work in Stable-Baselines3, on Gymnasium's Pendulum-v1."""

import time
from importlib.metadata import version

import fixed_work as work
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env


def train(seed, steps=work.STEPS):
    model = PPO(
        "MlpPolicy",
        make_vec_env("Pendulum-v1", work.ENVIRONMENTS, seed),
        policy_kwargs={"net_arch": [work.WIDTH] * 2, "activation_fn": torch.nn.ReLU},
        n_steps=work.HORIZON,
        n_epochs=work.EPOCHS,
        batch_size=work.MINIBATCH,
        learning_rate=work.RATE,
        gamma=work.DISCOUNT,
        gae_lambda=work.SMOOTHING,
        clip_range=work.CLIP,
        seed=seed,
        device="cpu",
    )
    began = time.perf_counter()
    model.learn(steps)
    return time.perf_counter() - began, lambda seen: model.predict(seen, deterministic=True)[0]


def one_update(threads):
    torch.set_num_threads(threads)
    return train(0, work.ENVIRONMENTS * work.HORIZON)[0]


best = min((2, 1, 2), key=one_update)  # the first also warms up
torch.set_num_threads(best)
about = f"Stable-Baselines3 {version('stable-baselines3')}, {best} thread{'s' * (best > 1)}"
work.report(train, 0.0, about)
