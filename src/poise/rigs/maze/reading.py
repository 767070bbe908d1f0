"""Mazes from text files: micromouse drawings, and plain grids of `#`."""

import functools
import re
import textwrap
from itertools import pairwise
from pathlib import Path

import numpy as np

import poise
from poise.rigs.maze.layout import HOLE, MAX_TILES, OPEN, WALL, Layout, Tile

MAX_BYTES = 4_000_000
_TOP_WALL = re.compile(r"\s*[o+.](-+[o+.]){1,}\s*$", re.IGNORECASE)
_GRID_ROW = re.compile(r"\t*[. sgeo]*#[#. sgeo]*$", re.IGNORECASE)
_POSTS = re.compile(r"\s*[o+]((-+| +)[o+]){2,}$", re.IGNORECASE)
_MARKS = "sge"


def _refusal(name: str, line: int, reason: str, character: int | None = None) -> poise.InputError:
    where = f", character {character}" if character else ""
    return poise.InputError(f"{name}, line {line}{where}: {reason}")


def _block(lines: list[str], first: int, last: int) -> tuple[list[tuple[int, str]], int]:
    """The numbered lines that are not empty, in lower case, and the indent taken off them."""
    block = textwrap.dedent("\n".join(lines[first : last + 1])).lower().split("\n")
    rows = [(first + 1 + k, text) for k, text in enumerate(block) if text]
    return rows, len(lines[first]) - len(block[0])


