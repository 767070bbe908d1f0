"""Following the planner's route: the classical tracker, and what the learned ones see."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

import poise
from poise.rigs.maze.board import Board
from poise.rigs.maze.rig import LOOK_AHEAD, ROLLING, next_waypoint


def board_of(signals: dict[str, Any]) -> Board:
    return Board(*(signals["briefing"][name] for name in Board._fields))


def blank() -> dict[str, Any]:
    return {"ball": jnp.zeros(2), "started": jnp.zeros((), bool)}


def followed(memory: dict[str, Any], signals: dict[str, Any], interval: float) -> tuple[Any, Any]:
    """The memory with this reading, and the ball's velocity since the last."""
    moved = jnp.where(memory["started"], signals["ball"] - memory["ball"], 0.0)
    return memory | {"ball": signals["ball"], "started": jnp.ones((), bool)}, moved / interval


def calm() -> dict[str, Any]:
    return {"best": jnp.float32(1e9), "wary": jnp.zeros(())}


class Caution(NamedTuple):
    """How a tracker slows down after the ball has overshot.

    On a long straight, a plate that tilts slowly can swing the ball past its door for ever. A
    tracker that takes time to pass faster than it does rolls gently, and has tilt rate to spare.
    Stored controllers that lack these numbers get the defaults, so those must not change.
    """

    slowest: float = 0.7
    """The share by which it slows down at most."""
    wary_in: float = 2.0
    bold_in: float = 40.0
    """Seconds to slow down that much, and to recover."""


def slowed(
    memory: dict[str, Any], board: Board, tile: Any, interval: float, caution: tuple[float, ...]
) -> tuple[Any, Any]:
    """The memory, and the share by which to slow down."""
    slowest, wary_in, bold_in = caution
    distance = board.look_up(board.distance, tile).astype(jnp.float32)
    change = jnp.where(distance > memory["best"] + 1, interval / wary_in, -interval / bold_in)
    wary = jnp.clip(memory["wary"] + change, 0, 1)
    return memory | {"best": jnp.minimum(memory["best"], distance), "wary": wary}, slowest * wary


class Gains(NamedTuple):
    """jerk = position * (aim - ball) - speed * velocity - pull * acceleration, all in tiles."""

    position: float
    speed: float
    pull: float
    second: float
    third: float
    """The aim is the route's next tile, and these shares of the two steps after it."""


SEARCHED = {
    0.02: Gains(73.4122, 32.4708, 8.6152, 0.8435, 0.5873),
    1.0: Gains(7.0845, 3.5361, 7.8414, 0.9769, 0.1473),
}
"""For a tile of each size, from `benchmarks/maze_pd_search.py`."""


class MazePd(poise.Controller):
    """Its gains are between the two sets, by the logarithm of the tile's size."""

    interval: float = poise.static()
    gravity: Any
    gains: Any
    caution: tuple[float, ...] = poise.static(default=Caution())

    def reset(self) -> Any:
        return blank() | calm()

    def step(self, memory: Any, signals: dict[str, Any], applied: dict[str, Any]) -> Any:
        board, (small, large) = board_of(signals), SEARCHED
        memory, velocity = followed(memory, signals, self.interval)
        share = jnp.clip(jnp.log(board.tile / small) / np.log(large / small), 0, 1)
        position, speed, pull = self.gains[0, :3] ** (1 - share) * self.gains[1, :3] ** share
        second, third = self.gains[0, 3:] + share * (self.gains[1, 3:] - self.gains[0, 3:])
        tile = board.tile_at(board.in_tiles(signals["ball"]))
        tiles, steps = board.ahead(tile, 3)
        memory, wary = slowed(memory, board, tile, self.interval, self.caution)
        haste = 1 + wary * share
        position, speed = position / haste**2, speed / haste
        aim = board.in_metres(tiles[0] + second * steps[1] + third * steps[2])
        push = position * (aim - signals["ball"]) - speed * velocity
        return memory, {"tilt_rates": push / (ROLLING * self.gravity) - pull * signals["tilt"]}


def astar_pd(problem: poise.Problem, gains: Gains | None = None) -> MazePd:
    both = np.abs(np.float32([gains or one for one in SEARCHED.values()]))
    return MazePd(problem.rig.decision_period, problem.rig.values["gravity"], both)


