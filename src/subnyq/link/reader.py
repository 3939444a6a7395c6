"""Finds headers and frames in bytes that arrive in any pieces, with any missing."""

import zlib
from dataclasses import dataclass, field

import numpy as np

from subnyq.errors import SubnyqError
from subnyq.jit import borrowing, inlined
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

IS_HEADER, IS_NOTHING = -1, -2  # as kinds

Head = tuple[int, int, int, int, int, int, int, int]
"""A frame's fields, with the place where its payload starts."""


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
        rest = len(data)
        while done < len(data):
            start, end, head = _scan(data, done, seen, self._key, self._largest)
            kind, session, level, first, windows, base, payload, flags = head
            if kind == IS_NOTHING:
                rest = start
                break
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


@borrowing
def _scan(data: bytes, place: int, seen: int, key: int, largest: int) -> tuple[int, int, Head]:
    """Return the start, end and head of the next header or frame, from `place` on.

    If there is none, they bound the bytes that may yet make one. None lies wholly within the
    first `seen` bytes.
    """
    rest = len(data)
    for start in range(place, len(data)):
        header = _header_end(data, start)
        if header > BAD:
            return start, header, _bare(IS_HEADER)
        end = _frame_end(data, start, seen, key, largest)
        if end > BAD:
            head = _read_head(data, start, end)
            if head[0] != IS_NOTHING:
                return start, end, head
        elif CUT in (header, end):
            rest = min(rest, start)
    return rest, len(data), _bare(IS_NOTHING)


@inlined
def _bare(kind: int) -> Head:
    return int(kind), 0, 0, 0, 0, 0, 0, 0


@inlined
def _byte(data: bytes, place: int) -> int:
    """Signed, since Numba makes a float of what may be either signed or unsigned."""
    return int(np.int64(data[place]))


@inlined
def _number(data: bytes, place: int, stop: int) -> tuple[int, int]:
    """Return a number of up to five bytes and the place after it, or −1 if there is none."""
    number = 0
    for at in range(place, min(stop, place + 5)):
        number |= int(data[at] & 127) << 7 * (at - place)
        if data[at] < 128:
            return number, at + 1
    return -1, place


@inlined
def _is_sealed(data: bytes, start: int, end: int, key: int) -> bool:
    register = key ^ 0xFFFFFFFF
    for at in range(start, end):
        register = CRC_TABLE[(register ^ data[at]) & 255] ^ register >> 8
    return register == RESIDUE


@inlined
def _header_end(data: bytes, start: int) -> int:
    for at in range(min(4, len(data) - start)):
        if data[start + at] != MAGIC_BYTES[at]:
            return BAD
    if start + 6 > len(data) or start + data[start + 5] > len(data):
        return CUT
    end = start + int(data[start + 5])
    return end if end - start >= SHORTEST_HEADER and _is_sealed(data, start, end, 0) else BAD


@inlined
def _frame_end(data: bytes, start: int, seen: int, key: int, largest: int) -> int:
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
def _read_head(data: bytes, start: int, end: int) -> Head:
    tag = _number(data, start, end)[1]
    kind, level = divmod(_byte(data, tag), 64)
    session = _byte(data, tag + 1) + 256 * _byte(data, tag + 2)
    first, count = _number(data, tag + 3, end - 4)
    has_base = kind in (FINER, REQUEST)
    payload, flags = count + 1 + has_base, 0
    if not 0 <= first < 1 << 32 or payload > end - 4:
        return _bare(IS_NOTHING)
    base = int(np.int8(data[count + 1])) if has_base else WHOLE
    if kind == FINER and base >= FLAGGED:
        kind, base, flags = LIVE, WHOLE, base - FLAGGED
    return kind, session, level, first, _byte(data, count), base, payload, flags