def _micromouse(name: str, rows: list[tuple[int, str]]) -> tuple[list[str], list[int]]:
    """The drawing as a grid of `#`, and the character at which each column stands."""
    posts = [k for k, character in enumerate(rows[0][1]) if character != "-"]
    ends = sorted({*posts, *(post + 1 for post in posts)})
    spans, grid = list(pairwise(ends)), []
    for index, (line, text) in enumerate(rows):
        if len(text) > ends[-1]:
            raise _refusal(name, line, "this line is longer than the top wall.")
        grid.append("")
        for column, (left, right) in enumerate(spans):
            drawn = text[left:right].strip()
            meanings = {
                (0, 0): {"o": "#", "+": "#", ".": "#", "": "#"},
                (0, 1): {"-" * (right - left): "#", "": " "},
                (1, 0): {"|": "#", "": " "},
                (1, 1): {mark: mark for mark in "sgeo"} | {"": " "},
            }[index % 2, column % 2]
            if drawn not in meanings:
                allowed = ", ".join(f"'{one}'" for one in meanings if one)
                reason = f"'{drawn}' stands where only {allowed} or a space can."
                raise _refusal(name, line, reason, left + 1)
            grid[-1] += meanings[drawn]
        if index % 2 and grid[-1][0] + grid[-1][-1] != "##":
            raise _refusal(name, line, "the outer wall is open here.")
    if len(rows) % 2 == 0:
        raise _refusal(name, rows[-1][0], "lines of posts and lines of cells must alternate.")
    return grid, [(left + right + 1) // 2 for left, right in spans]


def _plain(name: str, rows: list[tuple[int, str]]) -> tuple[list[str], list[int]]:
    width = max(len(text) for _, text in rows)
    for line, text in rows:
        if stray := re.search(r"[^#. sgeo]", text):
            reason = (
                f"{stray[0]!r} means nothing here. Use #, a space or '.', S, G, and O for a hole."
            )
            raise _refusal(name, line, reason, stray.start() + 1)
        if len(text) < width and not text.endswith("#") and text[-1] not in _MARKS:
            raise _refusal(name, line, "this line is shorter than the others.")
    return [text.ljust(width) for _, text in rows], list(range(1, width + 1))


def _grid_rows(lines: list[str]) -> list[int]:
    """The indices of the lines that belong to a plain grid.

    A row with a stray mark counts too, if it is about as wide as the first clean row and mostly
    wall. Otherwise a mistake in the top or bottom wall would pass for a title, and go unreported.
    """
    clean = [index for index, line in enumerate(lines) if _GRID_ROW.match(line)]
    if not clean:
        return []

    def is_spoilt_wall(line: str) -> bool:
        as_wide = abs(len(line) - len(lines[clean[0]])) <= 1
        return as_wide and line.count("#") > len(line.strip()) / 2

    return sorted({*clean, *(index for index, line in enumerate(lines) if is_spoilt_wall(line))})


def _require_closed_walls(name: str, lines: list[str], closed: list[int]) -> None:
    """Name the line, if a drawing's first or last line of posts is not among the `closed` ones."""
    posts = [index for index, line in enumerate(lines) if _POSTS.match(line)]
    for outer in posts[:1] + posts[-1:]:
        if outer not in closed:
            reason = "the outer wall is open here. Close it, and mark S and G."
            raise _refusal(name, outer + 1, reason)


def parsed(text: str, name: str) -> Layout:
    """Lines before and after the maze, such as a title, are passed over."""
    lines = [line.rstrip() for line in text.splitlines()]
    tops = [k for k, line in enumerate(lines) if _TOP_WALL.match(line)]
    found = tops or _grid_rows(lines)
    if len(found) < 2:
        _require_closed_walls(name, lines, tops)
        raise poise.InputError(
            f"{name} holds no whole maze. Draw it with # for walls, or as o---o and | with the "
            "outer wall closed."
        )
    rows, indent = _block(lines, found[0], found[-1])
    if len(rows) > MAX_TILES or max(len(row) for _, row in rows) > (4 if tops else 1) * MAX_TILES:
        raise poise.InputError(f"{name} is over {MAX_TILES:,} tiles on a side, the limit.")
    if tops and (after := lines[found[-1] + 1 :]) and after[0].lstrip().startswith("|"):
        raise _refusal(name, found[-1] + 2, "the maze goes on, and has no closed wall at its foot.")
    grid, characters = (_micromouse if tops else _plain)(name, rows)
    drawn = np.array([list(row) for row in reversed(grid)]).T
    places = [[indent + at for at in characters], [line for line, _ in reversed(rows)]]
    doors: list[Tile] = []
    if min(drawn.shape) < 2:
        raise poise.InputError(f"{name} is too small to be a maze.")
    rim = np.ones(drawn.shape, bool)
    rim[1:-1, 1:-1] = False
    if (drawn[rim] != "#").any():
        doors = _tiles(np.pad(rim & (drawn != "#") & (drawn != "o"), 1))
        drawn = np.pad(drawn, 1, constant_values="#")
        places = [[one[0], *one, one[-1]] for one in places]
    ground = np.select([drawn == "#", drawn == "o"], [WALL, HOLE], OPEN).astype(np.int8)
    starts, exits = _tiles(drawn == "s"), _tiles((drawn == "g") | (drawn == "e"))
    if len(starts) > 1:
        x, y = starts[1]
        raise _refusal(name, places[1][y], "this is a second start.", places[0][x])
    free = doors if len(doors) == 2 else _tiles(ground == OPEN)
    if len(free) < 2:
        raise poise.InputError(f"{name} has no room for a start and an exit.")
    start = starts[0] if starts else next((tile for tile in free if tile not in exits), free[0])
    if not exits and tops:  # the middle cells, as in the contests
        middles = [{count - 1 | 1, count | 1} for count in np.array(ground.shape) // 2]
        exits = [(int(x), int(y)) for x in sorted(middles[0]) for y in sorted(middles[1])]
    exits = exits or [next(tile for tile in reversed(free) if tile != start)]
    return Layout(ground, start, tuple(exits), name, bool(tops), 2 if tops else 1, places)


def _tiles(chosen: np.ndarray) -> list[Tile]:
    return [(x, y) for x, y in np.argwhere(chosen).tolist()]


@functools.lru_cache(8)
def _read(path: Path, name: str, *version: int) -> Layout:
    return parsed(path.read_text(encoding="utf-8-sig"), name)


def read_maze(file: str) -> Layout:
    try:
        about = (path := Path(file).resolve()).stat()
        if about.st_size > MAX_BYTES:
            raise poise.InputError(f"{file} is over {MAX_BYTES:,} bytes, the limit for a maze.")
        return _read(path, path.name, about.st_mtime_ns, about.st_size)
    except OSError as error:
        raise poise.InputError(f"Cannot read the maze {file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise poise.InputError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
