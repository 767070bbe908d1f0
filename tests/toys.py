"""Small rigs and controllers that several tests share."""

import jax
import jax.numpy as jnp

import poise
from poise.core.random import episode_seeds
from poise.core.rollout import episode


class Cart(poise.Rig):
    mass: float = poise.parameter(1.0, "kg", vary=0.2)
    load: float = poise.parameter(0.0, "N")

    period = 0.05
    substeps = 1
    position = poise.Sensor("m", noise=1e-3)
    force = poise.Actuator("N", limit=4)

    class State(poise.State):
        position = poise.variable("m", low=-5, high=5)
        speed = poise.variable("m/s")

    def derivative(self, state, force):
        return self.State(position=state.speed, speed=(force + self.load) / self.mass)

    def scene(self, state):
        return [poise.Box((state.position, 0), (0.4, 0.2))]


def quick_lqg(problem):
    return poise.lqg(problem, poise.LqgWeights(input_drift=2))


class Park(poise.Task):
    duration = 6
    target = poise.Goal("position", 0.0, within=0.05, between=(-0.5, 0.5))
    starts = {"position": (-1, 1)}
    baselines = {"lqg": quick_lqg}


class Constant(poise.Controller):
    commands: dict

    def step(self, memory, signals, applied):
        return memory, self.commands


class Scripted(poise.Controller):
    """Gives one actuator a list of commands, and then keeps the last."""

    name: str = poise.static()
    script: jax.Array

    def reset(self):
        return jnp.int32(0)

    def step(self, memory, signals, applied):
        return memory + 1, {self.name: self.script[jnp.minimum(memory, len(self.script) - 1)]}


def one_episode(problem, controller, seed=0):
    seeds = episode_seeds(seed, "test", 1)
    simulator = problem.simulator.at_period(controller.period)
    return jax.device_get(jax.jit(episode)(simulator, controller, (seeds[0][0], seeds[1][0]), 0))
