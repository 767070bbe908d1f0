"""Finding memory that counts for ever. An episode ends before that matters; a rig does not."""

import jax
import jax.numpy as jnp
import numpy as np

from poise.control.problem import Problem
from poise.core.controller import Controller
from poise.core.errors import InputError
from poise.export.lowering import limited_step, named_memory
from poise.export.vectors import Recording

_LATER = 2**22


def require_no_endless_counter(
    problem: Problem, controller: Controller, recording: Recording
) -> None:
    """A counter moves by the same amount whatever the signals, and an endless one does so still
    when it is given the value that it would have millions of steps later."""
    step, applied = jax.jit(limited_step(problem, controller)), problem.simulator.rest.command
    generator = np.random.default_rng(0)

    def after(memory: object) -> object:
        signals = {
            name: np.float32(
                generator.uniform(2 * low - high, 2 * high - low, problem.signals[name])
            )
            for name, (low, high) in recording.seen.items()
        }
        return step(memory, signals, applied)[0]

    memories = [after(controller.reset())]
    for _ in range(16):
        memories.append(after(memories[-1]))
    leaves, structure = jax.tree.flatten(memories[-1])
    for index, (name, last) in enumerate(named_memory(memories[-1]).items()):
        if last.size != 1 or last.dtype == bool:
            continue
        moves = np.diff([np.asarray(jax.tree.leaves(one)[index], float).item() for one in memories])
        if not moves[0] or not np.allclose(moves, moves[0], rtol=1e-3, atol=0):
            continue
        late = jnp.full_like(last, moves[0] * _LATER)
        then = after(jax.tree.unflatten(structure, [*leaves[:index], late, *leaves[index + 1 :]]))
        if 0.4 < (jax.tree.leaves(then)[index] - late).item() / moves[0] < 1.6:
            hours = recording.period * (2**24 if last.dtype.kind == "f" else 2**31) / 3600
            raise InputError(
                f"The controller's memory '{name}' counts for ever, and in 32 bits would go wrong "
                f"within about {hours:,.1f} hours on the rig. Wrap it, as in (n + 1) % 8, or cap "
                "it, as in jnp.minimum(t + dt, 10)."
            )
