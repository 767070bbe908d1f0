"""Arrays that a task prepares on the host, one set for each episode."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp

from poise.core.errors import InputError, unknown


@dataclass(frozen=True)
class Table:
    """One episode's array. Indexing reads only the entries asked for, whatever its size."""

    pool: Any
    row: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.pool.shape[1:])

    def __getitem__(self, index: Any) -> Any:
        row = self.row if len(self.pool) > 1 else 0  # one row serves every episode
        return jnp.asarray(self.pool)[(row, *(index if isinstance(index, tuple) else [index]))]


@dataclass(frozen=True)
class Tables:
    """One episode's row of a pool of prepared arrays, as in `self.tables["walls"][i, j]`."""

    pool: Mapping[str, Any]
    row: Any

    def __getitem__(self, name: str) -> Table:
        if name not in self.pool:
            raise InputError(unknown("The task", "table", name, self.pool))
        return Table(self.pool[name], self.row)
