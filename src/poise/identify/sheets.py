"""A file's columns as it names them, and an account of every line in it."""

import collections
from dataclasses import dataclass, field

import numpy as np

MAX_ROWS = 5_000_000
_EXAMPLES = 3


@dataclass
class Tally:
    """What became of a file's lines. Those kept and those rejected add up to `total`."""

    source: str
    total: int = 0
    rejected: collections.Counter[str] = field(default_factory=collections.Counter)
    examples: dict[str, list[int]] = field(default_factory=dict)
    """The first few lines of each reason."""
    notes: list[str] = field(default_factory=list)

    @property
    def kept(self) -> int:
        return self.total - self.rejected.total()

    def reject(self, reason: str, lines: list[int] | np.ndarray) -> None:
        if len(lines):
            self.rejected[reason] += len(lines)
            known = self.examples.setdefault(reason, [])
            known += map(int, lines[: _EXAMPLES - len(known)])

    def as_json(self) -> dict[str, object]:
        counts = {"lines": self.total, "kept": self.kept, "rejected": dict(self.rejected)}
        return {"log": self.source, **counts, "notes": self.notes}

    def summary(self) -> list[str]:
        reasons = [
            f"{count:,} {reason} (line {', '.join(map(str, self.examples[reason]))}"
            f"{', ...' * (count > _EXAMPLES)})"
            for reason, count in self.rejected.most_common()
        ]
        head = f"{self.source}: kept {self.kept:,} of {self.total:,} lines"
        return [head + (f"; left out {', '.join(reasons)}." if reasons else "."), *self.notes]


@dataclass(frozen=True)
class Sheet:
    """Numbers by column. An array of one entry is a constant, such as a gain in a MATLAB file."""

    headings: list[str]
    """Empty where the file gives none."""
    columns: list[np.ndarray]
    tally: Tally
    lines: np.ndarray | None = None
    """The line of each row, in a text file."""
    arrivals: np.ndarray | None = None
    """When a serial monitor received each row, in seconds."""
    after_damage: np.ndarray | None = None
    """Whether rows may have been lost just before each."""
