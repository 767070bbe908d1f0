"""Judge a Stable-Baselines3 policy beside Poise's own. It needs `pip install stable-baselines3`.

    python sb3_policy.py
    poise evaluate pendulum energy pretrained sb3_policy.py:Sb3Policy --episodes 100

The first trains on Poise's Gymnasium environment, and saves into the present folder.
Stable-Baselines3's files are pickles, which run code: load only your own.
"""

import gymnasium
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import poise.gym

ENVIRONMENT, MODEL, STATISTICS = "poise/Pendulum-v0", "sb3_model.zip", "sb3_statistics.pkl"


def environments(count):
    return DummyVecEnv([lambda: gymnasium.make(ENVIRONMENT)] * count)


class Sb3Policy:
    """The whole controller: the network alone would miss both of its scalings."""

    def __init__(self, problem):
        self.conversions = poise.gym.Conversions(problem)
        self.statistics = VecNormalize.load(STATISTICS, environments(1))
        self.model = PPO.load(MODEL, device="cpu")

    def reset(self):
        self.memory = None  # a recurrent policy's state

    def step(self, **signals):
        observation = self.statistics.normalize_obs(self.conversions.observation(signals))
        action, self.memory = self.model.predict(observation, self.memory, deterministic=True)
        return self.conversions.commands(action)  # from -1 .. 1 to the actuator's range


if __name__ == "__main__":
    env = VecNormalize(environments(4), gamma=0.9)
    model = PPO("MlpPolicy", env, n_steps=1024, gamma=0.9, learning_rate=1e-3, seed=0, device="cpu")
    model.learn(100_000).save(MODEL)
    env.save(STATISTICS)
