"""Collecting experience with a noisy policy."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from poise.core import one_kernel
from poise.core.compiling import IN_ORDER, compiled
from poise.core.controller import Controller, Signals
from poise.core.random import Random, Seed, episode_seeds, host_generator
from poise.core.rollout import Slot, open_slot, rollout, seen_by
from poise.core.simulator import Simulator, World
from poise.learn.policy import Policy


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


def _collect(
    simulator: Simulator,
    policy: Policy,
    teacher: Controller | None,
    arena: Arena,
    noise: Any,
    teacher_share: Any,
    steps: int,
) -> tuple[Arena, Experience, dict[str, Any]]:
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


_collect_frames = compiled(_collect, static_argnums=6)
_collect_many = compiled(_collect, IN_ORDER, static_argnums=6)


@functools.partial(compiled, static_argnums=6, tuning=one_kernel.TUNING)
def _collect_few(simulator: Simulator, policy: Policy, *others: Any) -> Any:
    turned = dataclasses.replace(policy, network=policy.network.for_rows())
    return one_kernel.in_one_kernel(
        functools.partial(_collect, steps=others[-1]), simulator, turned, *others[:-1]
    )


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
    if policy.frames is not None:
        program = _collect_frames
    elif one_kernel.pays(len(arena.slots.done), policy.network.width):
        program = _collect_few
    else:
        program = _collect_many
    return program(simulator, policy, teacher, arena, noise, teacher_share, steps)
