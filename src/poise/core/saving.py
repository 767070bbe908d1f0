"""A controller as one file: its structure, its constants, and the rig that it fits."""

import dataclasses
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from poise.core.controller import Controller, Part
from poise.core.errors import InputError
from poise.core.files import read_arrays, write_arrays


def _encode(value: Any, arrays: list[Any]) -> Any:
    if isinstance(value, Part):
        fields = {
            f.name: _encode(getattr(value, f.name), arrays) for f in dataclasses.fields(value)
        }
        return {"kind": value.kind(), "fields": fields}
    if isinstance(value, jax.Array | np.ndarray | np.generic):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, dict):
        return {"dict": {key: _encode(item, arrays) for key, item in value.items()}}
    if isinstance(value, tuple | list):
        return [_encode(item, arrays) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    raise InputError(f"A controller that holds a {type(value).__name__} cannot be saved.")


def _decode(stored: Any, arrays: list[np.ndarray]) -> Any:
    match stored:
        case {"kind": kind, "fields": fields}:
            if kind not in Part.kinds:
                raise InputError(
                    f"it is built from '{kind}', which this rig's file does not define."
                )
            return Part.kinds[kind](
                **{name: _decode(item, arrays) for name, item in fields.items()}
            )
        case {"array": index}:
            return arrays[index]
        case {"dict": items}:
            return {key: _decode(item, arrays) for key, item in items.items()}
        case list():
            return tuple(_decode(item, arrays) for item in stored)
    return stored


def save_controller(path: Path, controller: Controller, about: Mapping[str, Any]) -> None:
    """`about` holds the rig's `interface`, and anything else worth keeping with the weights."""
    arrays: list[Any] = []
    write_arrays(path, "controller", {**about, "structure": _encode(controller, arrays)}, arrays)


def load_controller(path: Path, interface: Mapping[str, Any]) -> tuple[Controller, dict[str, Any]]:
    """The controller and what was kept with it, provided that it fits a rig's `interface`."""
    about, arrays = read_arrays(path, "controller")
    require_fit(path, about["interface"], interface)
    try:
        return _decode(about.pop("structure"), arrays), about
    except (InputError, TypeError) as error:
        raise InputError(f"{path} cannot be used: {error}") from None


def require_fit(path: Path, saved: Mapping[str, Any], interface: Mapping[str, Any]) -> None:
    """Refuse a controller that was made for another period or other signals."""
    changes = []
    if not math.isclose(saved["period"], interface["period"], rel_tol=1e-6):
        changes.append(f"the period was {saved['period']:g} s and is {interface['period']:g} s")
    for side in ("signals", "commands"):
        for name in sorted(saved[side].keys() | interface[side].keys()):
            then, now = (_described(one[side].get(name)) for one in (saved, interface))
            if then != now:
                changes.append(f"'{name}' was {then} and is {now}")
    if changes:
        raise InputError(f"{path} does not fit this rig: {'; '.join(changes)}. Make it again.")


def _described(signal: Mapping[str, Any] | None) -> str:
    if signal is None:
        return "absent"
    shape = f" of shape {tuple(signal['shape'])}" if signal["shape"] else ""
    return f"{signal.get('mode', 'a signal')}{shape} in '{signal['unit']}'"
