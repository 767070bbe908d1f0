"""The options of every command that takes a rig."""

import contextlib
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cyclopts import Parameter


@Parameter(name="*")
@dataclass
class Common:
    """Options of every command that takes a rig.

    Args:
        task: One of the rig's tasks; by default its first.
        set: KEY=VALUE, in SI units. It changes the plant and the design model. Repeatable.
        config: A TOML file of such settings.
        json: Print one JSON object.
    """

    task: str | None = None
    set: list[str] = field(default_factory=list)
    config: Path | None = None
    json: bool = False

    def call(self, function: Any, *arguments: Any, **options: Any) -> Any:
        # What a user's file prints must not get into the results.
        with contextlib.redirect_stdout(sys.stderr):
            return function(
                *arguments, task=self.task, settings=self.set, config=self.config, **options
            )
