"""Collecting experience with a noisy policy, and replaying it through a network."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from poise.core.compiling import compiled
from poise.core.controller import Controller, Signals
from poise.core.random import Random, Seed, episode_seeds, host_generator
from poise.core.rollout import Slot, open_slot, rollout, seen_by
from poise.core.simulator import Simulator, World
from poise.learn.networks import Network
from poise.learn.policy import Normaliser, Policy, stacked

_PIECE = 32 * 64 * 64 * 12
"""Pixels."""


class Inputs(NamedTuple):
    """What a network saw. Arrays are (steps, environments, ...)."""

    vector: Any
    """The features, before they are normalised."""
    images: Any = None
    """Each frame once, as bytes, after those that were already in the stack at the first step."""
    age: Any = None
    """Decisions since the episode began."""
    memory: Any = None


class Experience(NamedTuple):
    inputs: Inputs
    mean: Any
    action: Any
    label: Any
    """The teacher's action, and the side on which that is at a limit."""
    truth: Any
    """The critic's inputs, with one more step at the end; or the value, if the network has one."""
    reward: Any
    live: Any
    terminal: Any
    """The episode ended here for good, and not merely for lack of time."""
    failed: Any


class Arena(NamedTuple):
    """The environments that a stage trains in."""

    slots: Slot
    pool: dict[str, Any]


def _fresh_memory(policy: Policy, teacher: Controller | None) -> Any:
    return policy.reset(), teacher and teacher.reset()


@compiled
def _open(simulator: Simulator, policy: Policy, teacher: Controller | None, seeds: Seed) -> Slot:
    def one(seed: Seed) -> Slot:
        slot = open_slot(simulator, _fresh_memory(policy, teacher), seed)
        # First episodes are cut short at random, so that later ones do not begin in step.
        return slot._replace(
            left=1 + Random(seed, "stagger").index(simulator.decisions) % slot.left
        )

    return jax.vmap(one)(seeds)


def open_arena(
    simulator: Simulator,
    policy: Policy,
    teacher: Controller | None,
    seed: int,
    name: str,
    size: int,
) -> Arena:
    pool = simulator.tables_for(episode_seeds(seed, f"tables of {name}", 4 * size))
    simulator = dataclasses.replace(simulator, pool=pool)
    return Arena(
        _open(simulator, policy, teacher, episode_seeds(seed, f"train {name}", size)), pool
    )


