"""Numbers with units, for people."""

import math

_PREFIXED = ("m", "s", "A", "V", "N", "m/s", "N m", "rad")


def quantity(value: float | None, unit: str = "") -> str:
    """Three figures, in thousandths of the unit where those read better: `0.0381 mm`."""
    if value is None or not math.isfinite(value):
        return "-"
    if unit == "%":
        return f"{100 * value:.1f}%"
    if unit in _PREFIXED and 0 < abs(value) < 0.1:
        value, unit = value * 1e3, f"m{unit}"
    number = f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value + 0.0:.3g}"
    return f"{number} {unit}".strip()
