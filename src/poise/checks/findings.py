"""One thing that a check found."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    level: Literal["ok", "note", "problem"]
    """A note deserves a look. A problem must be fixed."""
    topic: str
    text: str
