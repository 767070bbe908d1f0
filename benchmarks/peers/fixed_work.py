"""The work that every trainer is given on the pendulum, and the one judge of all their policies."""

import json
import sys

import numpy as np

ENVIRONMENTS, HORIZON, UPDATES, EPOCHS, MINIBATCH, WIDTH = 4, 1024, 74, 2, 256, 64
RATE, DISCOUNT, SMOOTHING, CLIP = 1e-3, 0.9, 0.95, 0.2
STEPS = ENVIRONMENTS * HORIZON * UPDATES
EPISODES = 1000


def mean_return(torques):
    """Of Pendulum-v1, from the same starts for all. `torques` takes rows of cos, sin and speed."""
    angle, speed = np.random.default_rng(0).uniform(-1, 1, (2, EPISODES)) * [[np.pi], [1]]
    total = 0.0
    for _ in range(200):
        seen = np.stack([np.cos(angle), np.sin(angle), speed], axis=1, dtype=np.float32)
        torque = np.clip(np.ravel(torques(seen)), -2, 2)
        total -= np.arctan2(seen[:, 1], seen[:, 0]) ** 2 + 0.1 * speed**2 + 0.001 * torque**2
        speed = np.clip(speed + (15 * np.sin(angle) + 3 * torque) * 0.05, -8, 8)
        angle = angle + 0.05 * speed
    return float(np.mean(total))


def report(train, compile_seconds, about):
    """Print one JSON line for the seeds on the command line. `train` gives seconds and a policy."""
    runs = [train(int(seed)) for seed in sys.argv[1:]]
    found = {"seconds": [run[0] for run in runs], "returns": [mean_return(run[1]) for run in runs]}
    print(json.dumps(found | {"compile_seconds": compile_seconds, "about": about}))
