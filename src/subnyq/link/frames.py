"""Frames: the packets that node and gateway exchange. `docs/formats.md` gives their layout."""

import struct
import zlib
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import count
from typing import NamedTuple

MAGIC = b"\x89SNQ"
"""Starts a stream's header. No frame is long enough to start so."""

HEAD = struct.Struct("<HBHIBBB")
CHECKSUM = struct.Struct("<I")
OVERHEAD = HEAD.size + CHECKSUM.size

TOTALS = struct.Struct("<QI")
"""The payload of an END frame: microseconds recorded, and bytes that the node has heard."""

BLOCK = 16
"""A window that overflows a frame is cut at a multiple of this many rows."""

MOST_ROWS = 255 * BLOCK

SMALLEST_FRAME = 160
"""Holds one block of the longest codes."""

LARGEST_FRAME = 4096

SEQUENCES = 1 << 16
REMEMBERED = 256
RESIDUE = 0x2144DF1C


class Kind(IntEnum):
    LIVE = 0  # windows as they are sensed
    KEPT = 1  # finer rows of earlier windows
    END = 2  # the recording is over
    REQUEST = 3  # from the gateway: a new level, or with `count`, kept rows


_IN_ORDER = int(Kind.LIVE), int(Kind.END)


class Frame(NamedTuple):
    kind: int
    level: int = 0
    first: int = 0
    windows: int = 0
    start_block: int = 0
    stop_block: int = 0
    payload: bytes = b""


@dataclass
class LinkFaults:
    """Counts of frames."""

    lost: int = 0
    damaged: int = 0
    repeated: int = 0
    truncated: int = 0
    late: int = 0
    foreign: int = 0  # of another recording: a second node, or one that restarted


def write_frame(frame: Frame, number: int, key: int) -> bytes:
    """Seal a sender's frame of this number. The checksum starts from the model's `key`."""
    kind, level, first, windows, start, stop, payload = frame
    size, sequence = OVERHEAD + len(payload), number % SEQUENCES
    body = HEAD.pack(size, kind << 6 | level, sequence, first, windows, start, stop) + payload
    return body + CHECKSUM.pack(zlib.crc32(body, key))


class FrameWriter:
    """Numbers and seals frames."""

    def __init__(self, key: int) -> None:
        self._key, self._numbers = key, count()

    def write(self, frame: Frame) -> bytes:
        return write_frame(frame, next(self._numbers), self._key)


@dataclass
class ReaderState:
    largest: int = LARGEST_FRAME
    faults: LinkFaults = field(default_factory=LinkFaults)
    pending: bytes = b""
    searching: bool = False
    skipped: int = 0  # damaged frames, which are not to count as lost too
    expected: int = 0
    newest_window: int = -1
    ended: bool = False
    checksums: dict[int, int] = field(default_factory=dict)  # of recent frames, by sequence number


class FrameReader:
    """Finds the sound frames in bytes that arrive in any pieces, and counts the others."""

    def __init__(
        self, key: int, largest: int = LARGEST_FRAME, state: ReaderState | None = None
    ) -> None:
        self._key, self._state = key, state or ReaderState(largest)
        self.faults = self._state.faults

    def read(self, data: bytes, *, last: bool = False) -> list[Frame]:
        state, frames, position = self._state, [], 0
        data = state.pending + data
        length = len(data)
        while position + OVERHEAD <= length:
            size, tag, sequence, first, windows, start, stop = HEAD.unpack_from(data, position)
            end, plausible = position + size, OVERHEAD <= size <= state.largest
            if plausible and end > length and not last:
                break
            # A frame that ends in its own CRC always gives this one.
            if (
                not plausible
                or end > length
                or zlib.crc32(data[position:end], self._key) != RESIDUE
            ):
                # The length may be what is damaged, so look for a frame at every byte.
                state.searching = True
                position += 1
                continue
            if state.searching:
                state.searching = False
                self.faults.damaged += 1
                state.skipped += 1
            payload = data[position + HEAD.size : end - 4]
            frame = Frame(tag >> 6, tag & 63, first, windows, start, stop, payload)
            if self._is_new(frame, sequence, CHECKSUM.unpack_from(data, end - 4)[0]):
                frames.append(frame)
            position = end
        state.pending = data[position:]
        if last and (state.pending or state.searching):
            self.faults.truncated += 1
        return frames

    def _is_new(self, frame: Frame, sequence: int, checksum: int) -> bool:
        state, faults, kind = self._state, self.faults, frame.kind
        known = state.checksums.get(sequence)
        if known == checksum:
            faults.repeated += 1
            return False
        in_order, ahead = kind in _IN_ORDER, (sequence - state.expected) % SEQUENCES
        # After a long outage the numbers may have come round, and only the window tells.
        is_newest = ahead < SEQUENCES // 2 or (in_order and frame.first > state.newest_window)
        # One node numbers each frame once, and its windows only go forward.
        if is_newest:
            is_past = frame.first < state.newest_window or (state.ended and kind == Kind.LIVE)
            is_foreign = in_order and is_past
        else:
            # One that is no longer remembered passes as late. If a second node sent it, that node
            # soon comes to numbers that are.
            is_foreign = kind != Kind.REQUEST and known is not None
        if is_foreign:
            faults.foreign += 1
            return False
        if not is_newest:
            faults.lost = max(0, faults.lost - 1)  # it was only overtaken
        else:
            faults.lost += max(0, ahead - state.skipped)
            state.expected = sequence + 1
            if in_order:
                state.newest_window, state.ended = frame.first, frame.kind == _IN_ORDER[1]
            for skipped in range(sequence - ahead, sequence):
                state.checksums.pop(skipped % SEQUENCES, None)
        state.skipped, state.checksums[sequence] = 0, checksum
        # The first ones stay, since a node that restarts numbers its frames from 0 again.
        if len(state.checksums) > 3 * REMEMBERED:
            state.checksums = {
                number: own
                for number, own in state.checksums.items()
                if number < REMEMBERED or (state.expected - number) % SEQUENCES <= REMEMBERED
            }
        return True
