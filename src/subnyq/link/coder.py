"""What a coder is, and the one that serves any sensor: adaptive Exp-Golomb codes of its rows.

A window is its exponent, then its rows. The code's order follows the recent sizes in the row's
group, and starts afresh in every frame, so that each frame decodes alone.
"""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from subnyq.arrays import Bytes, Flags, Integers
from subnyq.jit import compiled, inlined

FIRST_SIZE = 128
"""Where both running sizes start, in sixteenths."""

LONGEST_PREFIX = 33

BIT_LENGTHS = np.array([value.bit_length() for value in range(256)], np.int64)


class Coder(ABC):
    """Turns consecutive windows into a frame's payload, and back.

    `base` is the level that the gateway already holds of them, or −1.
    """

    longest: int
    """The most bytes that one window can take."""

    needs_base = True
    """Whether refinement decodes only if the base of all its windows is there."""

    @abstractmethod
    def definition(self) -> int:
        """Return a checksum of all that decides the bytes."""

    def encode(
        self, values: Integers, exponents: Integers, base: int, level: int, room: int
    ) -> tuple[bytes, int]:
        """Code the first window, and more while they fit `room`. Return how many, too."""
        out = np.zeros(room + self.longest, np.uint8)
        size, count = self._encode(out, room, values, exponents, base, level)
        if size > room and count > 1:
            return self.encode(values[: count - 1], exponents, base, level, room)
        return out[:size].tobytes(), count

    @abstractmethod
    def _encode(
        self, out: Bytes, room: int, values: Integers, exponents: Integers, base: int, level: int
    ) -> tuple[int, int]:
        """Add windows to zeroed bytes until `is_full`. Return the size and their number."""

    @abstractmethod
    def decode(
        self, payload: bytes, values: Integers, exponents: Integers, base: int, level: int
    ) -> bool:
        """Bring these windows from `base` to `level` in place. Say whether the payload is sound."""


@inlined
def is_full(size: int, before: int, room: int) -> bool:
    """Say whether another window like the last, which came after `before`, would not fit."""
    return 2 * size - before > room


class RowCoder(Coder):
    needs_base = False

    def __init__(self, levels: Sequence[tuple[int, Integers, Flags]], dead: int) -> None:
        """Take each level's number of rows, their groups, and which follow the one before."""
        self._levels, self._dead = levels, dead
        self.rows = [*(rows for rows, _, _ in levels), 0]
        self.longest = 2 + (2 * LONGEST_PREFIX + 8) // 8 * max(self.rows)

    def definition(self) -> int:
        hints = [hint[:rows] for rows, *own in self._levels for hint in own]
        return zlib.crc32(np.concatenate(hints).astype("<i4").tobytes())

    def decode(
        self, payload: bytes, values: Integers, exponents: Integers, base: int, level: int
    ) -> bool:
        return self.decode_rows(
            payload, values, exponents, level, self.rows[base], self.rows[level]
        )

    def decode_rows(
        self,
        payload: bytes,
        values: Integers,
        exponents: Integers,
        level: int,
        start: int,
        stop: int,
    ) -> bool:
        data, hints = np.frombuffer(payload, np.uint8), self._levels[level][1:]
        return _decode_windows(data, values, exponents, self._dead, start, stop, *hints)

    def _encode(
        self, out: Bytes, room: int, values: Integers, exponents: Integers, base: int, level: int
    ) -> tuple[int, int]:
        rows = self.rows[base], *self._levels[level]
        return _encode_windows(out, room, values, exponents, self._dead, *rows)


@compiled
def _bit_length(value: int) -> int:
    length = 0
    while value > 255:
        value >>= 8
        length += 8
    return length + int(BIT_LENGTHS[value])


@compiled
def _order(fast: int, slow: int) -> int:
    return _bit_length((3 * fast + slow) >> 7)


@compiled
def _adapt(fast: int, slow: int, folded: int) -> tuple[int, int]:
    size = min(folded, 1 << 22) << 4
    return (fast + size) >> 1, (7 * slow + size) >> 3


