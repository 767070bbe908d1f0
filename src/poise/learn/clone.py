"""Learning from a teacher: behaviour cloning, and DAgger."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from poise.core.compiling import compiled
from poise.core.errors import InputError
from poise.core.parameters import option
from poise.learn.descent import Learner, descend, new_learner
from poise.learn.experience import Arena, Inputs, collect, refreshed
from poise.learn.policy import Normaliser, Policy
from poise.learn.replay import minibatches, pieces_of, replay, rows_of
from poise.learn.stage import Context, Stage, Trainer


class Clone(Stage):
    """Fit a policy to a teacher's commands.

    The teacher drives at first. With `dagger` the pupil takes over bit by bit, so that it is also
    corrected in the states that its own mistakes lead to.
    """

    name = "clone"
    steps = 400_000
    horizon = 128
    minibatch = 512
    epochs = 2
    teacher: str = option("")
    """A baseline or an earlier stage. By default, the policy so far."""
    dagger: bool = option(True)
    keep: int = option(8, low=1)
    """The latest collections that are learned from."""
    noise: float = option(0.1, low=0.0)
    """The standard deviation of the noise on the actions carried out."""
    learning_rate: float = option(3e-3, low=0.0, high=1e3)
    knee: float = option(1e3, low=1e-6)
    """Errors beyond this, in actions, count in proportion and not squared. Set it low where the
    teacher reacts to things that the pupil cannot yet see, such as a kick."""
    needs_success: float = option(0.0, low=0.0, high=1.0)
    """The stage is skipped if the teacher succeeds less often than this."""

    @property
    def steps_kept(self) -> int:
        return self.keep * self.environments * self.horizon

    def trainer(self, context: Context) -> Trainer:
        return CloneTrainer(self, context)


class Lessons(NamedTuple):
    """The kept collections, side by side along the axis of environments."""

    inputs: Inputs
    label: Any
    live: Any


class CloneState(NamedTuple):
    learner: Learner
    normaliser: Normaliser
    arena: Arena
    lessons: Lessons


@compiled
def _with_more(lessons: Lessons, new: Lessons, column: Any) -> Lessons:
    return jax.tree.map(
        lambda kept, more: jax.lax.dynamic_update_slice_in_dim(kept, more, column, 1), lessons, new
    )


def _loss(network: Any, data: tuple[Normaliser, Lessons, Any], rows: Any) -> tuple[Any, Any]:
    normaliser, lessons, knee = data
    label, side = (rows_of(array, rows) for array in lessons.label)
    error = replay(network, normaliser, lessons.inputs, rows) - label
    # Asking for more than a limit that the teacher is at gives the very same command.
    counts = rows_of(lessons.live, rows)[..., None] & (side * error <= 0)
    squared = jnp.where(counts, error, 0) ** 2
    return jnp.mean(2 * squared / (1 + jnp.sqrt(1 + squared / knee**2))), jnp.mean(squared)


class CloneTrainer(Trainer):
    _stage: Clone

    def __init__(self, stage: Clone, context: Context) -> None:
        if context.teacher is None:
            raise InputError(f"Stage '{stage.name}' needs a teacher=, or a stage before it.")
        super().__init__(stage, context, context.teacher)
        self._kept = min(stage.keep, self.updates)
        self._noise = np.full(len(self._first.commands.scale), stage.noise, np.float32)

    def _collect(self, policy: Policy, arena: Arena, share: float) -> tuple[Arena, Lessons, Any]:
        arena, seen, counts = collect(
            self._simulator,
            policy,
            self._teacher,
            arena,
            self._noise,
            np.float32(share),
            self._stage.horizon,
        )
        return arena, Lessons(seen.inputs, seen.label, seen.live), counts

    def begin(self) -> CloneState:
        arena, policy, _ = self._survey(self._noise, False)
        blank = jax.tree.map(
            lambda one: np.zeros((len(one), self._kept * one.shape[1], *one.shape[2:]), one.dtype),
            self._collect(policy, arena, 1.0)[1],
        )
        return CloneState(new_learner(policy.network), policy.normaliser, arena, blank)

    def policy(self, state: CloneState) -> Policy:
        network = state.learner.weights
        return dataclasses.replace(self._first, normaliser=state.normaliser, network=network)

    def advance(
        self, state: CloneState, index: int
    ) -> tuple[CloneState, dict[str, Any], dict[str, Any]]:
        stage, width = self._stage, self._stage.environments
        share = max(0.0, 1 - 2 * index / self.updates) if stage.dagger else 1.0
        arena = refreshed(state.arena, self._plant, self._seed, f"tables of {stage.name} {index}")
        arena, new, counts = self._collect(self.policy(state), arena, share)
        shape, filled = (stage.horizon, self._kept * width), min(index + 1, self._kept) * width
        batches = minibatches(
            self.generator(index), shape, self._length, stage.minibatch, stage.epochs, filled
        )
        done = (index + np.arange(len(batches)) / len(batches)) / self.updates
        rates = np.float32(stage.learning_rate * (1 - done) ** 2)
        lessons = _with_more(state.lessons, new, index % self._kept * width)
        learner, errors = descend(
            _loss,
            state.learner,
            (state.normaliser, lessons, stage.knee),
            batches,
            rates,
            orthogonal=stage.orthogonal,
            pieces=pieces_of(self._first.network, lessons.inputs, batches),
        )
        error = np.sqrt(np.asarray(errors)[-len(errors) // 4 :].mean())
        return CloneState(learner, state.normaliser, arena, lessons), counts, {"clone_error": error}
