"""The lines to step/dir drivers: a GPIO chip's through gpiod 2, or wires to a twin."""

import enum
import os
import struct
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from .loop import Fault

CHIPS = Path("/dev")
PI_LABELS = ("pinctrl-rp1", "pinctrl-bcm2711", "pinctrl-bcm2835")
EDGE = struct.Struct("<dHH")
"""On a wire to a twin: the time, the pin and its new level."""


class Pins(NamedTuple):
    """Line numbers. The drivers share `enable`, which is low to enable them."""

    step: list[int]
    direction: list[int]
    enable: int | None
    home: list[int]


class Lines(NamedTuple):
    request: Any
    """A `gpiod.LineRequest`."""
    low: Any
    high: Any


def _chip_path(gpiod: Any, chip: str | None) -> str:
    """Chips are found by label, since their numbers differ between kernels."""
    if chip and "/" in chip:
        return chip
    labels = {}
    for path in sorted(CHIPS.glob("gpiochip*")):
        with gpiod.Chip(str(path)) as one:
            labels[one.get_info().label] = str(path)
    for label in [chip] if chip else PI_LABELS:
        if label in labels:
            return labels[label]
    wanted = chip or "of a Raspberry Pi"
    raise Fault(
        f"there is no GPIO chip {wanted}. There are: {', '.join(labels) or 'none'}.", "setup"
    )


def gpio_lines(chip: str | None, pins: Pins) -> Lines:
    """Claim the lines, with the drivers disabled."""
    try:
        import gpiod
        from gpiod.line import Bias, Direction, Value
    except ImportError:
        raise Fault("steppers need gpiod 2: pip install 'gpiod>=2.1'.", "setup") from None

    def output(value: Any) -> Any:
        return gpiod.LineSettings(direction=Direction.OUTPUT, output_value=value)

    config: dict[Any, Any] = {(*pins.step, *pins.direction): output(Value.INACTIVE)}
    if pins.enable is not None:
        config[pins.enable] = output(Value.ACTIVE)
    if pins.home:
        switch = gpiod.LineSettings(direction=Direction.INPUT, bias=Bias.PULL_UP, active_low=True)
        config[tuple(pins.home)] = switch
    try:
        request = gpiod.request_lines(_chip_path(gpiod, chip), consumer="poise", config=config)
    except (OSError, ValueError) as error:
        advice = "Is another run using them, and is this user in the group gpio?"
        raise Fault(f"the GPIO lines cannot be claimed ({error}). {advice}", "setup") from None
    return Lines(request, Value.INACTIVE, Value.ACTIVE)


class _Level(enum.Enum):
    INACTIVE = 0
    ACTIVE = 1


class _Wires:
    """Stands in for a `gpiod.LineRequest`, and sends each level down a pipe."""

    def __init__(self, pipe: int, now: Callable[[], float]) -> None:
        self._pipe, self._now = pipe, now

    def set_values(self, values: Mapping[int, _Level]) -> None:
        now = self._now()
        os.write(self._pipe, b"".join(EDGE.pack(now, pin, x.value) for pin, x in values.items()))

    def release(self) -> None:
        """The pipe is its opener's to close."""


def wire_lines(pipe: int, now: Callable[[], float]) -> Lines:
    return Lines(_Wires(pipe, now), _Level.INACTIVE, _Level.ACTIVE)
