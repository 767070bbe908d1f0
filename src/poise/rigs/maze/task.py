"""Rolling the ball from the start of a maze to its exit."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np

import poise
from poise.rigs.maze.layout import HOLE, MAX_TILES, Layout, generated
from poise.rigs.maze.planning import PLANNERS, tables_of, with_holes
from poise.rigs.maze.plate import Balance, Target, shoves
from poise.rigs.maze.reading import read_maze
from poise.rigs.maze.recipes import LOOPS, RECIPES, TABLETOP
from poise.rigs.maze.rig import TiltTable
from poise.rigs.maze.tracking import astar_pd

__all__ = ["Balance", "Maze", "Target"]

_STALL_SECONDS = 10.0
_MOST_EXTRA = 99_000.0
"""Seconds. It keeps an episode in the largest maze within the limit on decisions."""


@functools.lru_cache(8)
def _fixed(layout: Layout, start: str, exit: str, planner: str) -> dict[str, np.ndarray]:
    return tables_of(layout.with_ends(start, exit), planner)


@functools.lru_cache(8)
def _numbered(number: int, *settings: Any) -> Layout:
    return _drawn(np.random.default_rng([number]), *settings)


def _drawn(
    generator: np.random.Generator,
    cells: tuple[int, int],
    loops: float,
    holes: float,
    start: str,
    exit: str,
    planner: str,
) -> Layout:
    while True:
        layout = generated(generator, *cells, loops).with_ends(start, exit)
        if layout.start not in layout.exits or (start and exit):
            return with_holes(layout, generator, holes, planner) if holes else layout


class Maze(poise.Task):
    """Reach the exit in time."""

    maze: str = poise.option("")
    """A text file. By default each episode has a new maze."""
    maze_number: int = poise.option(0, low=0, high=2**32)
    """Above 0, every episode has the generated maze of this number."""
    cells: int = poise.option(7, low=2, high=MAX_TILES // 2)
    rows: int = poise.option(0, low=0, high=MAX_TILES // 2)
    """Cells from south to north, if not as many as from west to east."""
    loops: float = poise.option(0.0, low=0, high=1)
    """The share of dead ends that are opened."""
    holes: float = poise.option(0.0, low=0, high=1)
    """The share of cells off the route that have a hole."""
    variety: bool = poise.option(False)
    """Only half of the mazes have those loops, and a quarter those holes."""
    start_at: str = poise.option("")
    exit_at: str = poise.option("")
    """COLUMN,ROW, from 1,1 in the south-west."""
    planner: str = poise.option("astar", choices=tuple(PLANNERS))
    rewards: str = poise.option("progress", choices=("progress", "waypoints", "exit"))
    """Poise's own, or the published one for waypoints or for end to end."""
    time_limit: float = poise.option(100.0, "s", low=0.1)
    covered_route: float = poise.option(96.0, low=0)
    seconds_a_tile: float = poise.option(2.0, "s", low=0)
    """The limit grows by this for each tile of route beyond those covered. 96 is the most that
    the published size can have."""

    baselines = {"astar-pd": astar_pd}
    recipes = RECIPES
    margins = ("delay",)
    twin_suite = "real"
    demo_episode = "maze"
    suites = {
        "published": poise.Suite(),
        "loops": poise.Suite({"loops": LOOPS}),
        "large": poise.Suite({"cells": 30}),
        "real": poise.Suite(TABLETOP | {"time_limit": 10.0, "covered_route": 0.0}),
    }

    def _layout(self, generator: np.random.Generator | None) -> Layout:
        if self.maze:
            return read_maze(self.maze)
        loops, holes = self.loops, self.holes
        if self.variety and generator:
            loops, holes = (generator.random(2) < (0.5, 0.25)) * (loops, holes)
        cells = self.cells, self.rows or self.cells
        settings = cells, loops, holes, self.start_at, self.exit_at, self.planner
        return _drawn(generator, *settings) if generator else _numbered(self.maze_number, *settings)

    def _one_maze(self) -> dict[str, np.ndarray] | None:
        if not self.maze and not self.maze_number:
            return None
        return _fixed(self._layout(None), self.start_at, self.exit_at, self.planner)

    def prepare(self, rig: Any, generator: np.random.Generator) -> dict[str, np.ndarray]:
        return self._one_maze() or tables_of(self._layout(generator), self.planner)

    def verify(self, rig: TiltTable) -> None:
        if self.rows == 1:
            raise poise.InputError("rows must be at least 2.")
        layout = self._layout(None)
        tables = _fixed(layout, self.start_at, self.exit_at, self.planner)
        rig = rig.with_tables(tables)
        tile, wall = float(rig.board.tile), float(rig.board.wall)
        if abs(wall - 1) > 1e-6 and not layout.has_cells:
            raise poise.InputError(
                f"{layout.name} is not a pattern of cells and walls by turns, so its walls are "
                "whole tiles, and wall_thickness cannot be set."
            )
        if 2 * rig.radius >= (2 - wall) * tile:
            raise poise.InputError(
                f"{layout.where(layout.start)}: the ball is {2 * rig.radius:g} m wide, and this "
                f"corridor, like all others, {max(2 - wall, 0) * tile:g} m."
            )

    def _allowed(self, route: Any) -> Any:
        beyond = (route > self.covered_route) * (route - self.covered_route)
        extra = self.seconds_a_tile * beyond
        return self.time_limit + extra - (extra > _MOST_EXTRA) * (extra - _MOST_EXTRA)

    @property
    def duration(self) -> float:
        """Enough for the longest route that there can be."""
        if tables := self._one_maze():
            return float(self._allowed(tables["distance"][tuple(tables["ends"][0])]))
        return float(self._allowed(2 * (self.cells * (self.rows or self.cells) - 1)))

    def _route(self, rig: TiltTable) -> Any:
        return rig.board.look_up(rig.board.distance, self.tables["ends"][0])

    def time_allowed(self, rig: TiltTable) -> Any:
        return self._allowed(self._route(rig))

    def briefing(self, rig: TiltTable) -> dict[str, Any]:
        """Choose one maze, with --set maze=FILE or --set maze_number=N."""
        return rig.board._asdict()

    def start(self, rig: TiltTable, random: poise.Random) -> dict[str, Any]:
        tile = self.tables["ends"][0].astype(jnp.float32)
        room = (1 - rig.board.wall / 2) * rig.board.tile - rig.radius
        return {
            "ball": rig.board.in_metres(tile) + room * random.uniform(-0.2, 0.2, (2,)),
            "waypoint": tile,
        }

    def reference(self, rig: Any, state: Any, time: Any, random: poise.Random) -> dict[str, Any]:
        return {"goal": rig.board.in_metres(self.tables["ends"][1])}

    def failed(self, rig: TiltTable, state: Any) -> Any:
        at = rig.board.in_tiles(state.ball)
        tile = rig.board.tile_at(at)
        return (rig.board.look_up(rig.board.ground, tile) == HOLE) & (
            jnp.sum((at - tile) ** 2) < rig.hole_size**2
        )

    def finished(self, rig: TiltTable, state: Any) -> Any:
        board = rig.board
        return board.look_up(board.distance, board.tile_at(board.in_tiles(state.ball))) == 0

    def succeeded(self, rig: Any, trace: poise.Trace) -> Any:
        return trace.finished

    def reward(self, rig: TiltTable, step: poise.Step) -> Any:
        board, ticks = rig.board, rig.decision_period / rig.period
        velocity, left = step.state.velocity / board.tile, board.remaining(step.state.ball)
        if self.rewards == "waypoints":
            way = step.state.waypoint - board.in_tiles(step.state.ball)
            along = jnp.sum(velocity * way) / (jnp.linalg.norm(way) + 1e-6)
            before, after = (
                board.look_up(board.distance, x.waypoint) for x in (step.before, step.state)
            )
            return ticks * (0.01 * along - 1 / (75 * self._route(rig))) + before - after
        if self.rewards == "exit":
            creeping = -0.001 * ticks * jnp.minimum(left / self._route(rig), 1.0)
            return jnp.where(step.finished, 10.0, jnp.where(step.failed, -1.0, creeping))
        stagnant = jnp.maximum(1 - jnp.linalg.norm(velocity) / 0.3, 0.0)
        rough = jnp.mean(
            (
                (step.command["tilt_rates"] - step.previous["tilt_rates"])
                / rig.limits("tilt_rates")[1]
            )
            ** 2
        )
        progress = jnp.clip(board.remaining(step.before.ball) - left, -1.0, 1.0)
        return (
            progress
            - 0.25
            - 0.3 * stagnant
            - 0.02 * rough
            - 20.0 * step.failed
            + 3.0 * step.finished
        )

    def demo_kicks(self, rig: TiltTable) -> dict[str, Any]:
        return shoves(rig)

    def hints(self, rig: TiltTable, state: Any) -> dict[str, Any]:
        left = rig.board.remaining(state.ball)
        tile = rig.board.tile_at(rig.board.in_tiles(state.ball))
        _, steps = rig.board.ahead(tile, 2)
        along = (state.velocity / rig.board.tile, state.tilt / rig.board.tile)
        return {
            "near": jnp.exp(-left / 10),
            "along": jnp.tanh(jnp.stack([steps @ x / 4 for x in along])),
        }

    def _misses(self, rig: TiltTable, trace: poise.Trace) -> dict[str, Any]:
        """A ball that ran out of time has stalled if it kept within a tile at the end."""
        late, end = ~trace.finished & ~trace.failed, trace.last_time(trace.live)
        places = trace.steps.state.ball
        away = jnp.abs(places - places[jnp.sum(trace.live) - 1]).max(axis=1) > rig.board.tile
        stalled = trace.last_time(away) <= jnp.maximum(end - _STALL_SECONDS, 0.0)
        return {"stalls": late & stalled, "loops": late & ~stalled, "falls": trace.failed}

    def endings(self, rig: TiltTable, trace: poise.Trace) -> dict[str, Any]:
        words = (
            "the ball stalled",
            "it was still going round when time ran out",
            "it fell into a hole",
        )
        return dict(zip(words, self._misses(rig, trace).values(), strict=True))

    def metrics(self, rig: TiltTable, trace: poise.Trace) -> dict[str, poise.Metric]:
        time = jnp.where(trace.finished, trace.last_time(trace.live), self.time_allowed(rig))
        counts = {
            name: poise.Metric(jnp.float32(x), "", "sum", "all")
            for name, x in self._misses(rig, trace).items()
        }
        return {"time_to_exit": poise.Metric(time, "s", over="all"), **counts}
