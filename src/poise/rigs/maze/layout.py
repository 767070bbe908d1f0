"""A maze as a grid of tiles, and a generator of them.

A tile is (column, row), from the south-west. In a maze of cells, tiles with two odd indices are the
cells, and the others are the walls, doors and posts between them.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import poise

Tile = tuple[int, int]
STEPS = ((1, 0), (0, 1), (-1, 0), (0, -1))
OPEN, WALL, HOLE = 0, 1, -1
MAX_TILES = 1_001
"""On a side."""


@dataclass(frozen=True, eq=False)
class Layout:
    ground: np.ndarray
    """OPEN, WALL or HOLE for each tile. The outermost are all walls."""
    start: Tile
    exits: tuple[Tile, ...]
    name: str = "the maze"
    thin: bool = False
    """Its walls are drawn as lines between cells."""
    unit: int = 2
    """Tiles to each of the columns and rows that a user counts."""
    places: Any = None
    """For a file: the character of each column, and the line of each row."""

    def where(self, tile: Tile) -> str:
        if self.places is None:
            return f"{self.name}, cell {(tile[0] + 1) // 2},{(tile[1] + 1) // 2}"
        return f"{self.name}, line {self.places[1][tile[1]]}, character {self.places[0][tile[0]]}"

    @property
    def has_cells(self) -> bool:
        odd = self.ground.shape[0] % 2 and self.ground.shape[1] % 2
        return bool(
            odd
            and (self.ground[::2, ::2] == WALL).all()
            and (self.ground[1::2, 1::2] != WALL).all()
        )

    def _tile(self, setting: str, text: str) -> Tile:
        parts, counts = (
            text.replace(",", " ").split(),
            [(n - 3) // self.unit + 1 for n in self.ground.shape],
        )
        if len(parts) != 2 or not all(
            p.isdecimal() and 1 <= int(p) <= n for p, n in zip(parts, counts, strict=True)
        ):
            raise poise.InputError(
                f"{setting} must be COLUMN,ROW, from 1,1 in the south-west to "
                f"{counts[0]},{counts[1]}, not '{text}'."
            )
        return 1 + self.unit * (int(parts[0]) - 1), 1 + self.unit * (int(parts[1]) - 1)

    def with_ends(self, start: str, exit: str) -> "Layout":
        """The same with the start and the exit that a user has typed, where they have."""
        moved = replace(
            self,
            start=self._tile("start_at", start) if start else self.start,
            exits=(self._tile("exit_at", exit),) if exit else self.exits,
        )
        for what, tile in (("start", moved.start), ("exit", moved.exits[0])):
            if self.ground[tile] != OPEN:
                kind = "wall" if self.ground[tile] == WALL else "hole"
                raise poise.InputError(f"{self.where(tile)}: the {what} is in a {kind}.")
        return moved


def generated(
    generator: np.random.Generator, columns: int, rows: int, loops: float = 0.0
) -> Layout:
    """Carved depth first from a random cell, which is the start. The exit is another corner.

    Then the share `loops` of the dead ends are opened.
    """
    ground = np.full((2 * columns + 1, 2 * rows + 1), WALL, np.int8).tolist()
    start = (2 * int(generator.integers(columns)) + 1, 2 * int(generator.integers(rows)) + 1)
    chances = iter(generator.random(3 * columns * rows).tolist())

    def neighbours(x: int, y: int) -> list[Tile]:
        return [
            (a, b) for a, b in STEPS if 0 < x + 2 * a < 2 * columns and 0 < y + 2 * b < 2 * rows
        ]

    ground[start[0]][start[1]], trail = OPEN, [start]
    while trail:
        x, y = trail[-1]
        if ways := [(a, b) for a, b in neighbours(x, y) if ground[x + 2 * a][y + 2 * b]]:
            a, b = ways[int(next(chances) * len(ways))]
            ground[x + a][y + b] = ground[x + 2 * a][y + 2 * b] = OPEN
            trail.append((x + 2 * a, y + 2 * b))
        else:
            trail.pop()
    for x in range(1, 2 * columns, 2) if loops else ():
        for y in range(1, 2 * rows, 2):
            if sum(ground[x + a][y + b] for a, b in STEPS) == 3 and next(chances) < loops:
                ways = [(a, b) for a, b in neighbours(x, y) if ground[x + a][y + b]]
                a, b = ways[int(next(chances) * len(ways))]
                ground[x + a][y + b] = OPEN
    corners = [(x, y) for x in (1, 2 * columns - 1) for y in (1, 2 * rows - 1) if (x, y) != start]
    return Layout(np.array(ground, np.int8), start, (corners[generator.integers(len(corners))],))


def wall_runs(ground: np.ndarray) -> list[tuple[Tile, Tile]]:
    """The walls as few straight runs, each by its first and last tile."""
    runs: list[tuple[Tile, Tile]] = []
    walls, covered = ground == WALL, np.zeros(ground.shape, bool)
    for turned in (False, True):
        edges = np.diff(np.pad(np.int8(walls.T if turned else walls), ((0, 0), (1, 1))))
        for (line, first), (_, end) in zip(
            np.argwhere(edges > 0), np.argwhere(edges < 0), strict=True
        ):
            if turned and not covered[first:end, line].all():
                runs.append(((first, line), (end - 1, line)))
            elif not turned and end - first > 1:
                runs.append(((line, first), (line, end - 1)))
                covered[line, first:end] = True
    return runs
