"""How many Runge-Kutta steps a tick needs, found by halving the step."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from poise.core.compiling import compiled
from poise.core.layout import joined
from poise.core.random import Random, Seed, episode_seeds
from poise.core.simulator import Simulator

TOLERANCE = 2e-3
"""The largest change from halving, as a share of how far the state moves in a tick."""
_CHOICES = (1, 2, 4, 8, 16, 32, 64)


@compiled
def _moves(simulator: Simulator, seeds: Seed, warm_up: Any, substeps: Any) -> Any:
    """One tick's change of state, from starts that a random command has driven for a while."""

    def one(seed: Seed) -> Any:
        world = simulator.begin(seed)
        rig, _ = simulator.parts(world.drawn, world.row)
        random, inputs = Random(seed, "step size"), {}
        for name, actuator in rig.actuators.items():
            held = simulator.rest.inputs[name]
            low, high = rig.limits(name) if actuator.mode == "absolute" else actuator.travel
            value = random.uniform(low, high, actuator.shape)
            inputs[name] = jnp.where(jnp.isfinite(value), value, held).astype(jnp.float32)

        def tick(index: Any, pair: tuple[Any, Any]) -> tuple[Any, Any]:
            state = pair[1].clipped()
            return state, rig.integrated(state, inputs, jnp.where(index < warm_up, 64, substeps))

        before, after = jax.lax.fori_loop(0, warm_up + 1, tick, (world.state, world.state))
        return joined(jax.tree.leaves(after)), joined(jax.tree.leaves(before))

    return jax.vmap(one)(seeds)


def halving_error(simulator: Simulator, substeps: int) -> float:
    """The relative change in a tick's motion when the step is halved, for the worst variable.

    It is the 90th percentile over sampled states, since an impact is never resolved exactly.
    """
    seeds = episode_seeds(0, "step size", 64)

    def sampled(count: int) -> np.ndarray:
        return np.hstack([np.array(_moves(simulator, seeds, ticks, count)) for ticks in (0, 5)])

    (coarse, before), (fine, _) = sampled(substeps), sampled(2 * substeps)
    with np.errstate(all="ignore"):
        rounding = 1e-5 * np.abs(fine).max(axis=0) / TOLERANCE
        motion = np.sqrt(np.mean((fine - before) ** 2, axis=0)) + rounding + 1e-30
        error = np.nan_to_num(np.abs(coarse - fine) / motion, nan=1e9, posinf=1e9)
    return float(np.quantile(error.max(axis=1), 0.9))


def substeps_needed(simulator: Simulator) -> int:
    return next((n for n in _CHOICES if halving_error(simulator, n) < TOLERANCE), _CHOICES[-1])
