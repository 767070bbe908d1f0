import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from exports import needs
from libraries import made_up_signals, quickly_exported
from twins import needs_gl

import poise
from poise.api.controllers import maker
from poise.api.loading import describe
from poise.core.random import episode_seeds
from poise.export.c_library import CLibrary
from poise.export.c_source import CSource
from poise.export.lowering import lower
from poise.export.manifest import manifest_for
from poise.export.vectors import Recording
from poise.rigs.maze import Maze, TiltTable
from poise.rigs.maze.layout import WALL, generated
from poise.rigs.maze.planning import tables_of
from poise.rigs.maze.reading import parsed
from poise.runtime import load

pytestmark = pytest.mark.usefixtures("unoptimised")

CORRIDOR = "#########\n#S.....G#\n#########"


def rolled(rig, state, tilts):
    return jax.lax.scan(
        lambda now, tilt: (rig.step(now, tilt),) * 2, rig.State.filled(state), tilts
    )[1]


@pytest.mark.parametrize(
    "board",
    [
        {"wall_thickness": 0.02, "ball_radius": 0.05, "restitution": 1.0},
        {"wall_thickness": 0.4, "ball_radius": 0.7, "restitution": 0.5, "wall_friction": 0.4},
    ],
)
def test_a_fast_ball_never_passes_through_a_wall(board):
    generator = np.random.default_rng(0)
    layout = generated(generator, 4, 4, 0.5)
    tables = tables_of(layout, "bfs")

    @jax.jit
    @jax.vmap
    def places(velocity, tilts, rig=TiltTable(gravity=300, **board).with_tables(tables)):
        state = {"ball": rig.board.in_metres(jnp.array(layout.start)), "velocity": velocity}
        return rig.board.tile_at(rig.board.in_tiles(rolled(rig, state, tilts).ball))

    tilts = generator.uniform(-0.6, 0.6, (64, 30, 2)).repeat(10, axis=1)
    tiles = np.int32(places(generator.normal(0, 500, (64, 2)), tilts))
    distances = tables["distance"][tiles[..., 0], tiles[..., 1]]
    assert not (layout.ground[tiles[..., 0], tiles[..., 1]] == WALL).any()
    assert np.abs(np.diff(distances)).max() <= 3
    assert len(np.unique(distances)) > 8


def test_the_ball_rolls_as_published_and_stops_at_the_wall():
    rig = TiltTable(rolling_resistance=0).with_tables(tables_of(parsed(CORRIDOR, ""), "bfs"))
    states = rolled(rig, {"ball": [-3, 0]}, np.tile([0.1, 0], (300, 1)))
    assert states.velocity[49, 0] == pytest.approx(9.81 * np.sin(0.1) / 1.4, rel=1e-3)
    assert states.ball[-1] == pytest.approx([3.5 - 0.125, 0], abs=1e-4)


class Knocked(Maze):
    """After two seconds the ball is suddenly in the middle, wherever that is on its route."""

    def disturb(self, rig, state, time, random):
        return state.replace(ball=jnp.where(jnp.abs(time - 2) < 0.01, 0.0, state.ball))


def test_a_ball_knocked_off_its_route_gets_a_new_one():
    policy = maker(describe("maze"), poise.load_problem("maze"), "pretrained")()
    (result,) = poise.evaluate("maze", policy, task=Knocked, episodes=32).results
    assert result.successes == 32


def test_a_ball_on_long_straights_does_not_swing_past_their_doors_for_ever():
    rows = ["#" * 33]
    for door in (19, 7, 25, 13):
        rows += ["#" + " " * 31 + "#", "#" * door + " " + "#" * (32 - door)]
    rows[1], rows[-1] = "#S" + rows[1][2:], "#" * 33
    rows[-2] = "#G" + rows[-2][2:]
    Path("comb.txt").write_text("\n".join(rows))
    settings = {"maze": "comb.txt", "wall_thickness": 0.133}
    assert (
        poise.evaluate("maze", "pretrained", episodes=8, settings=settings).results[0].successes
        == 8
    )


