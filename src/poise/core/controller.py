"""The one interface of every controller."""

import abc
import dataclasses
from typing import Any, ClassVar, dataclass_transform

import equinox as eqx

Signals = dict[str, Any]
TRUTH = "truth"
"""The extra signal that a controller gets if it `needs_truth`."""
BRIEFING = "briefing"
"""The extra signal that holds the task's `briefing`."""


def static(*, default: Any = dataclasses.MISSING, kw_only: bool = False) -> Any:
    """Mark a field of a `Part` as structure, not as a number that can change."""
    return eqx.field(static=True, default=default, kw_only=kw_only)


@dataclass_transform(field_specifiers=(static,))
class Part(eqx.Module):
    """An immutable piece of a controller. Its fields are all that is saved of it."""

    kinds: ClassVar[dict[str, type["Part"]]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        Part.kinds[cls.kind()] = cls

    @classmethod
    def kind(cls) -> str:
        """The name under which it is saved, which stays the same if its module moves."""
        return cls.__name__ if cls.__module__.startswith("poise.") else f"user.{cls.__name__}"


class Controller(Part):
    """Raw measurements and references in, physical commands out, with its own memory."""

    period: float | None = static(default=None, kw_only=True)
    """Seconds between decisions, a multiple of the rig's tick. By default the rig's own."""

    @property
    def needs_truth(self) -> bool:
        """Whether this is a teacher that sees the true state, and so cannot run on a rig."""
        return False

    def reset(self) -> Any:
        """The memory at the start of an episode: arrays, in any nesting."""
        return ()

    @abc.abstractmethod
    def step(self, memory: Any, signals: Signals, applied: Signals) -> tuple[Any, Signals]:
        """The next memory and the commands. `applied` holds the commands last carried out."""