def heading_turn(forward: Any, flip: Any = 1.0) -> Any:
    """The turn that takes a step of the grid, if it is one, to east; mirrored if `flip` is -1."""
    forward = jnp.where(jnp.abs(forward).sum() > 0, forward, jnp.array([1.0, 0.0]))
    return jnp.stack([forward, flip * jnp.stack([-forward[1], forward[0]])])


def turned(turn: Any, vectors: Any) -> Any:
    return vectors[..., :1] * turn[:, 0] + vectors[..., 1:] * turn[:, 1]


class RouteAhead(poise.Features):
    """The ball's motion, and the route's next steps with what lies straight on from each.

    All is in tiles, and turned so that the route leads east and next bends north. So one network
    serves every size of board, and learns each kind of bend once and not eight times.
    """

    interval: float = poise.static()
    gravity: Any
    top_rate: Any
    caution: tuple[float, ...] = poise.static(default=Caution())

    def reset(self) -> Any:
        return (
            blank() | calm() | {"turn": jnp.eye(2), "velocity": jnp.zeros(2), "pace": jnp.zeros(())}
        )

    def step(self, memory: Any, signals: dict[str, Any], applied: dict[str, Any]) -> Any:
        board = board_of(signals)
        memory, velocity = followed(memory, signals, self.interval)
        at, velocity = board.in_tiles(signals["ball"]), velocity / board.tile
        tile = board.tile_at(at)
        tiles, steps = board.ahead(tile, LOOK_AHEAD)
        bends = turned(heading_turn(steps[0]), steps)[:, 1]
        north = jnp.sum(bends * 0.4 ** np.arange(LOOK_AHEAD)) >= 0
        turn = heading_turn(steps[0], jnp.where(north, 1.0, -1.0))
        probes = jnp.concatenate(
            [
                tiles + steps,
                tiles[:3] + 2 * steps[:3],
                tile + jnp.stack([turn[1], -turn[1], -turn[0]]),
            ]
        )
        slope = ROLLING * self.gravity / board.tile
        # On a large board a decision changes the pull only a little, and on a small one a lot.
        sluggish = 1 / (1 + slope * self.top_rate * self.interval)
        memory, wary = slowed(memory, board, tile, self.interval, self.caution)
        haste = 1 + wary * sluggish
        velocity, slope = haste * velocity, haste**2 * slope
        pace = memory["pace"] + 0.15 * (jnp.sum(velocity * steps[0]) - memory["pace"])
        motion = turned(
            turn, jnp.stack([at - tile, velocity / 2, 2 * jnp.tanh(slope * signals["tilt"] / 4)])
        )
        extras = jnp.stack([velocity - memory["velocity"], applied["tilt_rates"] / self.top_rate])
        vector = [
            motion,
            motion * sluggish,
            turned(turn, extras) * (1 - sluggish),
            turned(turn, steps[1:]),
            board.look_up(board.ground, probes.T).astype(jnp.float32),
            jnp.stack([sluggish, board.wall, jnp.tanh(2 * pace), jnp.abs(tile % 2).sum()]),
        ]
        memory |= {"turn": turn, "velocity": velocity, "pace": pace}
        return memory, jnp.concatenate(vector, axis=None)

    def turn(self, memory: Any) -> Any:
        return memory["turn"]


def route_ahead(problem: poise.Problem, teacher: Any) -> RouteAhead:
    rig = problem.rig
    return RouteAhead(rig.decision_period, rig.values["gravity"], rig.limits("tilt_rates")[1])


class NextWaypoint(poise.Features):
    """The seven published inputs. The route is planned once, at the start."""

    interval: float = poise.static()

    def reset(self) -> Any:
        return blank() | {"waypoint": jnp.zeros(2)}

    def step(self, memory: Any, signals: dict[str, Any], applied: dict[str, Any]) -> Any:
        board = board_of(signals)
        at = board.in_tiles(signals["ball"])
        waypoint = jnp.where(memory["started"], memory["waypoint"], board.tile_at(at))
        waypoint = next_waypoint(board, signals["ball"], waypoint)
        memory, velocity = followed(memory, signals, self.interval)
        way = (waypoint - at) / jnp.sqrt(jnp.sum((waypoint - at) ** 2) + 1e-6)
        vector = jnp.concatenate([way, velocity / board.tile, jnp.zeros(1), signals["tilt"]])
        return memory | {"waypoint": waypoint}, vector
