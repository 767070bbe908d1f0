"""How the maze's policies are trained, and the tabletop board that they must also solve."""

import math
from typing import Any

import poise
from poise.rigs.maze.end_to_end import LocalGrid
from poise.rigs.maze.tracking import NextWaypoint, route_ahead

LOOPS = 0.7
"""The share of dead ends to open for routes of 22 tiles on average, as in the published mazes."""
_LEVEL = (-math.radians(0.1), math.radians(0.1))
TABLETOP: dict[str, Any] = {
    "tile": 0.02,
    "wall_thickness": 0.008,
    "ball_radius": 0.006,
    "mass": 0.007,
    "vary.mass": 0.2,
    "vary.friction": (0.1, 0.4),
    "vary.wall_friction": (0.1, 0.4),
    "vary.restitution": (0.2, 0.5),
    "vary.rolling_resistance": (0.001, 0.003),
    "vary.servo_lag": (0.03, 0.06),
    "linkage_ratio": 0.15,
    "vary.linkage_error": (-0.1, 0.1),
    "vary.level_error_x": _LEVEL,
    "vary.level_error_y": _LEVEL,
    "compliance": 0.05,
    "vary.ball.delay": (0.015, 0.03),
    "ball.noise": 0.0005,
}

_LARGE = {"wall_thickness": 1.0, "ball_radius": 0.125}
_BOARDS = (
    _LARGE,
    _LARGE,
    _LARGE,
    _LARGE | {"vary.wall_thickness": (0.1, 0.6)},
    TABLETOP | {"vary.tile": (0.015, 0.03), "vary.wall_thickness": (0.002, 0.012)},
    TABLETOP | {"vary.tile": (0.03, 0.3), "vary.wall_thickness": (0.004, 0.03)},
)
_SHORT = {"time_limit": 40.0}
_VARIED = _SHORT | {"loops": LOOPS, "holes": 0.3, "variety": True}

_HIERARCHICAL = [
    poise.Clone(
        name="primed",
        teacher="astar-pd",
        policy=poise.PolicyPlan(features=route_ahead, width=64, normalise=False),
        steps=130_000,
        horizon=32,
        noise=0.3,
        validations=1,
        settings=_VARIED,
        cases=_BOARDS,
    ),
    poise.Ppo(
        name="hierarchical",
        steps=2_840_000,
        horizon=32,
        minibatch=1024,
        noise=0.5,
        learning_rate=2e-3,
        critic_width=64,
        discount=0.98,
        smoothing=0.9,
        caution=0.0,
        validations=3,
        settings=_VARIED,
        cases=_BOARDS,
    ),
]

_END_TO_END = poise.PolicyPlan(
    features=lambda problem, teacher: LocalGrid(problem.rig.decision_period),
    convolutions=((8, 4, 2), (16, 3, 2)),
    width=128,
    layers=1,
    activation="elu",
    memory=64,
    direct=False,
)
_UNPLANNED = poise.Ppo(
    name="end-to-end",
    steps=1_000_000,
    horizon=32,
    sequence=8,
    minibatch=2048,
    epochs=2,
    noise=0.35,
    learning_rate=3e-4,
    orthogonal=True,
    critic_width=64,
    discount=0.99,
    smoothing=0.9,
    validations=3,
)

RECIPES = {
    "default": _HIERARCHICAL,
    "published": [
        poise.Ppo(
            name="waypoints",
            policy=poise.PolicyPlan(
                features=lambda problem, teacher: NextWaypoint(problem.rig.decision_period),
                width=64,
                direct=False,
            ),
            steps=6_000_000,
            noise=0.7,
            learning_rate=1e-3,
            critic_width=64,
            discount=0.99,
            caution=0.0,
            validations=3,
            settings={"rewards": "waypoints", "loops": LOOPS},
        )
    ],
    "end-to-end": [
        *(stage.replace({"only_teaches": True}) for stage in _HIERARCHICAL),
        poise.Clone(
            name="pupil",
            policy=_END_TO_END,
            steps=600_000,
            horizon=32,
            sequence=8,
            keep=4,
            epochs=1,
            noise=0.3,
            learning_rate=3e-3,
            orthogonal=True,
            validations=1,
        ),
        _UNPLANNED,
    ],
    "end-to-end-ppo": [
        _UNPLANNED.replace(
            {"policy": _END_TO_END, "steps": 2_000_000, "noise": 0.7, "learning_rate": 1e-3}
        )
    ],
    "scratch": None,
}