def refreshed(arena: Arena, simulator: Simulator, seed: int, purpose: str) -> Arena:
    """The arena with new tables in some of the rows that no episode is using."""
    if all(len(table) == 1 for table in arena.pool.values()):
        return arena
    used = np.asarray(arena.slots.world.row)
    idle = np.setdiff1d(np.arange(4 * len(used)), used)
    rows = host_generator(seed, purpose).permutation(idle)[: max(len(used) // 4, 1)]
    new = simulator.tables_for(episode_seeds(seed, purpose, len(rows)))
    return arena._replace(
        pool={n: jnp.asarray(x).at[rows].set(new[n]) for n, x in arena.pool.items()}
    )


def _finite(values: Any) -> Any:
    return jnp.where(jnp.abs(values) < 1e30, values, 0.0)


@functools.partial(compiled, static_argnames="steps")
def collect(
    simulator: Simulator,
    policy: Policy,
    teacher: Controller | None,
    arena: Arena,
    noise: Any,
    teacher_share: Any,
    steps: int,
) -> tuple[Arena, Experience, dict[str, Any]]:
    """Step every environment under the policy, or a blend with the teacher, plus Gaussian noise."""
    simulator = dataclasses.replace(simulator, pool=arena.pool)

    def decide(memories: Any, signals: Signals, world: World) -> tuple[Any, Signals, Any]:
        (own, taught), label = memories, None
        new, vector, mean = policy.act(
            own, seen_by(policy, simulator, signals, world), world.applied
        )
        mean, value = jnp.split(mean, [len(policy.commands.scale)])
        action = mean
        if teacher is not None:
            told = seen_by(teacher, simulator, signals, world)
            taught, command = teacher.step(taught, told, world.applied)
            wanted, side = policy.lesson(new, command)
            label = _finite(wanted), side
            action = mean + teacher_share * (label[0] - mean)
        action += noise * Random(world.seed, "explore", world.tick).normal(mean.shape)
        inputs = Inputs(_finite(vector), age=world.tick // simulator.stride)
        if policy.frames is not None:
            inputs = inputs._replace(images=new["frames"][0])
        if policy.network.memory_size:
            inputs = inputs._replace(memory=_finite(own["network"]))
        truth = _finite(value if value.size else jnp.concatenate([simulator.truth(world), vector]))
        notes = inputs, _finite(mean), _finite(action), label, truth
        return (new, taught), policy.command(new, action), notes

    def one(slot: Slot) -> tuple[Slot, Experience, dict[str, Any]]:
        after, trace, notes = rollout(
            simulator, decide, slot, steps, _fresh_memory(policy, teacher)
        )
        inputs, mean, action, label, truth = notes
        if policy.frames is not None:
            earlier = slot.memory[0]["frames"][:-1][::-1]
            inputs = inputs._replace(images=jnp.concatenate([earlier, inputs.images]))
        world, signals = simulator.sense(after.world)
        truth = jnp.concatenate([truth, decide(after.memory, signals, world)[2][-1][None]])
        live = trace.live
        counts = {
            "steps": live,
            "reward": jnp.where(live, trace.reward, 0.0),
            "episodes": ~live,
            "failed": live & trace.steps.failed,
            "diverged": trace.diverged,
        }
        terminal = trace.steps.failed | trace.steps.finished
        return (
            after,
            Experience(
                inputs, mean, action, label, truth, trace.reward, live, terminal, trace.steps.failed
            ),
            counts,
        )

    slots, experience, counts = jax.vmap(one, out_axes=(0, 1, 1))(arena.slots)
    return arena._replace(slots=slots), experience, jax.tree.map(jnp.sum, counts)


def _group(environments: int) -> int:
    """How many neighbouring environments are shuffled as one.

    Environments are independent, so this costs the shuffle nothing, and copying runs of
    numbers is several times faster than picking single ones.
    """
    return math.gcd(environments, 16) if environments >= 64 else 1


def rows_of(array: Any, rows: Any) -> Any:
    """Entries of a (steps, environments, ...) array, by flat indices of groups."""
    group = _group(array.shape[1])
    groups = array.reshape(len(array) * array.shape[1] // group, group * math.prod(array.shape[2:]))
    picked = groups.at[rows].get(mode="promise_in_bounds")
    return picked.reshape(*rows.shape[:-1], rows.shape[-1] * group, *array.shape[2:])


def pieces_of(network: Network, inputs: Inputs, batches: np.ndarray) -> int | None:
    """Into how many pieces to cut each minibatch of a convolutional network, so that one piece
    stays in a processor's cache. None for any other network."""
    if not network.convolutions:
        return None
    _, length, groups = batches.shape
    stack = math.prod(inputs.images.shape[2:]) * (len(inputs.images) - len(inputs.age) + 1)
    size = stack * length * groups * _group(inputs.age.shape[1])
    wanted = max(size // _PIECE, 2) if jax.default_backend() == "cpu" else 1
    return max(count for count in range(1, wanted + 1) if groups % count == 0)


def batch_last(vectors: Any) -> Any:
    """The transpose, as a step of its own: fused into its neighbours it makes them far slower."""
    return jax.lax.optimization_barrier(jax.lax.optimization_barrier(vectors).T)


def replay(network: Network, normaliser: Normaliser, inputs: Inputs, rows: Any) -> Any:
    """The network's outputs (length, sequences, outputs) for one of the `minibatches`."""
    steps, width = inputs.vector.shape[:2]
    every, image = rows.reshape(-1), None
    age = rows_of(inputs.age, every)
    if inputs.images is not None:
        frames: list[Any] = []
        for back in range(count := len(inputs.images) - steps + 1):
            frame = rows_of(inputs.images, every + (count - 1 - back) * (width // _group(width)))
            # At the start of an episode, its first frame stands in for earlier ones.
            early = age[:, None, None, None] < back
            frames.append(jnp.where(early, frames[-1], frame) if back else frame)
        image = stacked(frames)
    vector = batch_last(normaliser(rows_of(inputs.vector, every)))
    values = network.body(vector, image)
    if inputs.memory is None:
        return network.head(None, values, vector)[1].T[None]

    def one(memory: Any, step: tuple[Any, ...]) -> tuple[Any, Any]:
        memory, output = network.head(jnp.where(step[0] == 0, 0.0, memory), *step[1:])
        return memory, output.T

    in_order = (
        jnp.moveaxis(array.reshape(*array.shape[:-1], len(rows), age.size // len(rows)), -2, 0)
        for array in (age, values, vector)
    )
    return jax.lax.scan(one, rows_of(inputs.memory, rows[0]).T, tuple(in_order))[1]


def minibatches(
    generator: np.random.Generator,
    shape: tuple[int, int],
    length: int,
    size: int,
    epochs: int,
    filled: int | None = None,
) -> np.ndarray:
    """Shuffled indices (minibatches, length, groups) into experience of `shape`, for `rows_of`.

    Only the first `filled` environments are drawn from, as often as if all were.
    """
    steps, group = shape[0], _group(shape[1])
    width = shape[1] // group
    columns = np.arange(width) % max((filled or shape[1]) // group, 1)
    starts = (np.arange(0, steps - length + 1, length)[:, None] * width + columns).ravel()
    each = min(max(size // (length * group), 1), len(starts))
    whole = len(starts) // each * each
    order = np.concatenate([generator.permutation(starts)[:whole] for _ in range(epochs)])
    return (order.reshape(-1, 1, each) + np.arange(length)[:, None] * width).astype(np.int32)
