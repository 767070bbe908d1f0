import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import shortest_path

import poise
from poise.rigs.maze.layout import HOLE, OPEN, WALL, generated, wall_runs
from poise.rigs.maze.planning import PLANNERS, planned, route, tables_of, with_holes
from poise.rigs.maze.reading import parsed, read_maze

MOUSE = """\
o---o---o---o---o
|               |
o   o---o---o   o
|   |       |   |
o   o   o   o   o
|   |           |
o   o---o---o---o
|               |
o---o---o---o---o
"""
GRID = "#######\n#S..#G#\n###.#.#\n#O....#\n#######\n"


@st.composite
def mazes(draw):
    generator = np.random.default_rng(draw(st.integers(0, 999)))
    return generated(
        generator,
        draw(st.integers(2, 6)),
        draw(st.integers(2, 6)),
        draw(st.sampled_from([0, 0.5, 1])),
    )


def drawn(layout, mouse, post="o", dashes=3):
    rows = []
    for y in reversed(range(layout.ground.shape[1])):
        rows.append("")
        for x, wall in enumerate(layout.ground[:, y] == WALL):
            mark = "S" if (x, y) == layout.start else "G" if (x, y) in layout.exits else " "
            if not mouse:
                rows[-1] += "#" if wall else mark
            elif x % 2:
                rows[-1] += "-" * dashes if wall else mark.center(dashes)
            else:
                rows[-1] += post if y % 2 == 0 else "|" if wall else " "
    return rows


@given(mazes())
def test_both_planners_give_the_shortest_way_from_every_tile(layout):
    free = np.argwhere(layout.ground == OPEN)
    beside = np.abs(free[:, None] - free).sum(axis=2) == 1
    wanted = shortest_path(beside, indices=free.tolist().index(list(layout.exits[0])))
    for planner in PLANNERS:
        distance, step = planned(layout, planner)
        assert np.array_equal(distance[tuple(free.T)], wanted)
        assert [len(route(step, tuple(tile))) - 1 for tile in free] == wanted.tolist()
    covered = np.zeros(layout.ground.shape, bool)
    for (left, low), (right, high) in wall_runs(layout.ground):
        covered[left : right + 1, low : high + 1] = True
    assert np.array_equal(covered, layout.ground == WALL)


def test_routes_are_as_long_as_published_with_loops_and_twice_that_without():
    generator, loops = (
        np.random.default_rng(0),
        poise.load_problem("maze").task.suites["loops"].settings["loops"],
    )
    plain, looped = (
        [generated(generator, 7, 7, share) for _ in range(400)] for share in (0, loops)
    )
    lengths = [
        np.mean([planned(one, "bfs")[0][one.start] for one in each]) for each in (plain, looped)
    ]
    assert 20 <= lengths[1] <= 24
    assert 40 <= lengths[0] <= 48
    assert {int(np.sum(one.ground == OPEN)) for one in plain} == {2 * 49 - 1}


@given(
    mazes(),
    st.booleans(),
    st.sampled_from("o+"),
    st.integers(1, 4),
    st.sampled_from(["\n", "\r\n", "  \n", "\n\n"]),
    st.sampled_from(["", "  ", "\t"]),
    st.sampled_from(["", "# Contest of 1987\n\n"]),
    st.sampled_from([str.lower, str.upper]),
)
def test_a_maze_reads_back_however_it_is_saved(
    layout, mouse, post, dashes, end, indent, title, case
):
    rows = [indent + row for row in drawn(layout, mouse, post, dashes)]
    found = parsed(case(title + end.join(rows) + end + title), "m.txt")
    assert np.array_equal(found.ground, layout.ground)
    assert (found.start, found.exits, found.thin) == (layout.start, layout.exits, mouse)


