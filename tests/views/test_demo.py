"""The demo's loop, with no page."""

import json
import math
from pathlib import Path

import jax
import numpy as np
import pytest
from toys import Cart, Park

import poise
from poise.api.demonstrating import load_player
from poise.core.compiling import CompileClock
from poise.core.random import episode_seeds
from poise.core.rollout import episode
from poise.views.demo import dials
from poise.views.demo.charts import thinned
from poise.views.demo.solids import MESHES, outer_points, scene_of

pytestmark = pytest.mark.usefixtures("unoptimised")


def spring(position, target):
    return 0.5 * (target - position)


class HostSpring:
    def reset(self):
        pass

    def step(self, position, target):
        return spring(position, target)


class Brittle:
    """Raises at the fourth step of an episode."""

    def reset(self):
        self.steps = 0

    def step(self):
        self.steps += 1
        return 1 / (4 - self.steps)


def playing(*controllers, rig=Cart, task=Park, **options):
    player = load_player(rig, *controllers, task=task, **options)[1]
    player.run(0)
    return player


def column(player, channel):
    return player.session.record.recent()[1][channel][:, 0]


def switch(player, name):
    player.choose(name)
    player.run(0)


def test_it_gives_the_episode_that_the_rollout_gives_however_the_steps_are_split():
    player = playing("lqg", settings={"vary.mass": 0, "target": 0.2})
    for steps in (1, 7, 92):
        player.run(steps)
    problem, seeds = player.session.problem, episode_seeds(0, "demo 1", 1)
    controller, seed = Park.baselines["lqg"](problem), (seeds[0][0], seeds[1][0])
    trace = jax.device_get(jax.jit(episode)(problem.simulator, controller, seed, 0))
    assert column(player, "command force") == pytest.approx(
        trace.steps.command["force"][:100], abs=1e-4
    )
    assert player.summary().mean_reward == pytest.approx(trace.reward[:100].mean(), abs=1e-4)


def test_plain_python_gives_the_commands_that_its_compiled_twin_gives():
    players = playing(spring), playing(HostSpring())
    for player in players:
        player.session.hold("target", 0, 0.4)
        player.run(30)
    compiled, hosted = (column(player, "command force") for player in players)
    assert hosted == pytest.approx(compiled, abs=1e-6)
    assert np.ptp(compiled) > 0.05


def test_no_control_compiles_anything_and_each_reaches_the_plant():
    player = playing("manual", "lqg")
    session = player.session
    for name in ("lqg", "manual"):
        switch(player, name)
        player.run(1)
    with CompileClock() as clock:
        for dial in session.dials:
            for value in (dial.high, dial.low):
                session.change({dial.name: value})
                player.run(1)
        session.randomise()
        session.limit_time(True)
        session.hold("target", 0, 0.7)
        session.kick(1.0)
        switch(player, "lqg")
        player.run(2)
        assert column(player, "signal target")[-1] == pytest.approx(0.7)
        session.restore()
        switch(player, "manual")
        player.begin(new=True)
        session.change({"mass": "2x", "position.noise": 0, "delay": 0.5})
        player.manual.give({"force": 100.0})
        player.run(21)
    assert clock.seconds == 0
    # The command is cut to 4 N. On 2 kg that moves the cart 1 m in 1 s, which is read 0.5 s late.
    true, read = (column(player, f"{kind} position")[-21:] for kind in ("state", "signal"))
    assert (true[-1] - true[0], read[-1] - true[0]) == pytest.approx((1.0, 0.25), abs=1e-4)
    assert column(player, "signal target")[-1] == 0


@pytest.fixture(scope="module")
def shared():
    return playing("manual")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"mass": -1, "load": 1}, "above 0"),
        ({"load": 1, "masss": 1}, "Did you mean 'mass'"),
        ({"duration": 3}, "Use --set"),
        ({"force.lag": 0.1}, "Use --set"),
        ({"vary.mass": 0.1}, "Use --set"),
        ({"delay": 30}, "more delay"),
        ({"target": 7}, "outside the limits"),
    ],
)
def test_a_change_that_cannot_be_made_is_explained_and_changes_nothing(shared, settings, words):
    player, before, steps = shared, shared.session.values, shared.session.record.steps
    player.ask(lambda: player.session.change(settings))
    player.turn(0.1)
    assert words in player.message
    assert player.session.values == before
    assert player.session.record.steps == steps + 2


