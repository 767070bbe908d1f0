"""What the policy without a planner sees."""

from typing import Any

import jax.numpy as jnp
import numpy as np

import poise
from poise.rigs.maze.layout import WALL
from poise.rigs.maze.tracking import blank, board_of, followed, heading_turn, turned

_SIDE, _PITCH = 20, 0.45
_OFFSETS = np.float32(np.indices((_SIDE, _SIDE)).T - (_SIDE - 1) / 2) * _PITCH
_CHANGES = 6


class LocalGrid(poise.Features):
    """The published inputs: the walls around the ball, the offset to the exit and within the tile,
    the tile's distance from the exit, the tilt and the velocity. There are no waypoints.

    The stack of past inputs has an entry for each change of tile, and not for each decision: the
    move, and whether the distance fell. All is turned so that it last fell towards the east.
    """

    interval: float = poise.static()

    def reset(self) -> Any:
        memory = {"tile": jnp.zeros(2), "distance": jnp.zeros(()), "turn": jnp.eye(2)}
        return blank() | memory | {"changes": jnp.zeros((_CHANGES, 3))}

    def step(self, memory: Any, signals: dict[str, Any], applied: dict[str, Any]) -> Any:
        board = board_of(signals)
        at = board.in_tiles(signals["ball"])
        tile = board.tile_at(at)
        distance = board.look_up(board.distance, tile).astype(jnp.float32)
        move, fell = jnp.sign(tile - memory["tile"]), jnp.sign(memory["distance"] - distance)
        changed = memory["started"] & (jnp.abs(move).sum() > 0)
        changes = jnp.concatenate([jnp.append(move, fell)[None], memory["changes"][:-1]])
        changes = jnp.where(changed, changes, memory["changes"])
        turn = jnp.where(
            changed & (jnp.abs(move * fell).sum() == 1), heading_turn(move * fell), memory["turn"]
        )
        memory, velocity = followed(memory, signals, self.interval)
        exit = board.in_tiles(signals["goal"]) - tile
        vectors = [exit / 10, at - tile, signals["tilt"] * 5, velocity / board.tile]
        vector = [
            turned(turn, jnp.stack(vectors)),
            turned(turn, changes[:, :2]),
            changes[:, 2],
            distance / 50,
        ]
        memory |= {"tile": tile, "distance": distance, "turn": turn, "changes": changes}
        return memory, jnp.concatenate(vector, axis=None)

    def image(self, memory: Any, signals: dict[str, Any]) -> Any:
        board = board_of(signals)
        points = board.in_tiles(signals["ball"]) + turned(memory["turn"].T, _OFFSETS)
        ground = board.look_up(board.ground, jnp.moveaxis(board.tile_at(points), -1, 0))
        return (ground == WALL).astype(jnp.float32)[..., None]

    def turn(self, memory: Any) -> Any:
        return memory["turn"]