@compiled
def _fold(value: int) -> int:
    return 2 * value if value >= 0 else -2 * value - 1


@compiled
def _unfold(folded: int) -> int:
    return (folded >> 1) ^ -(folded & 1)


@compiled
def _write(out: Bytes, position: int, folded: int, order: int) -> int:
    """Write into zeroed bytes what fits, and return the position after the code."""
    code = folded + (1 << order)
    end = position + 2 * _bit_length(code) - 1 - order
    if end <= 8 * len(out):
        code <<= -end & 7
        index = (end - 1) >> 3
        while code:
            out[index] |= code & 255
            code >>= 8
            index -= 1
    return end


@compiled
def _read(padded: Bytes, position: int, order: int) -> tuple[int, int]:
    """Return the folded value and the position after it, or −1 for a code that is too long."""
    ahead = _peek(padded, position)
    zeros = 48 - _bit_length(ahead) if ahead < 1 << 40 else 8 - int(BIT_LENGTHS[ahead >> 40])
    if zeros + order > LONGEST_PREFIX:
        return -1, position
    length = zeros + order + 1
    if zeros + length <= 48:
        code = ahead >> (48 - zeros - length)
    else:
        code = _peek(padded, position + zeros) >> (48 - length)
    return code - (1 << order), position + zeros + length


@compiled
def _peek(padded: Bytes, position: int) -> int:
    """Return the next 48 bits."""
    index = np.uint64(position >> 3)
    bits = 0
    for offset in range(7):
        bits = bits << 8 | int(padded[index + np.uint64(offset)])
    return bits >> (8 - (position & 7)) & (1 << 48) - 1


@compiled
def _encode_windows(
    out: Bytes,
    room: int,
    values: Integers,
    exponents: Integers,
    dead: int,
    start: int,
    stop: int,
    groups: Integers,
    follows: Flags,
) -> tuple[int, int]:
    fast = np.full(groups.max() + 1, FIRST_SIZE)
    slow = fast.copy()
    position = exponent = size = count = 0
    for window in range(len(values)):
        position = _write(out, position, _fold(exponents[window] - exponent), 1)
        exponent = exponents[window]
        for row in range(start, start if exponent == dead else stop):
            group = groups[row]
            before = values[window, row - 1] if follows[row] and row > start else 0
            folded = _fold(int(values[window, row]) - before)
            position = _write(out, position, folded, _order(fast[group], slow[group]))
            fast[group], slow[group] = _adapt(fast[group], slow[group], folded)
        count, last, size = count + 1, size, (position + 7) >> 3
        if is_full(size, last, room):
            break
    return size, count


@compiled
def _decode_windows(
    payload: Bytes,
    values: Integers,
    exponents: Integers,
    dead: int,
    start: int,
    stop: int,
    groups: Integers,
    follows: Flags,
) -> bool:
    """Fill `exponents` and rows `start` to `stop` of `values`. Say whether the payload is sound."""
    padded = np.zeros(len(payload) + 24, np.uint8)
    for index in range(len(payload)):
        padded[index] = payload[index]
    fast = np.full(groups.max() + 1, FIRST_SIZE)
    slow = fast.copy()
    position = exponent = 0
    for window in range(len(values)):
        folded, position = _read(padded, position, 1)
        exponent += _unfold(folded)
        if folded < 0 or position > 8 * len(payload) or not 0 <= exponent <= dead:
            return False
        exponents[window] = exponent
        value = 0
        for row in range(start, start if exponent == dead else stop):
            group = groups[row]
            folded, position = _read(padded, position, _order(fast[group], slow[group]))
            if folded < 0 or position > 8 * len(payload):
                return False
            fast[group], slow[group] = _adapt(fast[group], slow[group], folded)
            value = _unfold(folded) + (value if follows[row] else 0)
            values[window, row] = value
    return (position + 7) >> 3 == len(payload)