@given(
    st.sampled_from([MOUSE, GRID]),
    st.lists(st.tuples(st.integers(0, 160), st.text("#o-| \nSGx", max_size=2)), max_size=3),
)
def test_a_damaged_file_is_a_maze_or_an_input_error(text, edits):
    for at, new in edits:
        text = text[:at] + new + text[at + 1 :]
    try:
        tables = tables_of(parsed(text, "m.txt").with_ends("", ""), "astar")
    except poise.InputError as error:
        assert "m.txt" in str(error)
    else:
        assert tables["distance"][tuple(tables["ends"][1])] == 0


def test_a_contest_maze_runs_from_the_south_west_to_the_middle_four():
    layout = parsed(MOUSE, "m.txt")
    assert (layout.start, layout.exits) == ((1, 1), ((3, 3), (3, 5), (5, 3), (5, 5)))
    moved = layout.with_ends("4,1", "1, 4")
    assert (moved.start, moved.exits) == ((7, 1), ((1, 7),))


def test_two_doors_in_the_rim_are_the_start_and_the_exit_and_a_route_avoids_holes():
    layout = parsed("#####\n    #\n# O #\n#    \n#####", "m.txt")
    assert (layout.start, layout.exits, layout.ground[3, 3]) == ((1, 4), ((5, 2),), HOLE)
    assert len(route(planned(layout, "astar")[1], layout.start)) == 7
    generator = np.random.default_rng(0)
    plain = generated(generator, 7, 7, 0.7)
    holed = with_holes(plain, generator, 1.0, "astar")
    assert (holed.ground == HOLE).sum() > 20
    assert planned(holed, "bfs")[0][plain.start] == planned(plain, "bfs")[0][plain.start]


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        (GRID.replace("###.", "####"), {}, "m.txt, line 2, character 2: no route"),
        (GRID, {"start_at": "1,2"}, "m.txt, line 3, character 2: the start is in a wall"),
        (GRID, {"exit_at": "9,9"}, "exit_at must be COLUMN,ROW, from 1,1 in the south-west to 5,3"),
        (GRID, {"ball_radius": 0.5}, "line 2, character 2: the ball is 1 m wide"),
        (
            MOUSE,
            {"board_size": 0.2, "wall_thickness": 0.04, "ball_radius": 0.006},
            "corridor, like all others, 0.01 m",
        ),
        ("######\n#S..G#\n######", {"wall_thickness": 0.1}, "wall_thickness cannot be set"),
        (GRID.replace("O", "x"), {}, "line 4, character 2: 'x' means nothing"),
        (GRID.replace("O", "S"), {}, "second start"),
        (GRID[:-8] + "#F#####", {}, "line 5, character 2: 'f' means nothing"),
        (MOUSE.replace("o---", "o   ", 1), {}, "line 1: the outer wall is open"),
        (MOUSE.replace("|   |       |   |", "|   |       |"), {}, "line 4: the outer wall is open"),
        (MOUSE[:-18], {}, "m.txt"),
        ("", {}, "holds no whole maze"),
        (("#" * 1002 + "\n") * 3, {}, "over 1,001 tiles"),
    ],
)
def test_a_bad_maze_is_refused_with_its_place(text, settings, message):
    Path("m.txt").write_text(text)
    with pytest.raises(poise.InputError, match=message):
        poise.load_problem("maze", settings={"maze": "m.txt", **settings})


def test_a_large_maze_needs_no_recursion_and_a_byte_order_mark_is_passed_over():
    layout = generated(np.random.default_rng(0), 100, 100)
    Path("m.txt").write_text("\n".join(drawn(layout, mouse=True)), "utf-8-sig")
    assert tables_of(read_maze("m.txt"), "astar")["distance"].max() > sys.getrecursionlimit()


def test_a_maze_of_300_cells_a_side_is_within_the_limits_of_an_episode():
    problem = poise.load_problem("maze", settings={"cells": 300})
    assert 90_000 < problem.task.duration <= 100_000


def test_a_settings_file_finds_the_maze_beside_it(root):
    shutil.copytree(root / "examples", "mine")
    Path("mine/board.toml").write_text('maze = "maze.txt"')
    assert poise.load_problem("maze", config="mine/board.toml").task.maze == "mine/maze.txt"
