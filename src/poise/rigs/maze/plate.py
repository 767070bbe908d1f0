"""The two published tasks on a bare plate: keeping the ball on it, and taking it to a target."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np

import poise
from poise.rigs.maze.planning import ARRIVED
from poise.rigs.maze.rig import ROLLING
from poise.rigs.maze.tracking import blank, followed

_HALF_SIDE = 5


@functools.cache
def _bare() -> dict[str, np.ndarray]:
    nothing = np.zeros((2 * _HALF_SIDE,) * 2, np.int8)
    tables = dict.fromkeys(("ground", "around", "distance"), nothing) | {"step": nothing + ARRIVED}
    return tables | {"ends": np.zeros((2, 2), np.int32), "thin": np.zeros(1, np.float32)}


def shoves(rig: Any) -> dict[str, Any]:
    """Kicks of about the speed that a ball gains by rolling down a few tiles."""
    speed = (rig.gravity * rig.board.tile) ** 0.5
    return {"east": {"velocity": (speed, 0)}, "north": {"velocity": (0, speed)}}


class PlatePd(poise.Controller):
    """State feedback with three poles in one place, on an error that is cut short when large."""

    interval: float = poise.static()
    gravity: Any
    pole: Any
    reach: Any

    def reset(self) -> Any:
        return blank()

    def step(self, memory: Any, signals: dict[str, Any], applied: dict[str, Any]) -> Any:
        memory, velocity = followed(memory, signals, self.interval)
        error = jnp.clip(signals["goal"] - signals["ball"], -self.reach, self.reach)
        push = self.pole**3 * error - 3 * self.pole**2 * velocity
        rates = push / (ROLLING * self.gravity) - 3 * self.pole * signals["tilt"]
        return memory, {"tilt_rates": rates}


class PlateInputs(poise.Features):
    """As published: the tilt, the ball's place and velocity, and any offset to the target."""

    interval: float = poise.static()
    with_target: bool = poise.static()

    def reset(self) -> Any:
        return blank()

    def step(self, memory: Any, signals: dict[str, Any], applied: dict[str, Any]) -> Any:
        memory, velocity = followed(memory, signals, self.interval)
        offset = [signals["goal"] - signals["ball"]] * self.with_target
        return memory, jnp.concatenate(
            [signals["tilt"], signals["ball"], jnp.zeros(1), velocity, *offset]
        )


def _pd(problem: poise.Problem) -> PlatePd:
    given = problem.rig.values
    return PlatePd(problem.rig.decision_period, given["gravity"], 1.5, 3.0 * given["tile"])


def _inputs(problem: poise.Problem, teacher: Any) -> PlateInputs:
    return PlateInputs(problem.rig.decision_period, isinstance(problem.task, Target))


_CLONE = poise.Clone(
    teacher="pd",
    policy=poise.PolicyPlan(features=_inputs),
    steps=200_000,
    validations=1,
    settings={"duration": 10.0},
)


class Balance(poise.Task):
    """Keep the ball on a plate of ten tiles by ten."""

    duration = 100.0
    start_spread: float = poise.parameter(1.5)
    """In tiles from the middle, east and north."""

    baselines = {"pd": _pd}
    suites = {"published": poise.Suite()}
    recipes = {"default": [_CLONE], "scratch": None}

    def prepare(self, rig: Any, generator: np.random.Generator) -> dict[str, np.ndarray]:
        return _bare()

    def start(self, rig: Any, random: poise.Random) -> dict[str, Any]:
        return {
            "ball": rig.board.tile * random.uniform(-self.start_spread, self.start_spread, (2,))
        }

    def reference(self, rig: Any, state: Any, time: Any, random: poise.Random) -> dict[str, Any]:
        return {"goal": jnp.zeros(2)}

    def failed(self, rig: Any, state: Any) -> Any:
        return jnp.abs(state.ball).max() > _HALF_SIDE * rig.board.tile

    def demo_kicks(self, rig: Any) -> dict[str, Any]:
        return shoves(rig)

    def endings(self, rig: Any, trace: poise.Trace) -> dict[str, Any]:
        return {"the ball fell off": trace.failed}

    def reward(self, rig: Any, step: poise.Step) -> Any:
        return jnp.where(step.failed, -1.0, 0.1)

    def metrics(self, rig: Any, trace: poise.Trace) -> dict[str, poise.Metric]:
        return {"falls": poise.Metric(jnp.float32(trace.failed), "", "sum", "all")}


class Target(Balance):
    """Roll the ball to a point on that plate, and hold it there."""

    target_spread: float = poise.parameter(4.0)

    recipes = {
        "default": [
            _CLONE,
            poise.Ppo(
                name="tuned",
                steps=1_000_000,
                noise=0.2,
                learning_rate=5e-4,
                discount=0.97,
                caution=0.0,
                validations=2,
                settings={"duration": 10.0},
            ),
        ],
        "scratch": None,
    }

    def reference(self, rig: Any, state: Any, time: Any, random: poise.Random) -> dict[str, Any]:
        return {
            "goal": rig.board.tile * random.uniform(-self.target_spread, self.target_spread, (2,))
        }

    def reward(self, rig: Any, step: poise.Step) -> Any:
        distance = jnp.abs(step.reference["goal"] - step.state.ball).sum() / rig.board.tile
        return jnp.where(step.failed, -1000.0, 1 - distance / (4 * _HALF_SIDE))

    def demo_setpoints(self, rig: Any) -> dict[str, Any]:
        reach = self.target_spread * rig.board.tile
        return {"goal": ("ball", -reach, reach)}
