"""Finds headers and frames in bytes that arrive in any pieces, with any missing."""

import zlib
from dataclasses import dataclass, field

import numpy as np

from subnyq.arrays import Bytes, Indices
from subnyq.errors import SubnyqError
from subnyq.jit import compiled, inlined
from subnyq.link.frames import (
    FINER,
    FLAGGED,
    LIVE,
    MAGIC,
    OPENING,
    REQUEST,
    WHOLE,
    Frame,
    Header,
    LinkFaults,
)

Item = Header | Frame

CRC_TABLE = np.array([zlib.crc32(bytes([byte]), 0xFFFFFFFF) ^ 0xFFFFFFFF for byte in range(256)])
RESIDUE = 0xDEBB20E3
"""What bytes that end in their own CRC leave in its register."""

SHORTEST = 10
SHORTEST_HEADER = OPENING.size + 4
MAGIC_BYTES = np.frombuffer(MAGIC, np.uint8)
BAD, CUT = 0, -1
"""In place of where a frame ends: it is none, or it may be one when more bytes have come."""

START, END, KIND, SESSION, LEVEL, FIRST, WINDOWS, BASE, PAYLOAD, FLAGS = range(10)
"""What a scan gives for each frame."""

IS_HEADER = -1  # as a kind


@dataclass
class ReaderState:
    faults: LinkFaults = field(default_factory=LinkFaults)
    pending: bytes = b""  # from the first place where a frame may yet be completed
    searching: bool = False  # bytes were skipped since the last frame


class FrameReader:
    """A frame that has lost a packet never holds up those after it."""

    def __init__(self, key: int, largest: int, state: ReaderState | None = None) -> None:
        self._key, self._largest, self._state = key, largest, state or ReaderState()
        self.faults = self._state.faults
        self.refusal = ""
        """Why the latest header that can't be read is so."""

    def read(self, data: bytes, *, last: bool = False) -> list[Item]:
        items: list[Item] = []
        state, done = self._state, 0
        seen, data = len(state.pending), state.pending + data
        found, rest = _scan(np.frombuffer(data, np.uint8), seen, self._key, self._largest)
        for (
            start,
            end,
            kind,
            session,
            level,
            first,
            windows,
            base,
            payload,
            flags,
        ) in found.tolist():
            if start > done or state.searching:
                self.faults.damaged += 1
                state.searching = False
            done = end
            if kind != IS_HEADER:
                own = data[payload : end - 4]
                items.append(Frame(kind, session, level, first, windows, base, own, flags))
                continue
            try:
                items.append(Header.unpack(data[start:end]))
            except SubnyqError as error:
                self.refusal = str(error)
        state.pending, state.searching = data[rest:], state.searching or rest > done
        if last and (state.pending or state.searching):
            self.faults.truncated += 1
        return items


@compiled
def _scan(data: Bytes, seen: int, key: int, largest: int) -> tuple[Indices, int]:
    """Return a row for each header or frame, and where the bytes that may yet make one start.

    None lies wholly within the first `seen` bytes.
    """
    found = np.zeros((len(data) // SHORTEST, FLAGS + 1), np.int64)
    count, start, rest = 0, 0, len(data)
    while start < len(data):
        end = header = _header_end(data, start)
        if header <= BAD:
            end = _frame_end(data, start, seen, key, largest)
        if end <= BAD:
            rest = min(rest, start) if CUT in (header, end) else rest
            start += 1
            continue
        row = found[count]
        row[START], row[END], row[KIND] = start, end, IS_HEADER
        if header > BAD or _read_head(data, start, end, row):
            count, start, rest = count + 1, end, len(data)
        else:
            start += 1
    return found[:count], rest


@inlined
def _number(data: Bytes, place: int, stop: int) -> tuple[int, int]:
    """Return a number of up to five bytes and the place after it, or −1 if there is none."""
    number = 0
    for at in range(place, min(stop, place + 5)):
        number |= int(data[at] & 127) << 7 * (at - place)
        if data[at] < 128:
            return number, at + 1
    return -1, place


@inlined
def _is_sealed(data: Bytes, start: int, end: int, key: int) -> bool:
    register = key ^ 0xFFFFFFFF
    for at in range(start, end):
        register = CRC_TABLE[(register ^ data[at]) & 255] ^ register >> 8
    return register == RESIDUE


@inlined
def _header_end(data: Bytes, start: int) -> int:
    for at in range(min(4, len(data) - start)):
        if data[start + at] != MAGIC_BYTES[at]:
            return BAD
    if start + 6 > len(data) or start + data[start + 5] > len(data):
        return CUT
    end = start + int(data[start + 5])
    return end if end - start >= SHORTEST_HEADER and _is_sealed(data, start, end, 0) else BAD


@inlined
def _frame_end(data: Bytes, start: int, seen: int, key: int, largest: int) -> int:
    size, body = _number(data, start, len(data))
    if size < 0:
        return CUT if start + 3 > len(data) else BAD
    end = body + size
    if not SHORTEST <= end - start <= largest or end <= seen:
        return BAD
    if end > len(data):
        return CUT
    return end if _is_sealed(data, start, end, key) else BAD


@inlined
def _read_head(data: Bytes, start: int, end: int, row: Indices) -> bool:
    tag = _number(data, start, end)[1]
    kind = data[tag] >> 6
    first, count = _number(data, tag + 3, end - 4)
    has_base = kind in (FINER, REQUEST)
    row[KIND], row[LEVEL] = kind, data[tag] & 63
    row[SESSION] = data[tag + 1] + 256 * data[tag + 2]
    row[FIRST], row[WINDOWS], row[PAYLOAD] = first, data[count], count + 1 + has_base
    row[BASE] = np.int8(data[count + 1]) if has_base else WHOLE
    row[FLAGS] = 0
    if kind == FINER and row[BASE] >= FLAGGED:
        row[KIND], row[BASE], row[FLAGS] = LIVE, WHOLE, row[BASE] - FLAGGED
    return bool(0 <= first < 1 << 32 and row[PAYLOAD] <= end - 4)