def test_it_keeps_to_the_clock_and_draws_between_decisions():
    player = playing("manual")
    session = player.session
    session.kick(1.0, "speed")
    start, speed = session.state().position, session.kicks["speed"]["speed"]
    player.speed = 0.25
    for _ in range(9):
        player.turn(0.03)
    assert session.record.steps == math.ceil(9 * 0.03 * 0.25 / 0.05)
    assert session.state(player.lead).position == pytest.approx(start + speed * 0.0675, abs=1e-6)
    player.step()
    player.turn(1.0)
    assert (player.paused, session.record.steps) == (True, 3)
    player.paused, player.speed = False, 1.0
    player.turn(60.0)  # as after a laptop's sleep
    assert session.record.steps == 3 + 5


def test_reset_repeats_an_episode_and_an_ended_one_is_followed_by_a_new_one():
    player = playing("manual")
    session = player.session
    first = session.state().position
    session.kick(100.0, "speed")
    player.turn(0.25)
    assert session.ending == "failed"
    player.begin(new=False)
    assert session.state().position == first
    session.kick(math.nan)
    player.turn(0.25)
    assert session.ending == "diverged"
    player.turn(1.0)
    assert (session.ending, session.state().position == first) == (None, False)
    player.run(200)
    assert session.time == pytest.approx(10)
    session.limit_time(True)
    player.run(1 + 120)
    assert player.summary().endings == {"failed": 1, "diverged": 1, "timed out": 2}
    json.dumps(player.summary().as_json(), allow_nan=False)


def test_a_controller_that_cannot_be_made_leaves_the_last_in_charge():
    player = playing("manual", {"typo": lambda positon: 0.0})
    switch(player, "typo")
    player.turn(0.1)
    assert "Did you mean 'position'" in player.message
    assert (player.current, player.paused, player.session.record.steps) == ("manual", False, 2)


def test_a_new_controller_finds_an_actuator_that_counts_at_home_and_decides_in_step():
    class Stepped(Cart):
        control_period = 0.2
        force = poise.Actuator("N", limit=1, mode="increment", travel=(-4, 4))

    class Fast(HostSpring):
        period = 0.05

    player = playing(Fast(), "manual", spring, rig=Stepped)
    player.run(3)
    pushed = float(player.session.world.drives["force"]["position"])
    switch(player, "manual")
    player.run(1)
    world = player.session.world
    assert (world.tick, world.drives["force"]["position"]) == (8, pushed) != (8, 0)
    switch(player, "spring")
    assert player.session.world.drives["force"]["position"] == 0


def test_a_policy_shows_the_picture_that_its_network_gets():
    class Dot(poise.Features):
        def step(self, memory, signals, applied):
            return memory, signals["position"][None]

        def image(self, memory, signals):
            return np.eye(4, dtype=np.float32)[..., None] * signals["target"]

    plan = poise.PolicyPlan(features=lambda problem, teacher: Dot(), convolutions=((1, 2, 2),))
    player = playing(plan.build(poise.Problem(Cart(), Park()), None, np.random.default_rng(0)))
    player.session.hold("target", 0, 0.2)
    player.run(1)
    assert player.session.driver.image()[..., 0] == pytest.approx(0.2 * np.eye(4))


def test_headless_prints_a_summary_and_says_where_a_controller_raised(cli, root):
    rig = root / "examples/ball_and_beam.py"
    status, output, _ = cli("demo", rig, "manual", "--headless", 40, "--json", "--seed", 1)
    summary = json.loads(output)
    assert (status, summary["steps"], summary["error"]) == (0, 40, None)
    assert summary["simulated_seconds"] == pytest.approx(0.8)
    assert summary["rms_errors"]["target"] > 0
    Path("mine.py").write_text(
        "class Mine:\n    def reset(self): pass\n    def step(self): return 1 / 0\n"
    )
    status, output, _ = cli("demo", rig, "mine.py:Mine", "--headless", 40)
    assert status == 1
    assert "mine.py, line 3: ZeroDivisionError" in output


