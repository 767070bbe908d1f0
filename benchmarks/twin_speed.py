"""The fast models beside their MuJoCo twins, and the cost of a maze's size, in one run.

Each model is stepped as in training: parameters and looks vary, every sensor is read at each
decision, and an episode that ends is followed by a new one. A twin has shadows and multisampling
off, and renders one frame of the same size a decision. Both get every core: the model in threads,
and the twin in processes.
"""

import dataclasses
import multiprocessing
import os
import statistics
import time

import jax
import jax.numpy as jnp
import numpy as np
from judging import main
from measuring import heading, row

import poise
from poise.core.compiling import compiled, side_by_side
from poise.core.random import episode_seeds
from poise.core.rollout import open_slot, rollout
from poise.evaluation.twins import episode_of
from poise.runtime import named_object

CORES, SECONDS, STEPS = os.cpu_count(), 2.0, 30


def rate(work, steps):
    """Steps a second: the median of three spells, after one call to warm up."""
    work()
    rates = []
    for _ in range(3):
        began, calls = time.perf_counter(), 0
        while time.perf_counter() - began < SECONDS:
            work()
            calls += 1
        rates.append(calls * steps / (time.perf_counter() - began))
    return statistics.median(rates)


def model_rate(problem, lanes):
    seeds = episode_seeds(0, "speed", lanes)
    pool = problem.simulator.tables_for(seeds)
    simulator = jax.device_put(dataclasses.replace(problem.simulator, pool=pool))
    command = {name: jnp.full_like(x, 1e-3) for name, x in problem.simulator.rest.command.items()}

    @compiled
    def run(simulator, slots):
        def lane(slot):  # the readings are the memory, so that each must be worked out in full
            return rollout(simulator, decide, slot, STEPS, slot.memory)[0]

        return jax.vmap(lane)(slots)

    def decide(memory, signals, world):
        kept = {name: x + (signals[name] - x) / 2 for name, x in memory.items()}
        return kept, command, None

    def opened(seed):
        return open_slot(simulator, simulator.sense(simulator.begin(seed))[1], seed)

    slots = jax.jit(jax.vmap(opened))(seeds)
    return rate(
        lambda: side_by_side(lambda _: jax.block_until_ready(run(simulator, slots)), range(CORES)),
        CORES * lanes * STEPS,
    )


def one_twin_rate(name, episode, command, period):
    os.environ["LP_NUM_THREADS"] = "0"  # each process has a core to itself
    twin = named_object(name)()
    twin.oversampling = 1

    def work():
        for _ in range(STEPS):
            twin.read()
            twin.write(command)
            twin.advance(period)

    twin.reset(episode)
    return rate(work, STEPS)


def twin_rate(problem):
    simulator = problem.simulator
    episode = episode_of(simulator, (np.uint32(1), np.uint32(2)))[0]
    command = jax.device_get(simulator.rest.command)
    given = problem.rig.twin, episode, command, simulator.period
    with multiprocessing.get_context("spawn").Pool(CORES) as pool:
        return sum(pool.starmap(one_twin_rate, [given] * CORES))


def twins():
    heading("Decisions a second", "Rig", "Model", "Twin", "Ratio")
    calm = {"start_speed": 0, "kick_speed": 0}  # so that the twin's ball stays on its plate
    for rig, lanes, settings in (("balancer", 8, calm), ("arms", 128, {})):
        problem = poise.load_problem(rig, settings=settings)
        fast, slow = model_rate(problem, lanes), twin_rate(problem)
        row(f"`{rig}`", f"{fast:,.0f}", f"{slow:,.0f}", f"{fast / slow:.0f}")


def mazes():
    heading("Mazes", "Cells a side", "Generated, checked and planned (s)", "Decisions a second")
    for cells in (7, 30, 300):
        began = time.perf_counter()
        problem = poise.load_problem("maze", settings={"cells": cells, "maze_number": 1})
        problem.simulator.tables_for(episode_seeds(0, "speed", 1))
        row(cells, f"{time.perf_counter() - began:.1f}", f"{model_rate(problem, 128):,.0f}")


if __name__ == "__main__":
    main(twins, mazes)
