"""Numbers with units, for people."""

import math

_PREFIXED = ("m", "s", "A", "V", "N", "m/s", "N m", "rad")


def readable(size: float, unit: str) -> tuple[float, str]:
    """The factor and the unit in which values of about this size read best."""
    return (1e3, f"m{unit}") if unit in _PREFIXED and 0 < abs(size) < 0.1 else (1.0, unit)


def quantity(value: float | None, unit: str = "") -> str:
    """Three figures, in thousandths of the unit where those read better: `0.0381 mm`."""
    if value is None or not math.isfinite(value):
        return "-"
    if unit == "%":
        return f"{100 * value:.1f}%"
    factor, unit = readable(value, unit)
    value *= factor
    number = f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value + 0.0:.3g}"
    return f"{number} {unit}".strip().removesuffix(" duty")
