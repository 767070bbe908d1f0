"""A microcontroller that runs the exported controller itself, as a device."""

from collections.abc import Mapping
from typing import Any

from . import packets
from .connection import BAUD
from .hardware import Setup
from .link import Baud, BoardDevice, flat, named
from .loop import Fault
from .options import Seconds


class BoardController(BoardDevice):
    """The board runs the exported controller. The host arms it, sends it references, and records
    each of its steps in the table that has the device's name.

    Each time that it is armed, it engages once the sketch has trusted its readings for `settle`
    seconds.
    """

    on_board = True
    period = 0.02

    def __init__(
        self,
        setup: Setup,
        port: str,
        baud: Baud = BAUD,
        calibration: dict[str, Any] | None = None,
        settle: Seconds = 0.5,
    ) -> None:
        self._readings, self._references, commands = packets.columns_of(setup.manifest)
        self._columns = {**self._readings, **self._references, **commands}
        self._identity = packets.fingerprint(setup.manifest), round(setup.manifest["period"] * 1e6)
        self._settle, self._doubted, self._waiting = settle, setup.clock.now(), False
        self._first_tick: int | None = None
        self._recorded = 0
        super().__init__(setup, port, baud, calibration)

    def _check(self, description: packets.Description) -> None:
        if not description.fingerprint:
            raise Fault('this board has no controller. Use kind = "serial".', "setup")
        if description.fingerprint != self._identity[0]:
            raise Fault("the board has another controller than this bundle's.", "setup")
        if description.period != self._identity[1]:
            raise Fault(
                f"the board has a period of {description.period} us, and the controller was made "
                f"for {self._identity[1]} us.",
                "setup",
            )
        self._require_heartbeat(self.period)

    def read(self) -> dict[str, Any]:
        try:
            readings = super().read()
        finally:
            self._record()
        if not self.board.status.trusted:
            self._doubted = self._setup.clock.now()
        return readings | {f"{self._setup.name}.engaged": self.board.armed}

    @property
    def steps(self) -> int:
        return self.board.status.steps

    @property
    def counts(self) -> dict[str, int]:
        return self.board.counts | {"unlogged": max(self.steps - self._recorded, 0)}

    def _record(self) -> None:
        rows, self.board.rows = self.board.rows, []
        for tick, values in rows:
            self._first_tick = tick if self._first_tick is None else self._first_tick
            time = (tick - self._first_tick) % 2**32 * self._identity[1] / 1e6
            self._setup.record(self._setup.name, {"time": time, **named(values, self._columns)})
        self._recorded += len(rows)

    def arm(self) -> None:
        super().arm()
        self._doubted = self._setup.clock.now()

    def write(self, references: Mapping[str, Any]) -> None:
        if self._allowed and self._engaged(shadow=False):
            self._allowed = False
        if not self._allowed:
            self.board.order(flat(references, self._references))

    def shadow(self, references: Mapping[str, Any]) -> None:
        """Like `write`, but the board only computes and logs, and so need not be armed first."""
        if self.board.armed or self._engaged(shadow=True):
            self.board.order(flat(references, self._references))

    def _engaged(self, *, shadow: bool) -> bool:
        """Start the board's controller, if the readings have been trusted for long enough."""
        if not self.board.status.trusted:
            if not self._waiting:
                self._setup.say("Waiting for the board's sketch to trust its readings.")
            self._waiting = True
            return False
        if self._setup.clock.now() < self._doubted + self._settle:
            return False
        self.board.arm(*self._identity, shadow=shadow)
        self._setup.say(f"The board is {'computing in shadow' if shadow else 'in control'}.")
        self._waiting = False
        return True

    def close(self) -> None:
        super().close()
        self._record()
        if self.steps:
            slowest, period = self.board.status.slowest, self._identity[1]
            self._setup.say(f"The board's slowest step took {slowest:,} us of its {period:,}.")
