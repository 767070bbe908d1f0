"""Turning a user's function, class or object into a controller that can be judged."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from poise.control.function import EXTRAS, FunctionController, Memory, as_commands, wanted_by
from poise.control.problem import Problem
from poise.core.controller import BRIEFING, Controller
from poise.core.errors import InputError, Place, explain, place_of
from poise.core.layout import layout_of
from poise.core.rollout import episode
from poise.evaluation.comparison import Broken, Entrant
from poise.evaluation.hosted import Hosted
from poise.runtime.bundle import Exported

_PROBE_STEPS = 2_000


class _Calling:
    """Calls a function, or an object's `step`, with the arguments that it asks for."""

    def __init__(self, problem: Problem, thing: Any) -> None:
        rest = problem.simulator.rest.command
        self._thing, self._function = thing, getattr(thing, "step", thing)
        self.arguments = wanted_by(self._function, problem.signals, EXTRAS)
        self.interval = getattr(thing, "period", None) or problem.rig.decision_period
        self.commands = layout_of({name: rest[name] for name in problem.rig.actuators})
        self.briefing = problem.briefing
        self._resting = {
            name: value if value.ndim else float(value) for name, value in rest.items()
        }

    def reset(self) -> None:
        self._memory, self.applied = Memory(), self._resting
        if hasattr(self._thing, "reset"):
            self._thing.reset()

    def step(self, **signals: Any) -> dict[str, Any]:
        offered = {"memory": self._memory, "dt": self.interval, "applied": self.applied}
        offered |= {BRIEFING: self.briefing, **signals}
        result = self._function(**{name: offered[name] for name in self.arguments})
        return as_commands(result, self.commands)


def _probe(problem: Problem) -> dict[str, np.ndarray]:
    """Made-up signals that wander about their values at a start."""
    simulator, generator = problem.simulator, np.random.default_rng(0)
    seed = (np.uint32(0), np.uint32(0))
    first = jax.jit(lambda plant: plant.sense(plant.begin(seed))[1])(simulator)
    size = max(value.size for value in first.values())
    steps = max(min(simulator.decisions, _PROBE_STEPS, 10**7 // size), 2)
    return {
        name: np.float32(value * (1 + 0.05 * generator.standard_normal((steps, *value.shape))))
        for name, value in jax.device_get(first).items()
    }


def _answers(calling: _Calling, probe: dict[str, np.ndarray]) -> np.ndarray:
    """The commands for the probe's signals, as far as the function gets without raising."""

    def each() -> Iterator[np.ndarray]:
        calling.reset()
        for row in zip(*probe.values(), strict=True):
            signals = {n: x.copy() if x.ndim else float(x) for n, x in zip(probe, row, strict=True)}
            try:
                yield np.concatenate(list(calling.step(**signals).values()), axis=None)
            except (Exception, SystemExit):
                return

    return np.array(list(each()))


def _fitted(problem: Problem, controller: Controller) -> Controller:
    """The controller, once it is known to trace with this rig."""
    simulator = problem.simulator.at_period(controller.period)
    jax.eval_shape(episode, simulator, controller, (np.uint32(0), np.uint32(0)), 0)
    return controller


def _traced(problem: Problem, function: Callable[..., Any]) -> Controller:
    calling = _Calling(problem, function)
    controller = FunctionController(
        function,
        calling.arguments,
        calling.commands,
        calling.interval,
        period=getattr(function, "period", None),
    )
    signals: dict[str, Any] = {
        name: jax.ShapeDtypeStruct(shape, jnp.float32) for name, shape in problem.signals.items()
    }
    signals[BRIEFING], applied = problem.briefing, problem.simulator.rest.command
    for _ in range(3):  # a variable's shape may follow from another's
        step = functools.partial(type(controller).step, controller)
        memory, _ = jax.eval_shape(step, controller.reset(), signals, applied)
        controller = dataclasses.replace(controller, remembered=layout_of(memory))
    return _fitted(problem, controller)


def _function(problem: Problem, function: Callable[..., Any], load: Callable[[], Any]) -> Entrant:
    period, probe = getattr(function, "period", None), _probe(problem)
    # Tracing would freeze a global or a random number, and give wrong results without a word.
    first, second = (_answers(_Calling(problem, function), probe) for _ in range(2))
    if not np.array_equal(first, second, equal_nan=True):
        reason = "it keeps state of its own between calls. Keep that in its `memory` argument."
        return Hosted(lambda: _Calling(problem, load()), reason, period)
    try:
        with jax.checking_leaks():
            return _traced(problem, function)
    except (Exception, SystemExit) as error:
        return Hosted(lambda: _Calling(problem, load()), explain(error), period)


def adopted(problem: Problem, load: Callable[[], Any]) -> Entrant:
    """What `load` gives, for the compiled loop if it can run there and else for the host loop.

    `load` may be called again for each episode, to clear a function's global variables.
    """
    place: Place | None = None
    try:
        thing = load()
        if inspect.isclass(thing):
            wants = wanted_by(thing, {}, ("problem",))
            thing = thing(**dict.fromkeys(wants, problem))
        if isinstance(thing, Controller):
            return _fitted(problem, thing)
        if isinstance(thing, Exported):
            return Hosted(
                lambda: thing,
                "it is a bundle. Name the run or baseline that it came from.",
                thing.period,
                frozenset(thing.manifest["ignored"]),
            )
        function = getattr(thing, "step", thing)
        if not callable(function):
            raise InputError(
                f"a controller is a function, or has `reset` and `step`; {thing!r:.40} is neither."
            )
        place = place_of(function) if hasattr(function, "__code__") else None
        calling = _Calling(problem, thing)
        if function is thing and not hasattr(thing, "reset"):
            return _function(problem, function, load)
        if not hasattr(thing, "reset"):
            raise InputError("a controller with `step` needs `reset` too, to clear its memory.")
        reason = "it is a Python object, not a function or a poise.Controller."
        return Hosted(lambda: calling, reason, getattr(thing, "period", None))
    except (Exception, SystemExit) as error:
        return Broken(explain(error, place))