def test_a_command_that_is_not_a_number_stops_its_controller():
    class Lost(HostSpring):
        def step(self):
            return math.nan

    summary = poise.api.demo(Cart, Lost(), task=Park, headless=10)
    assert (summary.steps, summary.error) == (0, "Lost stopped: the command force was nan.")
    assert poise.api.demo(Cart, Brittle(), task=Park, headless=10).steps == 3


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--headless", "0"], "at least 1"),
        (["--headless", "1e12"], "at most"),
        (["--headless", "2.5"], "whole number"),
        (["--port", "70000"], "at most 65535"),
        (["enrgy", "--headless", "1"], "Did you mean 'energy'"),
    ],
)
def test_bad_input_is_refused(cli, words, said):
    status, _, errors = cli("demo", "pendulum", *words)
    assert (status, said in errors) == (2, True)


def test_kicks_setpoints_and_sliders_follow_from_the_description():
    problem = poise.Problem(Cart(), Park())
    assert dials.setpoints(problem) == {"target": ("position", -1.0, 1.0)}
    assert dials.kicks(problem.rig, problem.task) == {"speed": {"speed": np.float32(5 / 6)}}
    spans = {one.name: (one.low, one.high) for one in dials.dials(problem)}
    assert spans.keys() == {"mass", "load", "delay", "position.noise", "force.limit"}
    assert (*spans["mass"], *spans["delay"]) == pytest.approx((0.6, 1.4, 0, 1))

    class Wrong(Park):
        def demo_kicks(self, rig):
            return {"shove": {"sped": 1}}

        def demo_setpoints(self, rig):
            return {"aim": ("position", 0, 1)}

    with pytest.raises(poise.InputError, match="Did you mean 'speed'"):
        dials.kicks(Cart(), Wrong())
    with pytest.raises(poise.InputError, match="no reference 'aim'"):
        dials.setpoints(poise.Problem(Cart(), Wrong()))


def test_thinning_a_plot_keeps_a_spike():
    values = np.zeros((4000, 1))
    values[1234], values[2345] = 5, -3
    times, thin = thinned(np.arange(4000) / 1000, values, 0.02)
    assert (len(times) <= 402, thin.max(), thin.min()) == (True, 5, -3)
    assert times[thin.argmax()] == pytest.approx(1.234, abs=0.02)
    assert (np.diff(times) > 0).all()


@pytest.mark.parametrize(
    ("mesh", "volume"), [("box", 1), ("ball", math.pi / 6), ("drum", math.pi / 4)]
)
def test_a_mesh_is_closed_and_faces_outwards(mesh, volume):
    vertices, faces = MESHES[mesh]
    assert np.linalg.det(vertices[faces]).sum() / 6 == pytest.approx(volume, rel=0.03)


@pytest.mark.parametrize(
    ("shape", "low", "high"),
    [
        (poise.Rod((0, 0), (2, 0), 0.1), (-0.1, -0.1, -0.1), (2.1, 0.1, 0.1)),
        (poise.Rod((0, 1), (0, 0), 0.1), (-0.1, -0.1, -0.1), (0.1, 0.1, 1.1)),
        (poise.Disc((0, 0, 0), 1, (0, -2, 0), thickness=0.5), (-1, 0, -1), (1, 0.5, 1)),
        (poise.Box((0, 0, 0), (4, 1, 2), math.pi / 2), (-1, -0.5, -2), (1, 0.5, 2)),
    ],
)
def test_a_shape_stands_where_it_was_put(shape, low, high):
    class Shown(Cart):
        def scene(self, state):
            return [shape, poise.Sphere((math.nan, 0), 1), poise.Tilt((1, 0, 1))]

    solids, tilt = scene_of(Shown(), "scene", None)
    points = outer_points(solids)
    assert [*points.min(axis=0), *points.max(axis=0)] == pytest.approx([*low, *high], abs=0.02)
    assert tilt[2] == pytest.approx(np.array([1, 0, 1]) / 2**0.5)


def test_a_flat_box_with_something_inside_is_clear():
    class Tank(Cart):
        def scene(self, state):
            return [poise.Box((0, 1), (1, 2)), poise.Box((0, 0.5), (0.9, 1))]

    assert [one.clear for one in scene_of(Tank(), "scene", None).solids] == [True, False]
