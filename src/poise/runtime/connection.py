"""The host's conversation with a board: greeting, arming, and knowing when it has gone wrong."""

import contextlib
import math
import struct
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from . import packets
from .loop import Clock, Fault
from .options import meant
from .packets import Calibration, Description, Frame, State, Status

BAUD = 500_000
_BOOTING = 5.0
"""Seconds that a board may take to answer, since many reset when their port is opened."""
_STORING = 2.0
_RETRY = 0.05
_GLANCE = 0.001

_REASONS = (
    ("link", "it was told to disarm"),
    ("watchdog", "no orders reached it in time"),
    ("lost", "its sketch does not trust the readings, or says that the rig is lost"),
    ("controller", "a reading, an order or a command was impossible"),
    ("overrun", "it is too slow for its period"),
    ("self-test", "its controller failed the self-test"),
    ("setup", "it has another controller than this bundle's; upload this one"),
    ("setup", "its period is not the controller's"),
    ("setup", "it needs a calibration; give `calibration` in the hardware file"),
    ("setup", "its sketch gives too many values, or no period or `act`"),
)
"""The fault for each of the board's reasons to stop, in the order of `poise_board.h`."""


class Connection:
    """A greeted board, which is disarmed. Only `disarm` may be called from another thread."""

    def __init__(self, port: str, baud: int, clock: Clock) -> None:
        self.name, self._clock = port, clock
        self._port, self._lock = _opened(port, baud), threading.Lock()
        self._decoder = packets.Decoder()
        self._sent: dict[int, float] = {}
        self._sequence = self._heard = self._board_time = 0
        self._last_sent = self.taken = -math.inf
        """The earliest time on the host's clock at which the status can have been true."""
        self._repeated = self._late = 0
        self._greeted = self._described = self.armed = False
        self.description = Description(0, 0, 250_000, 0, 0, 0, [])
        self.calibration = Calibration({}, False)
        self.status: Status = None  # type: ignore[assignment]
        self.rows: list[tuple[int, tuple[float, ...]]] = []
        """The board's logged steps with their ticks, for whoever wants them to take away."""
        self._next_tick: int | None = None
        try:
            self._greet(baud)
        except BaseException:
            self._port.close()
            raise

    @property
    def timeout(self) -> float:
        return self.description.timeout / 1e6

    @property
    def counts(self) -> dict[str, int]:
        """The frames that were dropped, at both ends together."""
        return {
            "corrupt": self._decoder.corrupt + self.status.corrupt,
            "repeated": self._repeated + self.status.repeated,
            "late": self._late + self.status.late,
        }

    def _greet(self, baud: int) -> None:
        if not self._wait(lambda: self.status is not None, _BOOTING):
            if (version := self._decoder.other_version) is not None:
                reason = f"speaks version {version} of the link, and this Poise {packets.VERSION}"
            else:
                reason = f"says nothing that is understood at {baud} baud. Has it a Poise sketch?"
            raise Fault(f"the board on {self.name} {reason}", "setup")
        self._sequence = self.status.accepted
        self._ask(packets.HELLO, also=lambda: self._described, patience=_BOOTING)
        self._greeted = True
        self._decoder.corrupt = self._repeated = self._late = 0  # a boot loader's noise
        if self.status.reason:
            raise self._refusal("cannot be armed")

    def _refusal(self, what: str) -> Fault:
        known = self.status.reason < len(_REASONS)
        name, text = _REASONS[self.status.reason] if known else ("link", "of an unknown fault")
        return Fault(f"the board on {self.name} {what}, because {text}.", name)

    def _gone(self, error: Exception) -> Fault:
        self.armed = False
        return Fault(f"{self.name} has failed ({error}). Was it unplugged?", "link")

    def _send(self, kind: int, payload: bytes = b"") -> int:
        with self._lock:
            self._sequence = sequence = (self._sequence + 1) % 2**16
            self._sent[sequence] = self._last_sent = self._clock.now()
            try:
                self._port.write(packets.encoded(Frame(kind, sequence, self._board_time, payload)))
            except OSError as error:
                raise self._gone(error) from None
        return sequence

    def _receive(self) -> None:
        try:
            received = b""
            while len(received) < 2**16 and (more := self._port.read(4096)):
                received += more
        except OSError as error:
            raise self._gone(error) from None
        for frame in self._decoder.frames(received):
            try:
                self._take(frame)
            except struct.error:
                self._decoder.corrupt += 1

    def _take(self, frame: Frame) -> None:
        status = packets.status_in(frame.payload) if frame.kind == packets.STATUS else None
        if status and status.state == State.BOOTED and self._greeted:
            self.armed = False
            raise Fault(f"the board on {self.name} has restarted, and is disarmed.", "reboot")
        # After a long silence, the board's numbers may have gone any way round.
        if self._fresh() and (self._heard - frame.sequence) % 2**16 < 2**15:
            self._repeated += 1
            return
        self._heard, self._board_time = frame.sequence, frame.time
        if status:
            self._take_status(status)
        elif frame.kind == packets.DESCRIPTION and not self._greeted:
            self.description = packets.description_in(frame.payload)
        elif frame.kind == packets.CALIBRATION:
            self.calibration = packets.calibration_in(frame.payload)
            self._described = self.description.period > 0
        elif frame.kind == packets.LOG and self._greeted:
            tick, rows = packets.log_in(frame.payload, self.description.width)
            if self._next_tick is None or (tick - self._next_tick) % 2**32 < 2**31:
                self.rows += enumerate(rows, tick)
                self._next_tick = tick + len(rows)

    def _take_status(self, status: Status) -> None:
        """A status says how long after one of our frames it was made, which gives its age with no
        need for the two clocks to agree."""
        if self._greeted and len(status.row) != self.description.width:
            raise struct.error
        with self._lock:
            sent = self._sent.get(status.accepted, -math.inf)
            self._sent = {number: time for number, time in self._sent.items() if time >= sent}
        if self._greeted and sent == -math.inf:  # it answers a frame older than the last did
            self._repeated += 1
            return
        self.status, self.taken = status, min(sent + status.silence / 1e6, self._clock.now())
        self._late += self.armed and not self._fresh()

    def _fresh(self) -> bool:
        return self._clock.now() - self.taken <= self.timeout

    def _wait(self, done: Callable[[], bool], patience: float) -> bool:
        end = self._clock.now() + patience
        self._receive()
        while not done():
            if self._clock.now() >= end:
                return False
            self._clock.sleep_until(self._clock.now() + _GLANCE)
            self._receive()
        return True

    def _ask(
        self,
        kind: int,
        payload: bytes = b"",
        also: Callable[[], bool] = lambda: True,
        patience: float | None = None,
    ) -> None:
        """Send a frame, and again at intervals, until the board has taken it."""
        end, numbers = self._clock.now() + (patience or self.timeout), set[int]()

        def answered() -> bool:
            return self.status.accepted in numbers and self._fresh() and also()

        self._receive()
        while self._clock.now() < end:
            numbers.add(self._send(kind, payload))
            if self._wait(answered, _RETRY):
                return
        self.armed = False
        raise Fault(f"the board on {self.name} does not answer in time.", "link")

    def refresh(self) -> Status:
        """The newest status. A fault if there is none, or if the board has stopped by itself."""
        self._receive()
        self._require_running()
        if not self._fresh():
            self._ask(packets.PING)
            self._require_running()
        elif not self.armed and self.status.state >= State.ARMED:
            self._send(packets.DISARM)
        elif self._clock.now() - self._last_sent > self.timeout:
            self._send(packets.PING)  # the clocks drift apart
        return self.status

    def _require_running(self) -> None:
        if self.armed and self.status.state < State.ARMED:
            self.armed = False
            raise self._refusal("has stopped")

    def arm(self, fingerprint: int, period: int, *, shadow: bool = False) -> None:
        """Let orders move things. The board begins afresh, and its watchdog starts."""
        self.armed = False
        self._ask(packets.DISARM)
        self._ask(packets.ARM, packets.arming(fingerprint, period, shadow))
        if self.status.state != (State.SHADOW if shadow else State.ARMED):
            raise self._refusal("will not arm")
        self.armed = True

    def order(self, values: Sequence[float]) -> None:
        if not self.armed:
            raise Fault(f"the board on {self.name} is not armed.", "link")
        self._receive()
        self._send(packets.ORDERS, packets.packed(values))

    def disarm(self) -> None:
        """This neither waits nor fails: if it does not arrive, the board's watchdog stops it."""
        self.armed = False
        with contextlib.suppress(Fault):
            self._send(packets.DISARM)

    def calibrate(self, values: Mapping[str, Any]) -> None:
        """Replace some of the board's calibration. It stores them, if it has anywhere to."""
        known = self.calibration.values
        try:
            values = {meant(name, known, "calibration"): value for name, value in values.items()}
        except ValueError as error:
            raise Fault(f"on the board {error}", "setup") from None
        for name, value in values.items():
            if type(value) not in (int, float) or not abs(value) < 1e38:
                raise Fault(f"the calibration {name} must be a number, not {value!r}.", "setup")
        wanted = known | {name: float(np.float32(value)) for name, value in values.items()}
        if missing := [name for name, value in wanted.items() if math.isnan(value)]:
            raise Fault(f"the board's calibration also needs {', '.join(missing)}.", "setup")
        if wanted != known or not self.calibration.stored:
            self.armed = False
            self._ask(packets.DISARM)
            payload = packets.packed(list(wanted.values()))
            self._ask(
                packets.CALIBRATE, payload, lambda: self.calibration.values == wanted, _STORING
            )

    def close(self) -> None:
        """Disarm the board, and collect the end of its log."""
        self.armed = False
        if self._port.is_open:
            with contextlib.suppress(Fault):
                self._ask(packets.DISARM, also=lambda: not self.status.buffered)
            self._port.close()


def _opened(port: str, baud: int) -> Any:
    try:
        import serial
        import serial.tools.list_ports
    except ImportError:
        raise Fault("a serial link needs pyserial: pip install pyserial.", "setup") from None
    try:
        return serial.Serial(port, baud, timeout=0, write_timeout=0, exclusive=True)
    except (OSError, ValueError, OverflowError) as error:
        ports = ", ".join(found.device for found in serial.tools.list_ports.comports()) or "none"
        raise Fault(f"{port} cannot be opened: {error}. Ports here: {ports}.", "setup") from None
