"""A slider for a value in SI units, shown in numbers that fit its box."""

import math
from collections.abc import Callable
from typing import Any

import viser

from poise.core.units import readable
from poise.views.demo.dials import Dial

Ask = Callable[[Callable[[], Any]], None]


def on_use(ask: Ask, action: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A callback that has the loop call `action` with a control's value, if a person set it."""

    async def callback(event: Any) -> None:  # as a coroutine, viser calls it in order
        if event.client is not None:
            value = getattr(event.target, "value", None)
            ask(lambda: action(value))

    return callback


def _scaled(size: float, unit: str) -> tuple[float, str]:
    factor, shown = readable(size, unit)
    if 0.02 <= size * factor < 10_000:
        return factor, shown
    power = 3 * math.floor(math.log10(size) / 3)
    return 10.0**-power, f"1e{power} {unit}".strip()


class Slider:
    def __init__(
        self, gui: viser.GuiApi, dial: Dial, ask: Ask, action: Callable[[float], Any]
    ) -> None:
        self._factor, unit = _scaled(max(-dial.low, dial.high), dial.unit)
        self._digits = -math.floor(math.log10((dial.high - dial.low) * self._factor / 50))
        self._shown: float | None = None
        ends = self._rounded(dial.low), self._rounded(dial.high)

        def moved(value: float) -> None:
            if ends[0] <= value <= ends[1]:  # a number half typed may not be
                self._shown = value
                action(min(max(value / self._factor, dial.low), dial.high))

        label = f"{dial.name} ({unit})" if unit else dial.name
        self._handle: Any = gui.add_slider(label, *ends, 10.0**-self._digits, ends[0], marks=())
        self._handle.on_update(on_use(ask, moved))

    def _rounded(self, value: float) -> float:
        return round(float(value) * self._factor, self._digits) + 0.0

    def show(self, value: float) -> None:
        """Follow a value that something else has changed, without fighting a hand on the slider."""
        if math.isfinite(value) and (shown := self._rounded(value)) != self._shown:
            self._shown = self._handle.value = shown
