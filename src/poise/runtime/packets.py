"""The serial link's wire format, which docs/firmware.md lays out. The C side is `poise_wire.c`."""

import binascii
import enum
import json
import re
import struct
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

VERSION = 1
MAX_PAYLOAD = 124
MAX_VALUES = 24
"""A board's readings, orders and commands together."""

HELLO, PING, ARM, ORDERS, DISARM, CALIBRATE = b"hpaodc"
DESCRIPTION, CALIBRATION, STATUS, LOG = b"DCSL"

_HEADER = struct.Struct("<BBHI")
_LONGEST = _HEADER.size + MAX_PAYLOAD + 2
_END, _ESCAPE = b"\xc0", b"\xdb"
_BAD_ESCAPE = re.compile(b"\xdb(?![\xdc\xdd])")


class Frame(NamedTuple):
    kind: int
    sequence: int
    time: int
    """The board's microseconds: its own now, or from the host, the newest that it has seen."""
    payload: bytes = b""


def encoded(frame: Frame, version: int = VERSION) -> bytes:
    body = _HEADER.pack(version, frame.kind, frame.sequence, frame.time) + frame.payload
    body += binascii.crc_hqx(body, 0xFFFF).to_bytes(2, "big")
    return _END + body.replace(_ESCAPE, b"\xdb\xdd").replace(_END, b"\xdb\xdc") + _END


class Decoder:
    """Finds the frames in a stream of bytes, however it is cut up, and counts the rest."""

    def __init__(self) -> None:
        self.corrupt = 0
        self.other_version: int | None = None
        """Of the last frame that was whole but for that."""
        self._rest = b""

    def frames(self, received: bytes) -> list[Frame]:
        *pieces, rest = (self._rest + received).split(_END)
        self._rest = rest[: 2 * _LONGEST + 1]  # already too long for a frame, if it is cut here
        found = [self._frame(piece) for piece in pieces if piece]
        self.corrupt += found.count(None)
        return [frame for frame in found if frame]

    def _frame(self, piece: bytes) -> Frame | None:
        body = piece.replace(b"\xdb\xdc", _END).replace(b"\xdb\xdd", _ESCAPE)
        if _BAD_ESCAPE.search(piece) or not _HEADER.size + 2 <= len(body) <= _LONGEST:
            return None
        if binascii.crc_hqx(body, 0xFFFF):  # that of a message and its own CRC is zero
            return None
        version, kind, sequence, time = _HEADER.unpack_from(body)
        if version != VERSION:
            self.other_version = version
            return None
        return Frame(kind, sequence, time, body[_HEADER.size : -2])


class State(enum.IntEnum):
    BOOTED = 0
    DISARMED = 1
    ARMED = 2
    SHADOW = 3


class Description(NamedTuple):
    fingerprint: int
    """Of the board's controller, or 0 if it has none."""
    period: int
    timeout: int
    """Both in microseconds."""
    readings: int
    orders: int
    commands: int
    names: list[str]

    @property
    def width(self) -> int:
        return self.readings + self.orders + self.commands


class Calibration(NamedTuple):
    values: dict[str, float]
    stored: bool
    """They are from memory that outlasts a reset."""


class Status(NamedTuple):
    state: int
    reason: int
    trusted: bool
    """What the sketch says of its readings."""
    accepted: int
    """The sequence number of the newest frame that the board took."""
    corrupt: int
    repeated: int
    late: int
    buffered: int
    """Rows of the log that are still to be sent."""
    silence: int
    """Microseconds since it took that frame."""
    steps: int
    slowest: int
    """The most microseconds from a deadline to its commands. All counts are since the greeting."""
    row: tuple[float, ...]


def packed(values: Any) -> bytes:
    return struct.pack(f"<{len(values)}f", *values)


def _floats(payload: bytes) -> tuple[float, ...]:
    return struct.unpack(f"<{len(payload) // 4}f", payload)


def _words(payload: bytes) -> list[str]:
    return payload.decode(errors="replace").split()


# Each of these raises struct.error for a payload of the wrong size.


def description_in(payload: bytes) -> Description:
    return Description._make([*struct.unpack("<3I3B", payload[:15]), _words(payload[15:])])


def calibration_in(payload: bytes) -> Calibration:
    count, stored = struct.unpack("<B?", payload[:2])
    values = struct.unpack(f"<{count}f", payload[2 : 2 + 4 * count])
    names = _words(payload[2 + 4 * count :])
    names += [f"unnamed_{k + 1}" for k in range(len(names), count)]
    return Calibration(dict(zip(names, values, strict=False)), stored)


def status_in(payload: bytes) -> Status:
    return Status._make([*struct.unpack("<BB?5H3I", payload[:25]), _floats(payload[25:])])


def log_in(payload: bytes, width: int) -> tuple[int, list[tuple[float, ...]]]:
    """The first row's tick, which counts periods since the board started, and the rows."""
    (tick,) = struct.unpack("<I", payload[:4])
    return tick, list(struct.iter_unpack(f"<{width}f", payload[4:]))


def arming(fingerprint: int, period: int, shadow: bool) -> bytes:
    return struct.pack("<II?", fingerprint, period, shadow)


def columns_of(manifest: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
    """The shapes of a controller's readings, references and commands, in the order of a row."""
    signals, commands = (
        {name: tuple(one["shape"]) for name, one in manifest[side].items()}
        for side in ("signals", "commands")
    )
    references = [name for name, one in manifest["signals"].items() if one["reference"]]
    return (
        {name: shape for name, shape in signals.items() if name not in references},
        {name: shape for name, shape in signals.items() if name in references},
        commands,
    )


def fingerprint(manifest: Mapping[str, Any]) -> int:
    """Tells controllers apart, by their signals and by their answers in the self-test. Never 0."""
    columns = [list(side.items()) for side in columns_of(manifest)]
    facts = [columns, manifest["self_test"], manifest["briefing_sha256"]]
    return zlib.crc32(json.dumps(facts, sort_keys=True).encode()) or 1
