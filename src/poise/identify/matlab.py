"""MATLAB's `.mat` files."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from poise.core.errors import InputError
from poise.identify.sheets import Sheet, Tally
from poise.identify.text import MAX_COLUMNS


def _columns(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    """A struct's fields are `name.field`, and a matrix's columns `name[0]` and so on."""
    if isinstance(value, Mapping):
        for key, part in value.items():
            if not key.startswith("__"):
                yield from _columns(f"{name}.{key}" if name else key, part)
    elif isinstance(value, list):
        for index, part in enumerate(value[:MAX_COLUMNS]):
            yield from _columns(f"{name}[{index}]", part)
    elif (numbers := np.asarray(value)).dtype.kind in "biuf" and numbers.size:
        if numbers.ndim < 2:
            yield name, np.atleast_1d(numbers).astype(float)
        elif numbers.ndim == 2:
            yield from _columns(
                name, list(numbers.T if len(numbers) > numbers.shape[1] else numbers)
            )


def read_matlab(path: Path) -> Sheet:
    try:
        content = scipy.io.loadmat(path, simplify_cells=True)
    except NotImplementedError:
        raise InputError(
            f"{path} is in MATLAB's format 7.3. Save it with save(..., '-v7')."
        ) from None
    except Exception as error:  # the reader has no one kind of error for a damaged file
        raise InputError(f"{path} is damaged, or is not a MATLAB file: {error}") from None
    found = dict(_columns("", content))
    if not found:
        raise InputError(f"{path} holds no arrays of numbers. Save a table's columns as vectors.")
    return Sheet(list(found), list(found.values()), Tally(str(path)))
