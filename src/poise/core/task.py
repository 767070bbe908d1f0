"""A task: what a rig is asked to do, and how that is judged."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np

from poise.core.errors import InputError
from poise.core.parameters import ABOVE_ZERO, Described, Parameter, Range
from poise.core.random import Random
from poise.core.trace import Metric, Step, Trace


class Goal(Parameter):
    """Bring a state variable or sensor to `target`, and keep it `within` a tolerance.

    With `between`, each episode draws the target from that range, and controllers get it as a
    reference signal with this goal's name.
    """

    def __init__(
        self, quantity: str, target: float, *, within: float, between: Range | None = None
    ) -> None:
        if not isinstance(quantity, str):
            raise InputError('a goal begins with a name, as in Goal("level", 0.3, within=0.01).')
        super().__init__(target, between=between)
        self.quantity, self.within = quantity, within


class Task(Described):
    """Starts, references, disturbances, reward, failure, success and metrics.

    A subclass needs a `duration` and a `Goal`. Every method has a default that follows from those.
    """

    duration: Any = Parameter(None, "s", low=ABOVE_ZERO, static=True)
    """Seconds an episode."""
    settle_by: Any = Parameter(None, "s", low=0.0)
    """Errors count from this time on. By default three quarters of the duration."""

    starts: ClassVar[Mapping[str, float | Range]] = {}
    """Start values or ranges of state variables. The others start at the equilibrium."""
    baselines: ClassVar[Mapping[str, Callable[..., Any]]] = {}
    """Classical controllers by name, each as a function of the `Problem`."""
    suites: ClassVar[Mapping[str, Any]] = {}
    """Each `Suite` by name; the first is the default."""
    recipes: ClassVar[Mapping[str, Any]] = {}
    """Each list of training stages by name."""
    margins: ClassVar[tuple[str, ...] | None] = None
    """The parameters whose margins are sought. By default `delay` and the rig's that vary."""
    twin_suite: ClassVar[str | None] = None
    """The default suite on the rig's twin, if that is not the first."""
    demo_episode: ClassVar[str] = "episode"
    """What the demo's button for a new episode calls one, such as "maze"."""
    goals: ClassVar[dict[str, Goal]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.goals = {name: one for name, one in cls.parameters.items() if isinstance(one, Goal)}
        for name, goal in cls.goals.items():
            key = f"{name}.within"
            cls.parameters[key] = Parameter(goal.within, low=ABOVE_ZERO, name=key, place=goal.place)

    def verify(self, rig: Any) -> None:
        """Raise `InputError` for values that are each possible, but not together."""

    def prepare(self, rig: Any, generator: np.random.Generator) -> Mapping[str, Any]:
        """Arrays for one episode, made in plain Python. Rig and task read them as `self.tables`.

        Give the very same mapping each time, if it is the same, and it is stored only once.
        """
        return {}

    def briefing(self, rig: Any) -> Mapping[str, Any]:
        """What a controller is told before an episode, such as a map. An export has it built in."""
        return {}

    def time_allowed(self, rig: Any) -> Any:
        """Seconds until this episode times out, at most `duration`."""
        return self.duration

    def start(self, rig: Any, random: Random) -> Mapping[str, Any]:
        """Start values by name. A variable left out starts at the equilibrium."""
        return {
            name: random.uniform(*span, shape=rig.State.variables[name].shape)
            if isinstance(span, tuple | list)
            else span
            for name, span in self.starts.items()
        }

    def reference(self, rig: Any, state: Any, time: Any, random: Random) -> dict[str, Any]:
        """The reference signals. `random` gives the same numbers all through an episode."""
        return {name: self.values[name] for name, goal in self.goals.items() if goal.between}

    def disturb(self, rig: Any, state: Any, time: Any, random: Random) -> Any:
        """The state after any kick at the tick that begins at `time`. `random` is new each tick."""
        return state

    def failed(self, rig: Any, state: Any) -> Any:
        """Whether the episode ends badly here."""
        return state.outside_limits()

    def finished(self, rig: Any, state: Any) -> Any:
        """Whether the episode ends well here, before its time is up."""
        return False

    def reward(self, rig: Any, step: Step) -> Any:
        """From 0 to 1: higher near the goal and for smooth commands, and 0 on failure.

        The cost is logarithmic, so halving an error is worth as much far from the goal as near it.
        """
        cost = sum(
            jnp.sum(jnp.log1p((error / self.tolerance(name)) ** 2))
            for name, error in step.errors.items()
        )
        for name in rig.actuators:
            low, high = rig.limits(name)
            cost += jnp.mean(((step.command[name] - step.previous[name]) * 4 / (high - low)) ** 2)
        return jnp.where(step.failed, 0.0, 1 / (1 + cost / 4))

    def succeeded(self, rig: Any, trace: Trace) -> Any:
        """Whether an episode that did not fail met its goals from `settle_by` on, or finished."""
        return trace.finished | (self._last_miss(trace) <= self.judged_from)

    def endings(self, rig: Any, trace: Trace) -> Mapping[str, Any]:
        """Ways to miss, in words, and whether this episode missed in that way."""
        return {}

    def last_event(self, rig: Any) -> Any:
        """The time from which settling is counted."""
        return 0.0

    def metrics(self, rig: Any, trace: Trace) -> dict[str, Metric]:
        """The episode's figures by name. Return, saturation and command rate are added to them."""
        found = {}
        for name, goal in self.goals.items():
            key = "rms_error" if len(self.goals) == 1 else f"rms_{goal.quantity}"
            squared = trace.mean(trace.steps.errors[name] ** 2, after=self.judged_from)
            found[key] = Metric(jnp.sqrt(squared), rig.unit(goal.quantity))
        if self.goals:
            settling = jnp.maximum(self._last_miss(trace) - self.last_event(rig), 0.0)
            found["settling_time"] = Metric(settling, "s", "median")
        return found

    def hints(self, rig: Any, state: Any) -> Mapping[str, Any]:
        """More true values for critics and teachers, such as a distance read from a table."""
        return {}

    def demo_kicks(self, rig: Any) -> Mapping[str, Mapping[str, Any]]:
        """The demo's kicks by name, each as what it adds to state variables.

        Without any, they follow from the goals.
        """
        return {}

    def demo_setpoints(self, rig: Any) -> Mapping[str, tuple[str, float, float]]:
        """References that the demo can move, each with its quantity and its lowest and highest
        value. Goals with `between` can be moved anyway."""
        return {}

    @property
    def judged_from(self) -> Any:
        return 0.75 * self.duration if self.settle_by is None else self.settle_by

    def tolerance(self, goal: str) -> Any:
        return self.values[f"{goal}.within"]

    def errors(self, rig: Any, state: Any, reference: Mapping[str, Any]) -> dict[str, Any]:
        """For each goal, its quantity's true value less its target."""
        return {
            name: rig.difference(
                goal.quantity,
                rig.quantity(goal.quantity, state),
                reference.get(name, self.values[name]),
            )
            for name, goal in self.goals.items()
        }

    def _last_miss(self, trace: Trace) -> Any:
        missed = jnp.zeros_like(trace.live)
        for name, error in trace.steps.errors.items():
            outside = jnp.abs(error) > self.tolerance(name)
            missed |= jnp.any(outside.reshape(len(missed), -1), axis=1)
        return trace.last_time(missed)
