"""Proximal policy optimisation, for every kind of policy."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from poise.core.compiling import compiled, workers
from poise.core.parameters import Parameter, option
from poise.learn.critic import Critic, assess, assess_own, improve_critic, new_critic
from poise.learn.descent import Learner, descend, new_learner
from poise.learn.experience import Arena, Experience, collect, refreshed
from poise.learn.networks import ACTIVATIONS
from poise.learn.policy import Normaliser, Policy
from poise.learn.replay import minibatches, pieces_of, replay, rows_of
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
    critic_activation: str = option("tanh", choices=tuple(ACTIVATIONS))
    shared_trunk: bool = option(False)
    """There is no critic on true state: the value is one more output of the policy's network."""
    reward_scale: float = option(1.0, low=1e-9)
    """With a shared trunk, the value is learned in units of reward times this."""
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
    critic: Critic | None
    arena: Arena
    rate: Any


def _log_density(action: Any, mean: Any, log_noise: Any) -> Any:
    return -jnp.sum(0.5 * ((action - mean) * jnp.exp(-log_noise)) ** 2 + log_noise, axis=-1)


_densities, _noise = compiled(_log_density), compiled(jnp.exp)


class _Ahead(NamedTuple):
    """A rollout that is under way, and the state and update that it is for."""

    state: PpoState
    update: int
    rollout: tuple[Arena, Experience, dict[str, Any]]


class _Study(NamedTuple):
    """What the actor learns from."""

    normaliser: Normaliser
    experience: Experience
    before: Any
    """The log density of each action when it was taken."""
    advantage: Any
    returns: Any
    """Only for a shared trunk."""
    clip: Any
    entropy: Any


def _loss(weights: Any, study: _Study, rows: Any) -> tuple[Any, Any]:
    """The clipped objective, and the KL divergence and any error of the value."""
    (network, log_noise), experience = weights, study.experience
    # The barrier stops XLA from working out the loss's gradient again for each hidden unit.
    outputs = jax.lax.optimization_barrier(
        replay(network, study.normaliser, experience.inputs, rows)
    )
    action, before, gain, live = (
        rows_of(array, rows)
        for array in (experience.action, study.before, study.advantage, experience.live)
    )
    change = _log_density(action, outputs[..., : len(log_noise)], log_noise) - before
    change = jnp.where(live, jnp.clip(change, -10.0, 10.0), 0.0)
    ratio, error = jnp.exp(change), jnp.zeros(())
    clipped = jnp.clip(ratio, 1 - study.clip, 1 + study.clip)
    objective = jnp.mean(jnp.minimum(ratio * gain, clipped * gain))
    if study.returns is not None:
        error = jnp.mean(jnp.where(live, outputs[..., -1] - rows_of(study.returns, rows), 0) ** 2)
    figures = jnp.stack([jnp.mean(ratio - 1 - change), error])
    return error - objective - study.entropy * jnp.sum(log_noise), figures


class PpoTrainer(Trainer):
    _stage: Ppo
    _ahead: _Ahead | None = None

    def __init__(self, stage: Ppo, context: Context) -> None:
        super().__init__(stage, context, None)
        trained = self._first is context.policy
        self.warm_up = (
            min(stage.warm_up, self.updates // 2) if trained and not stage.shared_trunk else 0
        )
        ahead = min(
            max(context.problem.simulator.at_period(self._first.period).decisions / 5, 20), 200
        )
        self._discount = 1 - 1 / ahead if stage.discount is None else stage.discount

    def begin(self) -> PpoState:
        stage = self._stage
        noise = np.full(len(self._first.commands.scale), stage.noise, np.float32)
        arena, policy, truths = self._survey(noise, not stage.shared_trunk)
        network, critic = policy.network, None
        if stage.shared_trunk:
            network = network.with_outputs(len(noise) + 1)
        else:
            shape = stage.critic_width, stage.critic_activation
            critic = new_critic(self.generator("critic"), truths, *shape)
        actor = new_learner((network, np.log(noise)))
        return PpoState(actor, policy.normaliser, critic, arena, np.float32(stage.learning_rate))

    def policy(self, state: PpoState) -> Policy:
        network, log_noise = state.actor.weights
        network = network.with_outputs(len(log_noise)) if state.critic is None else network
        return dataclasses.replace(self._first, normaliser=state.normaliser, network=network)

    def _collected(self, state: PpoState, index: int) -> tuple[Arena, Experience, dict[str, Any]]:
        """Start an update's rollout. It returns before that is done."""
        stage, (network, log_noise) = self._stage, state.actor.weights
        policy = dataclasses.replace(self._first, normaliser=state.normaliser, network=network)
        arena = refreshed(state.arena, self._plant, self._seed, f"tables of {stage.name} {index}")
        return collect(
            self._simulator, policy, None, arena, _noise(log_noise), np.float32(1), stage.horizon
        )

    def advance(
        self, state: PpoState, index: int
    ) -> tuple[PpoState, dict[str, Any], dict[str, Any]]:
        stage, (actor, normaliser, critic, _, rate) = self._stage, state
        network, log_noise = actor.weights
        shape, returns, found = (stage.horizon, stage.environments), None, None
        ready, self._ahead = self._ahead, None
        arena, experience, counts = (
            ready.rollout
            if ready and ready.state is state and ready.update == index
            else self._collected(state, index)
        )
        batches = minibatches(
            self.generator(index), shape, self._length, stage.minibatch, stage.epochs
        )
        left = 1 - (1 - stage.final_rate) * index / self.updates
        discounting = self._discount, stage.smoothing, stage.caution
        if critic is None:
            advantage, returns = assess_own(experience, *discounting, stage.reward_scale)
        else:
            follow = max(0.05, 1 / (index + 1))
            critic, advantage, targets = assess(critic, experience, *discounting, follow)
            # Actor and critic share no weights, so each gets a core.
            criticised = workers().submit(
                improve_critic, critic, targets, batches, stage.critic_rate * max(left, 0.3)
            )
        if index >= self.warm_up:
            rate = rate if stage.target_kl else np.float32(stage.learning_rate * left)
            before = _densities(experience.action, experience.mean, log_noise)
            study = _Study(
                normaliser, experience, before, advantage, returns, stage.clip, stage.entropy
            )
            actor, found = descend(
                _loss,
                actor,
                study,
                batches,
                rate,
                orthogonal=stage.orthogonal,
                pieces=pieces_of(network, experience.inputs, batches),
            )
        # The next rollout needs only the actor. Queued now, it runs while the critic finishes and
        # Python does its part. Images are too large to hold twice.
        state, rollout = state._replace(actor=actor, arena=arena), None
        if index + 1 < self.updates and self._first.frames is None:
            rollout = self._collected(state, index + 1)
        divergence = 0.0
        if found is not None:
            divergence, error = np.asarray(found)[-len(found) // 4 :].mean(axis=0)
            if stage.target_kl:
                rate = np.float32(adapted_rate(float(rate), divergence, stage.target_kl))
        if critic is not None:
            critic, error = criticised.result()
        state = state._replace(critic=critic, rate=rate)
        self._ahead = None if rollout is None else _Ahead(state, index + 1, rollout)
        noise = np.exp(np.asarray(log_noise)).mean()
        return (
            state,
            counts,
            {"kl": divergence, "noise": noise, "rate": rate, "critic_error": error},
        )


def adapted_rate(rate: float, divergence: float, target: float) -> float:
    """Slower after too large an update, and faster after too small a one."""
    factor = 1 / 1.5 if divergence > 2 * target else 1.5 if divergence < target / 2 else 1.0
    return min(max(rate * factor, 1e-6), 1e-2)
