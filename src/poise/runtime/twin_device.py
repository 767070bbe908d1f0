"""A rig's twin as a device, which goes through the task's episodes one after another."""

import abc
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Protocol

from .hardware import Setup
from .loop import Fault
from .objects import named_object
from .options import Between
from .twin import Episode, Twin

Seed = Annotated[int, Between(0, 2**32)]


class Script(Protocol):
    """A task's episodes, and its verdict on them."""

    twin: str | None
    """The rig's own twin, as `module:Class`."""

    def episode(self, number: int, *, calm: bool = False) -> Episode:
        """With `calm`, it starts near rest and has no kicks."""

    def outcome(self, time: float, truth: Mapping[str, Any]) -> str | None:
        """How the episode last asked for has ended, if it has."""

    def plant(self, period: float, signals: list[str]) -> Any:
        """The rig's own equations, to be stepped at that period."""


def script_for(setup: Setup, rig: str, **choices: Any) -> Script:
    if setup.scripts is None:
        message = "a twin or a model needs all of Poise, so run it with the poise command."
        raise Fault(message, "setup")
    return setup.scripts(str(setup.folder / rig) if rig.lower().endswith(".py") else rig, **choices)


def ticks_due(twin: Twin, elapsed: float) -> int:
    return math.floor((elapsed - twin.time) / twin.period + 1e-6)


class Scripted(abc.ABC):
    """What a twin in this process and one in another share."""

    simulated = True

    def __init__(self, setup: Setup, rig: str, model: str | None, **choices: Any) -> None:
        self._script = script_for(setup, rig, **choices)
        if not (model or self._script.twin):
            raise Fault(
                f'{rig} has no twin. Name one with model = "FILE.py:Class", or use its own '
                'equations with kind = "model".',
                "setup",
            )
        if not setup.clock.simulated:
            self._script.episode(0, calm=True)  # the first takes too long for a running loop
        self._model = (model, str(setup.folder)) if model else (self._script.twin, ".")
        self._clock, self._number, self._began = setup.clock, 0, setup.clock.now()

    @abc.abstractmethod
    def _restart(self, episode: Episode, time: float) -> None: ...

    @abc.abstractmethod
    def truth(self) -> Mapping[str, Any]:
        """The rig's state variables now."""

    def begin(self, calm: bool = False) -> None:
        episode = self._script.episode(self._number, calm=calm)
        now = self._clock.now()
        self._restart(episode, now)
        self._number, self._began = self._number + 1, now

    def outcome(self) -> str | None:
        return self._script.outcome(self._clock.now() - self._began, self.truth())


class TwinDevice(Scripted):
    """It takes commands and gives readings directly. Its time passes whenever it is used."""

    def __init__(
        self,
        setup: Setup,
        rig: str,
        task: str | None = None,
        suite: str | None = None,
        seed: Seed = 0,
        config: Path | None = None,
        set: dict[str, Any] | None = None,
        model: str | None = None,
        gives: list[str] | None = None,
        takes: list[str] | None = None,
    ) -> None:
        choices = {"task": task, "suite": suite, "seed": seed, "config": config}
        super().__init__(setup, rig, model, settings=set or {}, **choices)
        self.twin: Twin = named_object(str(self._model[0]), Path(self._model[1]))()
        self.commands = list(setup.manifest["commands"]) if takes is None else takes
        self._gives = gives
        self.twin.reset(self._script.episode(0))
        self._began = self._clock.now()
        self.outcome()  # the first takes long

    def catch_up(self) -> None:
        self.twin.advance(ticks_due(self.twin, self._clock.now() - self._began) * self.twin.period)

    def _restart(self, episode: Episode, time: float) -> None:
        self.catch_up()
        self.twin.restart(episode)

    def truth(self) -> Mapping[str, Any]:
        self.catch_up()
        return self.twin.truth()

    def read(self) -> Mapping[str, Any]:
        if self._gives == []:
            return {}
        self.catch_up()
        return {n: x for n, x in self.twin.read().items() if n in (self._gives or [n])}

    def write(self, commands: Mapping[str, Any]) -> None:
        self.catch_up()
        self.twin.write(commands)

    def safe(self) -> None:
        self.catch_up()
        self.twin.safe()

    def close(self) -> None:
        self.twin.close()
