"""The units of a log's columns."""

import functools
import re
from typing import Any

import numpy as np

_NAMES = {"millis": "ms", "micros": "us", "sec": "s", "secs": "s", "°": "deg", "%": "percent"}
_PLAIN = re.compile(r"(?:[^\W\d]|[°/(). ]|\*(?!\*)|1(?!\d)|\^-?\d(?![\d^])){1,40}")


@functools.cache
def _unit(text: str) -> Any:
    """Pint's unit, or None."""
    import pint  # it is slow to load, and many logs name no units

    text = _NAMES.get(text.lower(), text).replace("duty", "1").replace("counts", "count")
    if not _PLAIN.fullmatch(text):  # Pint would work out any arithmetic, however long it took
        return None
    try:
        return pint.get_application_registry().Unit(text)
    except Exception:  # its parser raises many kinds
        return None


def is_unit(text: str) -> bool:
    text = text.strip("()[] ")
    lost = "\ufffd" in text and len(text) < 5  # a degree sign, in another encoding
    return text in ("", "-") or lost or any(_unit(x) is not None for x in (text, text.lower()))


def converted(values: np.ndarray, given: str, wanted: str) -> np.ndarray | None:
    """The values in the unit that is `wanted`, or None if the two do not measure the same."""
    given = given.strip()
    if given in (wanted, "", "-"):
        return values
    import pint

    # In a heading that is all in one case, MS may be ms, and ma may be mA.
    spellings = [given]
    if given.isupper() or given.islower():
        spellings = [given[0].lower() + given[1:].upper(), given.lower(), given, given.upper()]
    for spelling in [*spellings, "deg" + given.upper()]:
        source, target = _unit(spelling), _unit(wanted or "1")
        if source is not None and target is not None and source.is_compatible_with(target):
            quantity = pint.get_application_registry().Quantity(values, source)
            return np.asarray(quantity.to(target).magnitude)
    return None
