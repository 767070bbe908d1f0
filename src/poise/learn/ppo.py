"""Proximal policy optimisation, for every kind of policy."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from poise.core.compiling import compiled, workers
from poise.core.parameters import Parameter, option
from poise.learn.critic import Critic, assess, improve_critic, new_critic
from poise.learn.descent import Learner, descend, new_learner
from poise.learn.experience import (
    Arena,
    Experience,
    collect,
    minibatches,
    refreshed,
    replay,
    rows_of,
)
from poise.learn.policy import Normaliser, Policy
from poise.learn.stage import Context, Stage, Trainer


class Ppo(Stage):
    """Improve a policy by reinforcement, with a critic that sees the true state."""

    name = "ppo"
    steps = 4_000_000
    learning_rate: float = option(1e-3, low=0.0, high=1e3)
    final_rate: float = option(0.05, low=0.0, high=1.0)
    """The share of the learning rate that is left at the end, when it decays."""
    target_kl: float = option(0.0, low=0.0)
    """Above zero, the rate does not decay but adapts, to keep each update's KL divergence here."""
    critic_rate: float = option(2e-3, low=0.0, high=1e3)
    critic_width: int = option(32, low=1, high=2048)
    discount: Any = Parameter(None, low=0.0, high=1.0, static=True)
    """By default it looks a fifth of an episode ahead, and from 20 to 200 decisions."""
    smoothing: float = option(0.95, low=0.0, high=1.0)
    """The lambda of generalised advantage estimation."""
    caution: float = option(1.0, low=0.0)
    """A failure costs this many times the reward over the discount's horizon, on top of the
    reward that it forgoes. Policies are ranked by their successes first, and learn to match."""
    clip: float = option(0.2, low=0.0)
    entropy: float = option(0.0)
    noise: float = option(0.5, low=1e-4)
    """The first standard deviation of exploration, in actions."""
    warm_up: int = option(10, low=0)
    """Updates of the critic alone, before a policy that is already trained is changed."""
    unless_success: float = option(0.0, low=0.0, high=1.0)
    """Above zero, the stage is a fallback: it is skipped if a policy succeeds this often."""

    def trainer(self, context: Context) -> Trainer:
        return PpoTrainer(self, context)


class PpoState(NamedTuple):
    actor: Learner
    """Its weights are the network and the logarithm of the exploration noise."""
    normaliser: Normaliser
    critic: Critic
    arena: Arena
    rate: Any


@compiled
def _improve_actor(
    actor: Learner,
    normaliser: Normaliser,
    experience: Experience,
    advantage: Any,
    batches: Any,
    numbers: dict[str, Any],
) -> tuple[Learner, Any]:
    """The actor after a step for each minibatch, and the KL divergence in the last quarter."""

    def log_density(action: Any, mean: Any, log_noise: Any) -> Any:
        return -jnp.sum(0.5 * ((action - mean) * jnp.exp(-log_noise)) ** 2 + log_noise, axis=-1)

    before = log_density(experience.action, experience.mean, actor.weights[1])

    def loss(weights: Any, rows: Any) -> tuple[Any, Any]:
        network, log_noise = weights
        # The barrier stops XLA from working out the loss's gradient again for each hidden unit.
        mean = jax.lax.optimization_barrier(replay(network, normaliser, experience.inputs, rows))
        change = log_density(rows_of(experience.action, rows), mean, log_noise) - rows_of(
            before, rows
        )
        change = jnp.where(rows_of(experience.live, rows), jnp.clip(change, -10.0, 10.0), 0.0)
        ratio, gain = jnp.exp(change), rows_of(advantage, rows)
        clipped = jnp.clip(ratio, 1 - numbers["clip"], 1 + numbers["clip"])
        objective = jnp.mean(jnp.minimum(ratio * gain, clipped * gain))
        return -objective - numbers["entropy"] * jnp.sum(log_noise), jnp.mean(ratio - 1 - change)

    actor, divergences = descend(loss, actor, batches, numbers["rate"])
    return actor, jnp.mean(divergences[-len(divergences) // 4 :])


class PpoTrainer(Trainer):
    _stage: Ppo

    def __init__(self, stage: Ppo, context: Context) -> None:
        super().__init__(stage, context, None)
        trained = self._first is context.policy
        self.warm_up = min(stage.warm_up, self.updates // 2) if trained else 0
        ahead = min(
            max(context.problem.simulator.at_period(self._first.period).decisions / 5, 20), 200
        )
        self._discount = 1 - 1 / ahead if stage.discount is None else stage.discount

    def begin(self) -> PpoState:
        stage = self._stage
        noise = np.full(len(self._first.commands.scale), stage.noise, np.float32)
        arena, policy, truths = self._survey(noise)
        actor = new_learner((policy.network, np.log(noise)))
        critic = new_critic(self.generator("critic"), truths, stage.critic_width)
        return PpoState(actor, policy.normaliser, critic, arena, np.float32(stage.learning_rate))

    def policy(self, state: PpoState) -> Policy:
        network = state.actor.weights[0]
        return dataclasses.replace(self._first, normaliser=state.normaliser, network=network)

    def advance(
        self, state: PpoState, index: int
    ) -> tuple[PpoState, dict[str, Any], dict[str, Any]]:
        stage, (actor, normaliser, critic, arena, rate) = self._stage, state
        shape = (stage.horizon, stage.environments)
        noise = np.exp(np.asarray(actor.weights[1]))
        arena = refreshed(arena, self._plant, self._seed, f"tables of {stage.name} {index}")
        arena, experience, counts = collect(
            self._simulator, self.policy(state), None, arena, noise, np.float32(1), stage.horizon
        )
        follow = max(0.05, 1 / (index + 1))
        critic, advantage, targets = assess(
            critic, experience, self._discount, stage.smoothing, stage.caution, follow
        )
        batches = minibatches(
            self.generator(index), shape, self._length, stage.minibatch, stage.epochs
        )
        left = 1 - (1 - stage.final_rate) * index / self.updates
        # Actor and critic share no weights, so each gets a core.
        criticised = workers().submit(
            lambda: jax.block_until_ready(
                improve_critic(critic, targets, batches, stage.critic_rate * max(left, 0.3))
            )
        )
        divergence = 0.0
        if index >= self.warm_up:
            rate = rate if stage.target_kl else np.float32(stage.learning_rate * left)
            numbers = {"clip": stage.clip, "entropy": stage.entropy, "rate": rate}
            actor, found = _improve_actor(
                actor, normaliser, experience, advantage, batches, numbers
            )
            divergence = float(found)
            if stage.target_kl:
                rate = np.float32(adapted_rate(float(rate), divergence, stage.target_kl))
        critic, error = criticised.result()
        figures = {"kl": divergence, "noise": noise.mean(), "rate": rate, "critic_error": error}
        return PpoState(actor, normaliser, critic, arena, rate), counts, figures


def adapted_rate(rate: float, divergence: float, target: float) -> float:
    """Slower after too large an update, and faster after too small a one."""
    factor = 1 / 1.5 if divergence > 2 * target else 1.5 if divergence < target / 2 else 1.0
    return min(max(rate * factor, 1e-6), 1e-2)
