"""Planners. Each gives a way to the exit from every tile, so that replanning is a lookup."""

import collections
import heapq
from collections.abc import Iterator
from typing import Any

import numpy as np

import poise
from poise.rigs.maze.layout import HOLE, OPEN, STEPS, WALL, Layout, Tile

ARRIVED = len(STEPS)
"""In place of a step: at an exit, or where none can be reached."""

Visit = tuple[int, int, int]
"""A tile's flat index, its distance to the exit, and its step towards it."""


def _breadth_first(
    free: list[bool], moves: list[int], exits: list[int], start: int
) -> Iterator[Visit]:
    queue = collections.deque((tile, 0, ARRIVED) for tile in exits)
    while queue:
        tile, distance, _ = visit = queue.popleft()
        if free[tile]:
            free[tile] = False
            yield visit
            queue.extend(
                (tile - move, distance + 1, k) for k, move in enumerate(moves) if free[tile - move]
            )


def _a_star(free: list[bool], moves: list[int], exits: list[int], start: int) -> Iterator[Visit]:
    """From the exit towards the start, and then on until every tile has its way. Of ways that are
    equally short, it takes the one with fewer turns."""
    height, heap = moves[0], [(0, 0, 0, tile, ARRIVED) for tile in sorted(exits)]
    column, row = divmod(start, height)
    while heap:
        _, distance, turns, tile, step = heapq.heappop(heap)
        if free[tile]:
            free[tile] = False
            yield tile, distance, step
            for k, move in enumerate(moves):
                if free[other := tile - move]:
                    least = distance + 1 + abs(other // height - column) + abs(other % height - row)
                    heapq.heappush(heap, (least, distance + 1, turns + (k != step), other, k))


PLANNERS = {"astar": _a_star, "bfs": _breadth_first}


def planned(layout: Layout, planner: str) -> tuple[np.ndarray, np.ndarray]:
    """Each tile's distance to the exit, and its step towards it, as an index into `STEPS`."""
    ground, height = layout.ground, layout.ground.shape[1]
    moves = [a * height + b for a, b in STEPS]
    start, *exits = (x * height + y for x, y in (layout.start, *layout.exits))
    visits = np.array(
        list(PLANNERS[planner]((ground == OPEN).ravel().tolist(), moves, exits, start))
    )
    distance, step = np.full(ground.size, -1, np.int32), np.full(ground.size, ARRIVED, np.int32)
    distance[visits[:, 0]], step[visits[:, 0]] = visits[:, 1], visits[:, 2]
    if distance[start] <= 0:
        reason = (
            "no route leads from this start to the exit"
            if distance[start]
            else "the start is at the exit"
        )
        raise poise.InputError(f"{layout.where(layout.start)}: {reason}.")
    # A ball at the edge of a hole, or seen a little way into a wall, needs a way too.
    beside = np.stack([np.roll(np.where(distance < 0, 2**30, distance), -move) for move in moves])
    lost = (distance < 0) & (beside.min(axis=0) < 2**30)
    step[lost], distance[lost] = beside.argmin(axis=0)[lost], beside.min(axis=0)[lost] + 1
    distance[distance < 0] = distance.max()
    return distance.reshape(ground.shape), step.reshape(ground.shape)


def route(step: Any, tile: Tile, most_steps: float = np.inf) -> list[Tile]:
    tiles = [tile]
    while (k := step[tiles[-1]]) != ARRIVED and len(tiles) <= most_steps:
        tiles.append((tiles[-1][0] + STEPS[k][0], tiles[-1][1] + STEPS[k][1]))
    return tiles


def with_holes(
    layout: Layout, generator: np.random.Generator, share: float, planner: str
) -> Layout:
    """The maze with a hole in that share of the cells that are off its route."""
    ground = layout.ground.copy()
    cells = ground[1::2, 1::2]
    cells[generator.random(cells.shape) < share] = HOLE
    ground[tuple(np.array(route(planned(layout, planner)[1], layout.start)).T)] = OPEN
    return Layout(ground, layout.start, layout.exits)


def tables_of(layout: Layout, planner: str) -> dict[str, np.ndarray]:
    distance, step = planned(layout, planner)
    walls = np.pad(layout.ground == WALL, 1, constant_values=True)
    around = np.lib.stride_tricks.sliding_window_view(walls, (3, 3)).reshape(*step.shape, 9)
    return {
        "ground": layout.ground,
        "around": (around @ (1 << np.arange(9))).astype(np.int16),
        "distance": distance,
        "step": step.astype(np.int8),
        "ends": np.array([layout.start, route(step, layout.start)[-1]], np.int32),
        "thin": np.float32([layout.thin]),
    }
