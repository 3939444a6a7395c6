import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from subnyq.link.coder import decode_windows, encode_windows
from subnyq.link.frames import (
    BLOCK,
    OVERHEAD,
    SMALLEST_FRAME,
    Frame,
    FrameReader,
    FrameWriter,
    Kind,
)

GROUPS = np.arange(32, dtype=np.int32) // 16
FOLLOWS = (GROUPS == 0) & (np.arange(32) > 0)
DEAD = 63
extremes = st.integers(-(2**30), 2**30) | st.integers(-40, 40)


def encode(values, exponents, dead, start, stop, groups, follows, capacity):
    out = np.full(capacity, 255, np.uint8)
    size, *rest = encode_windows(
        0, len(values), start, stop, values, exponents, dead, groups, follows, out
    )
    return out[:size], *rest


@given(
    values=arrays(np.int32, (5, 32), elements=extremes),
    exponents=arrays(np.int32, 5, elements=st.integers(0, DEAD)),
    capacity=st.integers(20, 1500),
)
def test_the_windows_that_fit_come_back_exactly(values, exponents, capacity):
    payload, count, _ = encode(values, exponents, DEAD, 0, 32, GROUPS, FOLLOWS, capacity)
    back, back_exponents = np.zeros((count, 32), np.int32), np.zeros(count, np.int32)
    assert len(payload) <= capacity
    assert decode_windows(payload, back, back_exponents, DEAD, 0, 32, GROUPS, FOLLOWS)
    alive = exponents[:count] != DEAD
    np.testing.assert_array_equal(back_exponents, exponents[:count])
    np.testing.assert_array_equal(back[alive], values[:count][alive])


@given(values=arrays(np.int32, (1, 32), elements=extremes))
def test_one_block_always_fits_the_smallest_frame(values):
    exponents, capacity = np.array([62], np.int32), SMALLEST_FRAME - OVERHEAD
    assert encode(values, exponents, DEAD, 0, BLOCK, GROUPS, FOLLOWS, capacity)[1] == 1


@given(st.binary(max_size=30))
def test_too_short_a_payload_is_rejected(payload):
    values, exponents = np.zeros((200, 32), np.int32), np.zeros(200, np.int32)
    data = np.frombuffer(payload, np.uint8)
    assert not decode_windows(data, values, exponents, DEAD, 0, 32, GROUPS, FOLLOWS)


def numbered_frames(count, key=7):
    writer = FrameWriter(key)
    return [writer.write(Frame(Kind.LIVE, first=index, payload=b"abc")) for index in range(count)]


@given(st.integers(0, OVERHEAD + 2), st.integers(1, 255), st.integers(1, 60))
def test_any_damaged_byte_costs_its_own_frame_only(offset, flip, piece):
    frames = numbered_frames(5)
    data = bytearray(b"".join(frames))
    data[2 * len(frames[0]) + offset] ^= flip
    reader = FrameReader(7, 244)
    pieces = [bytes(data[at : at + piece]) for at in range(0, len(data), piece)]
    found = [frame.first for each in [*pieces, b""] for frame in reader.read(each, last=not each)]
    assert found == [0, 1, 3, 4]
    assert (reader.faults.damaged, reader.faults.lost) == (1, 0)


def test_sequence_numbers_wrap_without_a_fault():
    reader = FrameReader(7)
    assert sum(1 for _ in reader.read(b"".join(numbered_frames(70_000)), last=True)) == 70_000
    assert not any(vars(reader.faults).values())


def test_frames_of_another_model_fail_their_checksum():
    assert not list(FrameReader(8).read(b"".join(numbered_frames(3)), last=True))