def test_the_end_to_end_policy_solves_new_mazes():
    (result,) = poise.evaluate("maze", "pretrained:end-to-end", episodes=8).results
    assert result.successes == 8
    assert result.metrics["time_to_exit"] < 45


class Erring(poise.Controller):
    """Swings about the start, or heads south, or does nothing."""

    swing: float
    south: float

    def reset(self):
        return jnp.array([-3.0, 0.0])

    def step(self, memory, signals, applied):
        (last, time), east = memory, signals["ball"][0]
        push = self.swing * (-1.5 + 1.2 * jnp.sin(time) - east - 10 * (east - last))
        rates = jnp.array([push, -self.south]) - 4 * signals["tilt"]
        return jnp.array([east, time + 0.1]), {"tilt_rates": rates}


def test_failures_are_sorted_and_count_at_a_limit_that_grows_with_the_route(short_films):
    Path("m.txt").write_text("#########\n#S.....G#\n#O#######\n#########")
    controllers = {
        "still": Erring(0.0, 0.0),
        "swinging": Erring(0.3, 0.0),
        "south": Erring(0.0, 1.0),
    }
    settings = {"maze": "m.txt", "time_limit": 12, "covered_route": 2}
    results = poise.evaluate(
        "maze", controllers, episodes=4, settings=settings, out="report"
    ).results
    assert [[one.metrics[kind] for kind in ("stalls", "loops", "falls")] for one in results] == (
        4 * np.eye(3)
    ).tolist()
    assert [one.metrics["time_to_exit"] for one in results] == [12 + 2 * 4] * 3
    assert "fell into a hole in 4" in results[2].misses
    assert Path("report/paths.png").exists()


def test_the_mazes_of_training_are_not_those_of_evaluation():
    simulator = poise.load_problem("maze").simulator
    tried, trained = (
        {maze.tobytes() for maze in simulator.tables_for(episode_seeds(0, purpose, 200))["ground"]}
        for purpose in ("evaluation", "tables of hierarchical")
    )
    assert len(tried) == len(trained) == 200
    assert not tried & trained


def test_the_ball_is_taken_to_its_target_on_the_bare_plate():
    (result,) = poise.evaluate("maze", "pretrained", task="target", episodes=32).results
    assert (result.metrics["return"] >= 990, result.metrics["falls"]) == (True, 0)


def test_an_export_has_the_chosen_maze_built_in(cli):
    status, _, errors = cli("export", "maze", "pretrained", "--to", "onnx", "--out", "none")
    assert (status, "--set maze=FILE" in errors) == (2, True)
    settings = {"maze_number": 3, "cells": 4, "time_limit": 40}
    quickly_exported("maze", "pretrained", to="onnx", out="bundle", settings=settings)
    assert list(load("bundle").manifest["signals"]) == ["ball", "tilt", "goal"]
    with pytest.raises(poise.InputError, match="another briefing"):
        poise.evaluate("maze", "bundle", settings=settings | {"maze_number": 4})


@needs("cc")
def test_the_end_to_end_policy_is_the_same_in_c():
    problem = poise.load_problem("maze", settings={"maze_number": 3, "cells": 4})
    policy = maker(describe("maze"), problem, "pretrained:end-to-end")()
    with made_up_signals(3):
        recording, graph = Recording(problem, policy), lower(problem, policy)
    manifest = manifest_for(
        problem, graph, recording, {"rig": "", "controller": "", "delay_margin": None}
    )
    assert CLibrary(manifest, CSource(graph, manifest, "it").files).self_test()


@needs_gl
def test_the_policy_solves_the_twin(cli):
    status, output, _ = cli("evaluate", "maze", "pretrained", "--twin", "--episodes", 3, "--json")
    (result,) = json.loads(output)["results"]
    assert (status, result["scenario"], result["successes"]) == (0, "real", 3)
