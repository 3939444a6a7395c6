"""Frames: the packets that node and gateway exchange. `docs/formats.md` gives their layout."""

import struct
import zlib
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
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
NEVER_CAME = 0


class Kind(IntEnum):
    LIVE = 0  # windows as they are sensed
    KEPT = 1  # finer rows of earlier windows
    END = 2  # the recording is over
    REQUEST = 3  # from the gateway: a new level, or with `count`, kept rows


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


class FrameWriter:
    """Numbers and seals frames. The checksum starts from `key`, which ties it to one model."""

    def __init__(self, key: int) -> None:
        self._key = key
        self._sequence = 0

    def write(self, frame: Frame) -> bytes:
        kind, level, *place, payload = frame
        head = HEAD.pack(OVERHEAD + len(payload), kind << 6 | level, self._sequence, *place)
        self._sequence = (self._sequence + 1) % SEQUENCES
        return head + payload + CHECKSUM.pack(zlib.crc32(head + payload, self._key))


class FrameReader:
    """Finds the sound frames in bytes that arrive in any pieces, and counts the others."""

    def __init__(self, key: int, largest: int = LARGEST_FRAME) -> None:
        self.faults = LinkFaults()
        self._key = key
        self._largest = largest
        self._pending = b""
        self._searching = False
        self._skipped = 0
        self._expected = 0
        self._newest_window = -1
        self._ended = False
        self._checksums = array("I")  # by sequence number

    def read(self, data: bytes, *, last: bool = False) -> Iterator[Frame]:
        data = self._pending + data
        position = 0
        while position + OVERHEAD <= len(data):
            size, tag, sequence, *place = HEAD.unpack_from(data, position)
            plausible = OVERHEAD <= size <= self._largest
            end = position + size
            if plausible and end > len(data) and not last:
                break
            checksum = self._verify(data[position:end]) if plausible and end <= len(data) else None
            if checksum is None:
                # The length may be what is damaged, so look for a frame at every byte.
                self._searching = True
                position += 1
                continue
            if self._searching:
                self._searching = False
                self.faults.damaged += 1
                self._skipped += 1
            payload = data[position + HEAD.size : end - CHECKSUM.size]
            frame = Frame(tag >> 6, tag & 63, *place, payload)  # type: ignore[call-arg]
            if self._is_new(frame, sequence, checksum or 1):
                yield frame
            position = end
        self._pending = data[position:]
        if last and (self._pending or self._searching):
            self.faults.truncated += 1

    def _verify(self, frame: bytes) -> int | None:
        checksum = zlib.crc32(frame[: -CHECKSUM.size], self._key)
        return checksum if frame.endswith(CHECKSUM.pack(checksum)) else None

    def _is_new(self, frame: Frame, sequence: int, checksum: int) -> bool:
        known = self._checksums[sequence] if sequence < len(self._checksums) else NEVER_CAME
        if known == checksum:
            self.faults.repeated += 1
            return False
        in_order = frame.kind in (Kind.LIVE, Kind.END)
        ahead = (sequence - self._expected) % SEQUENCES
        # After a long outage the numbers may have come round, and only the window tells.
        is_newest = ahead < SEQUENCES // 2 or (in_order and frame.first > self._newest_window)
        if frame.kind != Kind.REQUEST and self._contradicts(frame, known, is_newest):
            self.faults.foreign += 1
            return False
        self._checksums.extend([NEVER_CAME] * (sequence + 1 - len(self._checksums)))
        self._checksums[sequence] = checksum
        if is_newest:
            for skipped in range(sequence - ahead, sequence):
                if skipped % SEQUENCES < len(self._checksums):
                    self._checksums[skipped % SEQUENCES] = NEVER_CAME
            self.faults.lost += max(0, ahead - self._skipped)
            self._expected = sequence + 1
            self._newest_window = frame.first if in_order else self._newest_window
            self._ended |= frame.kind == Kind.END
        else:
            self.faults.lost = max(0, self.faults.lost - 1)  # it was only overtaken
        self._skipped = 0
        return True

    def _contradicts(self, frame: Frame, known: int, is_newest: bool) -> bool:
        """One node numbers each frame once, and its windows only go forward."""
        if not is_newest:
            return known != NEVER_CAME
        if frame.kind == Kind.KEPT:
            return False
        return frame.first < self._newest_window or (self._ended and frame.kind == Kind.LIVE)
