"""What node and gateway exchange: headers, frames and requests. `docs/streams.md` lays them out."""

import struct
import zlib
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from subnyq.errors import SubnyqError

VERSION = 2

MAGIC = b"\x89SNQ"
"""Starts a header, in every format."""

OPENING = struct.Struct("<4sBBI")
CHECKSUM = struct.Struct("<I")
TAG = struct.Struct("<BH")  # a frame's kind and level, then its session
BYTES = [bytes([value]) for value in range(256)]
LONGEST_NAME = 64
LONGEST_HEADER = 176

SESSIONS = 1 << 16
SERIAL_MIX = 0x9E3779B1
MOST_WINDOWS = 255
MOST_ROWS = 4080

OVERHEAD = 16
"""The most that a frame adds to its payload, and so the longest request."""

SMALLEST_PACKET = 20
SMALLEST_FRAME = 160
"""Frames are filled at least so far, and are cut into packets if the radio's are smaller."""

LARGEST_FRAME = 4096

HEADER_EVERY = 1024
"""Windows after which a node repeats its header, for a gateway that can't ask."""

REMEMBERED_REQUESTS = 16

WHOLE = -1
"""The base of windows of which the gateway holds nothing."""

HEADER = -2
"""As a request's base, it asks for the header."""

FLAGGED = 64
"""Whole windows with flags are sent as a finer frame, whose base is this plus the flags."""

IS_FLAT, IS_MARKED = 1, 2
"""Flags: the windows are dead though their samples are valid; the wearer pressed the button."""

UNIX_EPOCH_US = (datetime(1970, 1, 1) - datetime.min) // timedelta(microseconds=1)
MICROSECOND, MINUTE, DAY_MINUTES = timedelta(microseconds=1), timedelta(minutes=1), 1440


class Kind(IntEnum):
    LIVE = 0  # windows at the level at which they were first sent
    FINER = 1  # what a finer level adds to the base
    END = 2  # the recording is over
    REQUEST = 3  # from the gateway: with no windows, a level; else those windows


LIVE, FINER, END, REQUEST = map(int, Kind)  # plain numbers compare faster


class Frame(NamedTuple):
    kind: int
    session: int = 0
    level: int = 0
    first: int = 0
    windows: int = 0
    base: int = WHOLE
    payload: bytes = b""
    flags: int = 0  # of each live window; an end frame has those of the last part as its level


@dataclass
class LinkFaults:
    """Counts of frames."""

    lost: int = 0
    recovered: int = 0  # came after later ones, or when asked for again
    damaged: int = 0
    repeated: int = 0
    truncated: int = 0
    late: int = 0
    foreign: int = 0


@dataclass(frozen=True)
class Header:
    """Opens a session."""

    model: str
    key: int  # of the sensing
    channels: int  # a bit for each of the model's channels that the node has
    lead: str = ""
    serial: int = 0  # the node's, or 0 if it doesn't say
    boot: int = 0
    start: datetime | None = None

    @cached_property
    def session(self) -> int:
        """What its frames carry. Nodes that count their boots alike still differ."""
        return (self.boot + (self.serial * SERIAL_MIX >> 16)) % SESSIONS

    def pack(self) -> bytes:
        start_us = zone = 0
        if self.start:
            start_us = (self.start.replace(tzinfo=None) - datetime.min) // MICROSECOND
            offset = self.start.utcoffset()
            zone = 0 if offset is None else offset // MINUTE + DAY_MINUTES
        names = b"\0".join(name.encode()[:LONGEST_NAME] for name in (self.model, self.lead))
        rest = write_numbers(self.channels, self.serial, self.boot, start_us, zone) + names
        size = OPENING.size + len(rest) + CHECKSUM.size
        return _sealed(OPENING.pack(MAGIC, VERSION, size, self.key) + rest, 0)

    @classmethod
    def unpack(cls, data: bytes) -> Header:
        """Read a header whose checksum is sound."""
        _, version, _, key = OPENING.unpack_from(data)
        check_version(version)
        try:
            numbers, names = read_numbers(data[OPENING.size : -CHECKSUM.size], 5)
            channels, serial, boot, start_us, zone = numbers
            start = datetime.min + start_us * MICROSECOND if start_us else None
            if start and zone:
                start = start.replace(tzinfo=timezone((zone - DAY_MINUTES) * MINUTE))
        except (ValueError, OverflowError) as error:
            raise SubnyqError("the stream's header is malformed; check the node") from error
        model, _, lead = names.decode(errors="ignore").partition("\0")
        return cls(model, key, channels, lead, serial, boot, start)


def check_version(version: int) -> None:
    if version > VERSION:
        raise SubnyqError(
            f"stream format {version} is newer than this subnyq reads ({VERSION}); upgrade"
        )
    if version < VERSION:
        raise SubnyqError(
            f"the node sends stream format {version}; export it again. A file that holds that "
            "format alone still runs"
        )


def write_frame(frame: Frame, key: int) -> bytes:
    """Seal a frame. The checksum starts from the sensing's `key`."""
    kind, session, level, first, windows, base, payload, flags = frame
    if flags:
        kind, base = FINER, FLAGGED + flags
    head = TAG.pack(kind << 6 | level, session) + _write_number(first) + BYTES[windows]
    body = head + BYTES[base & 255] + payload if kind in (FINER, REQUEST) else head + payload
    return _sealed(_write_number(len(body) + CHECKSUM.size) + body, key)


def write_item(item: Header | Frame, key: int) -> bytes:
    return item.pack() if isinstance(item, Header) else write_frame(item, key)


def write_numbers(*numbers: int) -> bytes:
    """Write each as LEB128: seven bits a byte, from the lowest."""
    return b"".join(map(_write_number, numbers))


def _write_number(number: int) -> bytes:
    digits = b""
    while number > 127:
        digits += BYTES[number & 127 | 128]
        number >>= 7
    return digits + BYTES[number]


def read_numbers(data: bytes, count: int) -> tuple[list[int], bytes]:
    """Return so many numbers and the bytes after them, or raise ValueError."""
    numbers: list[int] = []
    number = shift = 0
    for place, byte in enumerate(data[: 10 * count], 1):
        number, shift = number | (byte & 127) << shift, shift + 7
        if byte < 128:
            numbers, number, shift = [*numbers, number], 0, 0
            if len(numbers) == count:
                return numbers, data[place:]
    raise ValueError("the numbers are cut short")


def _sealed(body: bytes, key: int) -> bytes:
    return body + CHECKSUM.pack(zlib.crc32(body, key))
