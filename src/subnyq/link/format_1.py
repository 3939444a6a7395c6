"""Reads stored streams of format 1, and turns their frames into today's."""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from subnyq.arrays import Integers
from subnyq.errors import SubnyqError
from subnyq.link.coder import RowCoder
from subnyq.link.frames import (
    CHECKSUM,
    END,
    FINER,
    LIVE,
    MAGIC,
    VERSION,
    WHOLE,
    Frame,
    Header,
    LinkFaults,
    write_numbers,
)
from subnyq.link.reader import Item
from subnyq.link.stream import Stream, read_pieces

OPENING = struct.Struct("<4sBBIHQ")
HEAD = struct.Struct("<HBHIBBB")
TOTALS = struct.Struct("<QI")
BLOCK = 16
SOONEST_WRAP = 256

FOREIGN = (
    "frames of a second recording are mixed in, as after a node restarts or when two share a "
    "link; stream format 1 can't tell them apart"
)


class OldFrame(NamedTuple):
    kind: int
    level: int
    first: int
    windows: int
    start: int  # a row
    stop: int
    payload: bytes


def read_header(path: Path) -> tuple[Header, int, int]:
    """Return the header, whose key is that of a model's weights, its size and the largest frame."""
    data = next(read_pieces(path)).ljust(OPENING.size, b"\0")
    _, _, size, key, largest, channels = OPENING.unpack_from(data)
    body = data[: max(0, size - CHECKSUM.size)]
    if size < OPENING.size or data[len(body) : size] != CHECKSUM.pack(zlib.crc32(body)):
        raise SubnyqError("the stream's header is damaged; copy it again")
    model, _, lead = body[OPENING.size :].decode(errors="ignore").partition("\0")
    return Header(model, key, channels, lead), size, largest


def read_stream(path: Path, coder: RowCoder | None) -> Stream:
    """Without a coder, windows that were cut across frames are left as they are."""
    header, size, largest = read_header(path)
    faults, items = LinkFaults(), list[Item]([header])
    parts: dict[tuple[int, int], tuple[Integers, int, int]] = {}
    data = path.read_bytes()
    if (newer := data.find(MAGIC + bytes([VERSION]))) > 0:
        raise SubnyqError(
            f"holds stream format 1, then {VERSION} from byte {newer}; split it there"
        )
    for old in _find_frames(data[size:], header.key, largest, faults):
        if old.kind == END and len(old.payload) == TOTALS.size:
            payload = write_numbers(*TOTALS.unpack(old.payload))
            items.append(Frame(END, first=old.first, payload=payload))
        elif old.kind < END and not coder:
            items.append(Frame(old.kind, 0, old.level, old.first, old.windows))
        elif old.kind < END and coder and old.level < len(coder.rows) - 1:
            items += _convert(old, coder, parts)
    return Stream(items, faults, path.stat().st_size)


def _find_frames(data: bytes, key: int, largest: int, faults: LinkFaults) -> Iterator[OldFrame]:
    position, searching, newest = 0, False, 0
    by_window: dict[tuple[int, int], int] = {}
    by_number: dict[int, tuple[int, int]] = {}
    while position + HEAD.size + CHECKSUM.size <= len(data):
        size, tag, sequence, first, windows, start, stop = HEAD.unpack_from(data, position)
        end = position + size - CHECKSUM.size
        plausible = HEAD.size + CHECKSUM.size <= size <= largest
        checksum = zlib.crc32(data[position:end], key) if plausible else 0
        if not plausible or data[end : position + size] != CHECKSUM.pack(checksum):
            position, searching = position + 1, True
            continue
        faults.damaged += searching
        payload, position, searching = data[position + HEAD.size : end], position + size, False
        # One node sends each window once, and takes many windows to use a frame's number again.
        newest = max(newest, first)
        known, known_at = by_number.get(sequence, (checksum, newest))
        if known != checksum and newest - known_at < SOONEST_WRAP:
            raise SubnyqError(FOREIGN)
        if tag >> 6 == LIVE and by_window.setdefault((first, start), checksum) != checksum:
            raise SubnyqError(FOREIGN)
        by_number[sequence] = checksum, newest
        yield OldFrame(tag >> 6, tag & 63, first, windows, start * BLOCK, stop * BLOCK, payload)
    faults.truncated += searching or position < len(data)


def _convert(
    old: OldFrame, coder: RowCoder, parts: dict[tuple[int, int], tuple[Integers, int, int]]
) -> Iterator[Frame]:
    """A frame could hold any blocks of rows. `parts` has the windows that are not yet whole."""
    bases = coder.rows[: old.level] if old.kind == FINER else [0]
    rows = coder.rows[old.level]
    if old.start in bases and old.stop >= rows:
        base = bases.index(old.start) if old.kind == FINER else WHOLE
        yield Frame(old.kind, 0, old.level, old.first, old.windows, base, old.payload)
        return
    values, exponents = np.zeros((old.windows, rows), np.int32), np.zeros(old.windows, np.int32)
    stop = min(old.stop, rows)
    if not coder.decode_rows(old.payload, values, exponents, old.level, old.start, stop):
        return
    for index, own in enumerate(values):
        name = old.first + index, old.kind << 6 | old.level
        before, start, reached = parts.pop(name, (own, old.start, old.start))
        if reached < old.start:
            continue
        own[: old.start] = before[: old.start]
        usable = [at for at, size in enumerate(bases) if size >= start]
        if stop < rows:
            parts[name] = own, start, stop
        elif usable:
            base = usable[0] if old.kind == FINER else WHOLE
            payload, _ = coder.encode(own[None], exponents[index:], base, old.level, 0)
            yield Frame(old.kind, 0, old.level, name[0], 1, base, payload)
