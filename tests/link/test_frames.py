from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from subnyq.link.frames import (
    FINER,
    LIVE,
    LONGEST_HEADER,
    OVERHEAD,
    REQUEST,
    WHOLE,
    Frame,
    Header,
    write_frame,
)
from subnyq.link.reader import FrameReader

KEY = 7


def numbered(count, size=30):
    random = np.random.default_rng(0)
    return [Frame(LIVE, 9, 1, 8 * at, 8, WHOLE, random.bytes(size)) for at in range(count)]


def read_in_pieces(data, piece, key=KEY):
    reader = FrameReader(key, 5000)
    pieces = [bytes(data[at : at + piece]) for at in range(0, len(data), piece)]
    found = [item for each in [*pieces, b""] for item in reader.read(each, last=not each)]
    return found, reader.faults


@given(
    kind=st.integers(0, 3),
    session=st.integers(0, 2**16 - 1),
    level=st.integers(0, 63),
    first=st.integers(0, 2**32 - 1),
    windows=st.integers(0, 255),
    base=st.integers(-2, 63),
    payload=st.binary(max_size=300),
    piece=st.integers(1, 400),
)
def test_a_frame_comes_back_from_any_pieces(
    kind, session, level, first, windows, base, payload, piece
):
    base = base if kind in (FINER, REQUEST) else WHOLE
    frame = Frame(kind, session, level, first, windows, base, payload)
    data = write_frame(frame, KEY)
    assert len(data) <= len(payload) + OVERHEAD
    found, faults = read_in_pieces(2 * data, piece)
    assert found == [frame, frame]
    assert list(map(type, found[0])) == list(map(type, frame))
    assert not any(vars(faults).values())


@pytest.mark.parametrize("zone", [None, UTC, timezone(timedelta(hours=-3, minutes=-30))])
@pytest.mark.parametrize("start", [datetime(1969, 7, 20, 20, 17, 40, 1), datetime.max])
def test_the_longest_header_comes_back_without_a_key(start, zone):
    start = start.replace(tzinfo=zone)
    header = Header("m" * 64, 2**32 - 1, 2**64 - 1, "é" * 32, 2**32 - 1, 2**32 - 1, start)
    assert len(header.pack()) <= LONGEST_HEADER
    (found,), _ = read_in_pieces(b"?" + header.pack(), 20, key=1)
    assert (found, found.start.utcoffset()) == (header, start.utcoffset())


@given(st.integers(0, 39), st.integers(1, 255), st.integers(1, 60))
def test_any_damaged_byte_costs_its_own_frame_only(offset, flip, piece):
    frames = numbered(5)
    data = bytearray(b"".join(write_frame(frame, KEY) for frame in frames))
    data[2 * 40 + offset] ^= flip
    found, faults = read_in_pieces(data, piece)
    assert (found, faults.damaged) == (frames[:2] + frames[3:], 1)


def test_a_frame_that_lost_packets_does_not_hold_up_the_next():
    reader, long, short = FrameReader(KEY, 5000), numbered(1, 200)[0], numbered(2, 10)[1]
    assert not reader.read(write_frame(long, KEY)[:40])
    assert reader.read(write_frame(short, KEY)) == [short]


def test_frames_of_other_sensing_fail_their_checksum():
    found, faults = read_in_pieces(b"".join(write_frame(each, 8) for each in numbered(3)), 50)
    assert (found, faults.truncated) == ([], 1)


def test_rubbish_is_not_kept():
    reader, random = FrameReader(KEY, 5000), np.random.default_rng(0)
    for _ in range(20):
        assert not reader.read(random.bytes(4000))
    assert len(reader._state.pending) < 5000
