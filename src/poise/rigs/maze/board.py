"""Between places on the board, in metres from its middle, and the maze's tiles."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from poise.rigs.maze.layout import STEPS

_STEPS = np.float32([*STEPS, (0, 0)])


class Board(NamedTuple):
    """The middles of tiles are one `tile` apart, whatever the walls' thickness."""

    tile: Any
    wall: Any
    """The width of an even column or row, in tiles. An odd one is 2 less this."""
    ground: Any
    distance: Any
    step: Any

    def in_tiles(self, place: Any) -> Any:
        return place / self.tile + (np.float32(self.ground.shape) - 1) / 2

    def in_metres(self, tiles: Any) -> Any:
        return (tiles - (np.float32(self.ground.shape) - 1) / 2) * self.tile

    def tile_at(self, at: Any) -> Any:
        """The indices, as floats, of the tile at a place that is given in tiles."""
        even = 2 * jnp.floor(at / 2 + 0.5)
        return jnp.where(jnp.abs(at - even) <= self.wall / 2, even, even + jnp.sign(at - even))

    def look_up(self, table: Any, tile: Any) -> Any:
        """`tile` may have further axes after its first. Beyond the board, the edge goes on."""
        x, y = (jnp.clip(tile[k], 0, table.shape[k] - 1).astype(jnp.int32) for k in (0, 1))
        return table[x, y]

    def onwards(self, tile: Any) -> Any:
        """The step from a tile towards the exit; zero at the exit."""
        return jnp.asarray(_STEPS)[self.look_up(self.step, tile).astype(jnp.int32)]

    def ahead(self, tile: Any, count: int) -> tuple[Any, Any]:
        """The route's next tiles, and the steps that lead to them."""
        tiles, steps = [], []
        for _ in range(count):
            steps.append(self.onwards(tile))
            tiles.append(tile := tile + steps[-1])
        return jnp.stack(tiles), jnp.stack(steps)

    def remaining(self, place: Any) -> Any:
        """Tiles along the route to the exit, with their fraction."""
        at = self.in_tiles(place)
        tile = self.tile_at(at)
        return self.look_up(self.distance, tile) - jnp.sum((at - tile) * self.onwards(tile))
