"""The value function, on true state."""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from poise.core.compiling import compiled
from poise.learn.advantages import advantages
from poise.learn.descent import Learner, descend, new_learner
from poise.learn.experience import Experience
from poise.learn.networks import Dense, new_network
from poise.learn.policy import Normaliser, normaliser_for
from poise.learn.replay import batch_last, rows_of


class Critic(NamedTuple):
    """value = offset + spread * network(inputs). The first two follow the returns, so that the
    network's targets stay near unit size whatever the rewards are."""

    learner: Learner
    normaliser: Normaliser
    offset: Any
    spread: Any


class Targets(NamedTuple):
    """Arrays of (steps, environments, ...) to learn from."""

    inputs: Any
    returns: Any
    """In the network's own units."""
    live: Any


def new_critic(
    generator: np.random.Generator, samples: np.ndarray, width: int, activation: str
) -> Critic:
    network = new_network(generator, samples.shape[-1], [width] * 2, 1, activation=activation)
    return Critic(new_learner(network), normaliser_for(samples), np.float32(0), np.float32(1))


def _inputs(critic: Critic, truth: Any) -> Any:
    return jnp.clip(critic.normaliser(truth), -10.0, 10.0)


def values(critic: Critic, truth: Any) -> Any:
    """The value of each of (steps, environments) states."""
    inputs = _inputs(critic, truth).reshape(-1, truth.shape[-1]).T
    output = critic.learner.weights(None, inputs)[1].reshape(truth.shape[:-1])
    return critic.offset + critic.spread * output


def _advantages(
    value: Any, experience: Experience, discount: Any, smoothing: Any, caution: Any
) -> tuple[Any, Any]:
    """The normalised advantages, and the returns."""
    live, ahead = experience.live, 1 / jnp.maximum(1 - discount, 1e-3)
    penalty = caution * ahead * jnp.mean(jnp.abs(experience.reward), where=live)
    reward = experience.reward - penalty * experience.failed
    advantage = advantages(reward, value, experience.terminal, live, discount, smoothing)
    centred = advantage - jnp.mean(advantage, where=live)
    normalised = jnp.where(live, centred / (jnp.std(centred, where=live) + 1e-12), 0.0)
    return normalised, value[:-1] + advantage


@compiled
def assess_own(
    experience: Experience, discount: Any, smoothing: Any, caution: Any, scale: Any
) -> tuple[Any, Any]:
    """For a policy whose last output is the value times `scale`: advantages, and its targets."""
    value = experience.truth[..., 0] / scale
    advantage, returns = _advantages(value, experience, discount, smoothing, caution)
    return advantage, returns * scale


@compiled
def assess(
    critic: Critic, experience: Experience, discount: Any, smoothing: Any, caution: Any, follow: Any
) -> tuple[Critic, Any, Targets]:
    """The critic rescaled by `follow` of the way to these returns, the normalised advantages, and
    the critic's targets."""
    value, live = values(critic, experience.truth), experience.live
    advantage, returns = _advantages(value, experience, discount, smoothing, caution)
    offset = critic.offset + follow * (jnp.mean(returns, where=live) - critic.offset)
    spread = jnp.sqrt(jnp.mean((returns - offset) ** 2, where=live)) + 1e-3 * jnp.abs(offset) + 1e-8
    spread = critic.spread + follow * (spread - critic.spread)
    # The last layer takes up the change of scale, so that no value moves.
    last = critic.learner.weights.output
    bias = (critic.spread * last.bias + critic.offset - offset) / spread
    last = Dense(last.weight * (critic.spread / spread), bias)
    learner = eqx.tree_at(lambda learner: learner.weights.output, critic.learner, last)

    targets = Targets(_inputs(critic, experience.truth[:-1]), (returns - offset) / spread, live)
    return Critic(learner, critic.normaliser, offset, spread), advantage, targets


def _loss(network: Any, targets: Targets, rows: Any) -> tuple[Any, Any]:
    inputs, returns, live = (rows_of(array, rows) for array in targets)
    value = network(None, batch_last(inputs.reshape(live.size, -1)))[1]
    error = jnp.mean(jnp.where(live, value.reshape(live.shape) - returns, 0.0) ** 2)
    return error, error


def improve_critic(critic: Critic, targets: Targets, batches: Any, rate: Any) -> tuple[Critic, Any]:
    """The critic after a step for each minibatch, and its last error."""
    learner, errors = descend(_loss, critic.learner, targets, batches, rate)
    return critic._replace(learner=learner), np.asarray(errors)[-1]
