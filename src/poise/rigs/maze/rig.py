"""The table's physics: servos, a rolling ball, walls and corners."""

import math
from itertools import pairwise
from typing import Any

import jax.numpy as jnp
import numpy as np

import poise
from poise.rigs.maze.board import Board
from poise.rigs.maze.layout import HOLE, wall_runs
from poise.rigs.maze.planning import route

MAX_TILT = math.radians(36)
ROLLING = 5 / 7
"""The share of a slope's pull that speeds a solid ball up."""
LOOK_AHEAD = 6
"""The steps of the route that a learned tracker sees."""
_MICROMOUSE_WALL = 2 * 12 / 180


class TiltTable(poise.Rig):
    """A plate tilts about two axes, and a ball rolls on it between walls."""

    tile: float = poise.parameter(1.0, "m", low=1e-4)
    """Half the distance from one cell to the next."""
    board_size: Any = poise.parameter(None, "m", low=1e-3)
    """Between the middles of the west and the east wall. If given, it sets the tile."""
    wall_thickness: Any = poise.parameter(None, "m", low=1e-5)
    """By default a whole tile, or as in the contests for a micromouse file."""
    ball_radius: Any = poise.parameter(None, "m", low=1e-5)
    """By default an eighth of a tile."""
    hole_size: float = poise.parameter(0.35, high=0.5)
    """A hole's radius, in tiles."""

    gravity: float = poise.parameter(9.81, "m/s^2")
    mass: float = poise.parameter(1.0, "kg")
    friction: float = poise.parameter(0.6)
    wall_friction: float = poise.parameter(0.0, low=0)
    restitution: float = poise.parameter(0.0, low=0, high=1)
    rolling_resistance: float = poise.parameter(0.001)

    servo_lag: float = poise.parameter(0.0, "s", low=0)
    linkage_ratio: float = poise.parameter(1.0, low=1e-3, high=1)
    """The servo's horn over the plate's arm: sin(tilt) = ratio * sin(servo)."""
    linkage_error: float = poise.parameter(0.0, low=-0.9)
    """The share by which the true ratio is larger."""
    level_error_x: float = poise.parameter(0.0, "rad")
    level_error_y: float = poise.parameter(0.0, "rad")
    compliance: float = poise.parameter(0.0, "rad/(N m)", low=0)
    """How far the ball's weight tips the plate. Only through this does its mass matter."""

    period = 0.02
    control_period = 0.1
    max_delay = 0.32
    twin = "poise.rigs.maze.twin:MazeTwin"
    view = "top"

    ball = poise.Sensor("m", noise=0.0, delay=0.0)
    tilt = poise.Sensor("rad")
    tilt_rates = poise.Actuator(
        "rad/s", limit=math.radians(12.5), shape=(2,), mode="rate", travel=(-MAX_TILT, MAX_TILT)
    )

    class State(poise.State):
        ball = poise.variable("m", shape=(2,))
        """On the board, east and north of its middle."""
        velocity = poise.variable("m/s", shape=(2,))
        spin = poise.variable("rad/s", shape=(3,))
        tilt = poise.variable("rad", shape=(2,))
        """As commanded, downhill towards east and north."""
        servos = poise.variable("rad", shape=(2,))
        waypoint = poise.variable("", shape=(2,))
        """The tile that the published tracker is heading for."""

    @property
    def board(self) -> Board:
        ground, distance, step = (self.tables[name] for name in ("ground", "distance", "step"))
        tile = self.tile if self.board_size is None else self.board_size / (ground.shape[0] - 1)
        usual = jnp.where(self.tables["thin"][0] > 0, _MICROMOUSE_WALL, 1.0)
        wall = usual if self.wall_thickness is None else self.wall_thickness / tile
        return Board(tile, wall, ground, distance, step)

    @property
    def radius(self) -> Any:
        return self.board.tile / 8 if self.ball_radius is None else self.ball_radius

    def true_tilt(self, state: State) -> Any:
        ratio = self.linkage_ratio * (1 + self.linkage_error)
        linked = jnp.arcsin(jnp.clip(ratio * jnp.sin(state.servos), -1, 1))
        sag = self.compliance * self.mass * self.gravity * state.ball
        return linked + sag + jnp.array([self.level_error_x, self.level_error_y])

    def _against_walls(self, ball: poise.Ball) -> poise.Ball:
        board = self.board
        at = board.in_tiles(ball.position[:2])
        tile = board.tile_at(at)
        around = board.look_up(self.tables["around"], tile).astype(jnp.int32)
        half = jnp.where(tile % 2 == 0, board.wall, 2 - board.wall) / 2

        def wall(x: Any, y: Any) -> Any:
            return (around >> (3 * x + y + 4).astype(jnp.int32)) & 1 > 0

        def touching(ball: poise.Ball, there: Any, normal: Any, distance: Any) -> poise.Ball:
            return ball.touching(
                jnp.array([*normal, 0.0]),
                jnp.where(there, distance * board.tile - ball.radius, 1e9),
                self.period,
                friction=self.wall_friction,
                restitution=self.restitution,
                bounces_from=0.5 * board.tile,
            )

        # So that it cannot get past what it has not been checked against.
        furthest = jnp.maximum((1 - board.wall / 2) * board.tile - ball.radius, 0.9 * ball.radius)
        speed = jnp.hypot(*ball.velocity[:2]) + 1e-20
        cut = jnp.minimum(furthest / (speed * self.period), 1.0)
        ball = ball._replace(velocity=ball.velocity * cut, spin=ball.spin * cut)

        side = jnp.where(at >= tile, 1.0, -1.0)
        corner = at - tile - side * half
        distance = jnp.hypot(*corner) + 1e-9
        juts = wall(*side) & ~wall(side[0], 0) & ~wall(0, side[1])
        ball = touching(ball, juts, corner / distance, distance)
        for axis in np.eye(2, dtype=np.float32):
            k = int(axis[1])
            inside = half[k] - jnp.abs(at - tile)[k] < ball.radius / board.tile
            way = jnp.where(
                inside & wall(*(side * axis)), side[k], jnp.where(ball.velocity[k] < 0, -1.0, 1.0)
            )
            ball = touching(ball, wall(*(way * axis)), -way * axis, half[k] - way * (at - tile)[k])
        return ball

    def step(self, state: State, tilt_rates: Any) -> State:  # type: ignore[override]
        """The plate turns so slowly that only its slope acts on the ball, and not its motion."""
        wanted = jnp.clip(tilt_rates / self.linkage_ratio, -math.pi / 2, math.pi / 2)
        follows = -jnp.expm1(-self.period / jnp.maximum(self.servo_lag, 1e-6))
        state = state.replace(
            tilt=tilt_rates, servos=state.servos + follows * (wanted - state.servos)
        )
        tilt = self.true_tilt(state)
        (east, north), (cos_east, cos_north) = jnp.sin(tilt), jnp.cos(tilt)
        pull = self.gravity * jnp.array([east * cos_north, north, -cos_east * cos_north])
        ball = poise.Ball(
            jnp.append(state.ball, 0.0),
            jnp.append(state.velocity, 0.0),
            state.spin,
            self.radius,
            0.4,
        ).pulled(pull, self.period)
        ball = ball.touching(
            np.float32([0, 0, 1]),
            0.0,
            self.period,
            friction=self.friction,
            rolling_resistance=self.rolling_resistance,
        )
        ball = self._against_walls(ball).moved(self.period)
        return state.replace(
            ball=ball.position[:2],
            velocity=ball.velocity[:2],
            spin=ball.spin,
            waypoint=next_waypoint(self.board, ball.position[:2], state.waypoint),
        )

    def _way(self, tile: Any, steps: float, colour: str, width: float) -> list[poise.Shape]:
        """The route from a tile, as far as that many steps."""
        board = self.board
        tiles = route(np.asarray(board.step[...]), tuple(np.int32(tile).tolist()), steps)
        way = np.pad(board.in_metres(np.array(tiles)), ((0, 0), (0, 1)))
        return [poise.Rod(*ends, width * board.tile, colour) for ends in pairwise(way)]

    def backdrop(self) -> list[poise.Shape]:
        board = self.board
        ground, size, wall = np.asarray(board.ground[...]), float(board.tile), float(board.wall)
        start, end = np.asarray(self.tables["ends"][...])

        def block(first: Any, last: Any, bottom: float, top: float, colour: str) -> poise.Box:
            first, last = np.array(first), np.array(last)
            low = first - np.where(first % 2, 2 - wall, wall) / 2
            high = last + np.where(last % 2, 2 - wall, wall) / 2
            centre = (*board.in_metres((low + high) / 2), (bottom + top) / 2)
            return poise.Box(centre, (*(high - low) * size, top - bottom), colour=colour)

        way, hole = self._way(start, math.inf, "sandybrown", 0.06), self.hole_size * size
        return [
            block((0, 0), np.subtract(ground.shape, 1), -0.3 * size, 0, "wheat"),
            *[block(end, end, 0, 0.02 * size, "limegreen")] * bool(way),
            *(
                block(*run, 0, max(2 * self.radius, 0.28 * size), "slategray")
                for run in wall_runs(ground)
            ),
            *(
                poise.Disc((*board.in_metres(tile), 0.01 * size), hole, colour="black")
                for tile in np.argwhere(ground == HOLE)
            ),
            *way,
        ]

    def scene(self, state: State) -> list[poise.Shape | poise.Tilt]:  # type: ignore[override]
        """With the stretch of route that trackers look at, wherever the ball has got to."""
        board, radius = self.board, 1.5 * self.radius
        tile = np.clip(np.round(board.in_tiles(state.ball)), 0, np.subtract(board.step.shape, 1))
        east, north = np.sin(state.servos) * self.linkage_ratio
        return [
            poise.Tilt((east, north, math.sqrt(max(1 - east**2 - north**2, 0.01)))),
            *self._way(np.nan_to_num(tile), LOOK_AHEAD, "dodgerblue", 0.09),
            poise.Sphere((*state.ball, radius), radius, "firebrick"),
        ]

    def trails(self, state: State) -> list[poise.Sphere]:
        return [poise.Sphere((*state.ball, 0), 0.0, "tomato")]


def next_waypoint(board: Board, place: Any, waypoint: Any) -> Any:
    """As published: the route's next tile, once the ball is within a tile of this one."""
    near = jnp.sum((board.in_tiles(place) - waypoint) ** 2) < 1
    return waypoint + near * board.onwards(waypoint)
