"""Rigs as Gymnasium environments. Importing this module registers the built-in ones.

An observation is the signals in their declared order and in SI units, with each angle as its
cosine and sine. With a camera it is a dict of that "vector" and each image as bytes. An action
runs from -1 to 1 across each actuator's range, unless `physical_actions` is given.
"""

import re
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from poise.api.loading import RigLike, builtin_names, load_problem
from poise.control.problem import Problem
from poise.core.errors import InputError
from poise.core.layout import layout_of, names_of, unpack
from poise.core.rig import Rig
from poise.core.stepper import Stepper
from poise.evaluation.scenarios import Suite, plants, scenario
from poise.learn.features import raw_features
from poise.views.drawing import Canvas, backdrop, extent, outlines, readout, roaming

_UNBOUNDED = 1e30
_PICTURE = (400, 320)


class Conversions:
    """Between a rig's signals and commands and an environment's observations and actions.

    A policy trained on the environment needs the same conversions to be judged on the rig.
    """

    def __init__(self, problem: Problem, *, physical_actions: bool = False) -> None:
        rig, self._shapes = problem.rig, problem.signals
        self._angles = raw_features(problem).angles
        self._images = [name for name, sensor in rig.sensors.items() if sensor.image]
        self._commands = layout_of(rig.actuators)
        low, high = np.array([rig.limits(name) for name in names_of(self._commands)], np.float32).T
        ones = np.ones_like(low)
        self.action_space = spaces.Box(*((low, high) if physical_actions else (-ones, ones)))
        self._centre = 0 * ones if physical_actions else (high + low) / 2
        self._reach = ones if physical_actions else (high - low) / 2
        blank = self.observation({name: np.zeros(shape) for name, shape in self._shapes.items()})
        parts: dict[str, Any] = {
            name: spaces.Box(0, 255, x.shape, np.uint8)
            if name in self._images
            else spaces.Box(-_UNBOUNDED, _UNBOUNDED, x.shape)
            for name, x in (blank if self._images else {"vector": blank}).items()
        }
        self.observation_space = spaces.Dict(parts) if self._images else parts["vector"]

    def observation(self, signals: dict[str, Any]) -> Any:
        """From signals by name, which may have a batch axis first."""
        columns, images = [], {}
        for name, shape in self._shapes.items():
            value = np.asarray(signals[name], np.float32)
            batch = value.shape[: value.ndim - len(shape)]
            if name in self._images:
                images[name] = np.round(255 * np.nan_to_num(value).clip(0, 1)).astype(np.uint8)
            else:
                value = value.reshape(*batch, -1)
                columns += [np.cos(value), np.sin(value)] if name in self._angles else [value]
        if not columns:
            return images
        vector = np.concatenate(columns, axis=-1)
        vector = np.where(np.abs(vector) <= _UNBOUNDED, vector, np.float32(0))
        return {"vector": vector, **images} if images else vector

    def physical(self, actions: Any) -> np.ndarray:
        """Rows of commands from rows of actions."""
        actions = np.asarray(actions, np.float32).reshape(-1, len(self._centre))
        return np.asarray(self._centre + self._reach * actions)

    def commands(self, action: Any) -> dict[str, Any]:
        """Commands by name from one action."""
        return unpack(self.physical(action)[0], self._commands)


class _Episodes:
    """What the single and the vector environment share."""

    def __init__(
        self,
        rig: RigLike,
        lanes: int,
        *,
        vary: bool = True,
        physical_actions: bool = False,
        **options: Any,
    ) -> None:
        self.problem = load_problem(rig, **options)
        self.conversions = Conversions(self.problem, physical_actions=physical_actions)
        plant = plants(self.problem, [scenario(self.problem, Suite(vary=vary), {})])[0]
        self._stepper = Stepper(plant)
        self._lanes, self._views = lanes, dict[int, tuple[Rig, Canvas]]()

    def _observed(self, rows: np.ndarray) -> Any:
        signals = unpack(rows, self._stepper.signals)
        return self.conversions.observation(signals)

    def begin(
        self, generator: np.random.Generator, options: Any, only: np.ndarray | None = None
    ) -> Any:
        seeds = generator.integers(2**32, size=(2, self._lanes), dtype=np.uint32)
        self._views.clear()
        given = {name: np.float32(x) for name, x in (options or {}).get("state", {}).items()}
        return self._observed(self._stepper.begin((seeds[0], seeds[1]), only, given))

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray]:
        commands = self.conversions.physical(actions)
        if len(commands) != self._lanes:
            raise InputError(f"Expected {self._lanes} actions, and got {len(commands)}.")
        results, width = self._stepper.step(commands), self._stepper.width
        reward, failed, finished, late = results[:, width : width + 4].T
        return self._observed(results), reward.astype(float), failed + finished > 0, late > 0

    def _canvas(self, rig: Rig) -> Canvas:
        """A view that holds the scene wherever the state's limits and angles let it go."""
        states, behind = roaming(self.problem.simulator.rest.state), backdrop(rig)
        return Canvas(
            extent([behind, *(outlines(rig, one) for one in states)]), _PICTURE, 0, behind
        )

    def frame(self, lane: int) -> np.ndarray:
        state = self._stepper.state(lane)
        if lane not in self._views:
            rig = self._stepper.rig(lane)
            self._views[lane] = rig, self._canvas(rig)
        rig, canvas = self._views[lane]
        scene = outlines(rig, state)
        return np.array(canvas.picture(scene) if scene else readout(rig, state, _PICTURE))

    def metadata(self) -> dict[str, Any]:
        return {
            "render_modes": ["rgb_array"],
            "render_fps": max(round(1 / self._stepper.simulator.period), 1),
        }


def _first(observation: Any) -> Any:
    return (
        {n: x[0] for n, x in observation.items()}
        if isinstance(observation, dict)
        else observation[0]
    )


class RigEnv(gymnasium.Env):
    """One rig. `options` are `task`, `settings`, `config`, `vary` and `physical_actions`.

    `reset(options={"state": {...}})` starts the named state variables at given values.
    """

    metadata = {"render_modes": ["rgb_array"]}

    def __init__(self, rig: RigLike, render_mode: str | None = None, **options: Any) -> None:
        self._episodes = _Episodes(rig, 1, **options)
        self.metadata, self.render_mode = self._episodes.metadata(), render_mode
        self.observation_space = self._episodes.conversions.observation_space
        self.action_space = self._episodes.conversions.action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return _first(self._episodes.begin(self.np_random, options)), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated = self._episodes.step(action)
        return _first(observation), float(reward[0]), bool(terminated[0]), bool(truncated[0]), {}

    def render(self) -> Any:
        return self._episodes.frame(0) if self.render_mode else None


class RigVectorEnv(VectorEnv):
    """Many of one rig, stepped by one compiled call. An ended episode resets on the next step."""

    metadata = {"render_modes": ["rgb_array"], "autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self, rig: RigLike, num_envs: int = 1, render_mode: str | None = None, **options: Any
    ) -> None:
        self._episodes = _Episodes(rig, num_envs, **options)
        self.metadata = self.metadata | self._episodes.metadata()
        self.num_envs, self.render_mode = num_envs, render_mode
        self.single_observation_space = self._episodes.conversions.observation_space
        self.single_action_space = self._episodes.conversions.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._ended = np.zeros(num_envs, bool)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._ended[:] = False
        return self._episodes.begin(self.np_random, options), {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observation, reward, terminated, truncated = self._episodes.step(actions)
        if self._ended.any():
            observation = self._episodes.begin(self.np_random, None, self._ended)
            reward[self._ended], terminated[self._ended], truncated[self._ended] = 0.0, False, False
        self._ended = terminated | truncated
        return observation, reward, terminated, truncated, {}

    def render(self) -> Any:
        return tuple(map(self._episodes.frame, range(self.num_envs))) if self.render_mode else None


def register(rig: str | Path) -> str:
    """Register a built-in rig or a rig file, and return its id, such as "poise/CartPole-v0"."""
    name = "".join(word.title() for word in re.findall(r"[^\W_]+", Path(rig).stem))
    identifier, where = (
        f"poise/{name}-v0",
        str(rig if rig in builtin_names() else Path(rig).resolve()),
    )
    known = gymnasium.registry.get(identifier)
    if known is None or known.kwargs["rig"] != where:
        gymnasium.register(
            identifier,
            f"{__name__}:RigEnv",
            kwargs={"rig": where},
            vector_entry_point=f"{__name__}:RigVectorEnv",
        )
    return identifier


for _name in builtin_names():
    register(_name)
