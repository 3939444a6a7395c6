"""A range coder of 32 bits. Each function encodes or decodes, so a model is written once.

A state is the interval's low end (in decoding, the code's distance from it), its size, and the
place of the next byte. A decoder takes the bytes past the payload to be zeros.
"""

import numpy as np

from subnyq.arrays import Bytes, Integers
from subnyq.jit import inlined

ENCODING, DECODING = 0, 1

TABLE_BITS = 15
"""A table's frequencies add up to 2 to this power."""

WHOLE = (1 << 32) - 1
LEAST = 1 << 24

State = tuple[int, int, int]


@inlined
def start(data: Bytes, decoding: bool) -> State:
    code = 0
    for place in range(4 * decoding):
        code = code << 8 | (data[place] if place < len(data) else 0)
    return code, WHOLE, 4 * decoding


@inlined
def written(state: State) -> int:
    """Return the size of the payload if it ended here."""
    return state[2] + 1


@inlined
def finish(mode: int, state: State, data: Bytes) -> int:
    """End with one byte, and return the size that the payload has, or should have had."""
    low, size, place = state
    if mode == DECODING:
        return place - 3 if low < min(size, LEAST) else -1
    if mode == ENCODING:
        _narrow(mode, state, data, LEAST - 1, LEAST - 1)
    return place + 1


@inlined
def _narrow(mode: int, state: State, data: Bytes, skipped: int, size: int) -> State:
    low, _, place = state
    if mode == DECODING:
        low -= skipped
        while size < LEAST:
            low = (low << 8 | (data[place] if place < len(data) else 0)) & WHOLE
            size, place = size << 8, place + 1
        return low, size, place
    low += skipped
    if low > WHOLE:
        low, carried = low & WHOLE, place - 1
        while data[carried] == 255:
            data[carried] = 0
            carried -= 1
        data[carried] += 1
    while size < LEAST:
        data[place] = low >> 24
        low, size, place = low << 8 & WHOLE, size << 8, place + 1
    return low, size, place


@inlined
def _divide(size: int, parts: int) -> int:
    return int(np.int64(np.uint32(size) // np.uint32(parts)))


@inlined
def code_symbol(
    mode: int, state: State, data: Bytes, symbol: int, tables: Integers, table: np.uint64, last: int
) -> tuple[State, int]:
    """Code one of the symbols up to `last`, by a table of cumulative frequencies."""
    total = tables[table, np.uint64(last + 1)]
    unit = state[1] >> TABLE_BITS if total == 1 << TABLE_BITS else _divide(state[1], total)
    if mode == DECODING:
        symbol = 0
        while state[0] >= unit * tables[table, np.uint64(symbol + 1)] and symbol < last:
            symbol += 1
    below, above = tables[table, np.uint64(symbol)], tables[table, np.uint64(symbol + 1)]
    return _narrow(mode, state, data, unit * below, unit * (above - below)), symbol


@inlined
def code_bit(mode: int, state: State, data: Bytes, bit: bool, chance: int) -> tuple[State, bool]:
    """Code a bit that is 0 with this chance, in 256ths."""
    split = (state[1] >> 8) * chance
    if mode == DECODING:
        bit = state[0] >= split
    return _narrow(mode, state, data, split * bit, state[1] - split if bit else split), bit


@inlined
def code_uniform(mode: int, state: State, data: Bytes, value: int, count: int) -> tuple[State, int]:
    """Code one of `count` values that are equally likely."""
    if count == 1:
        return state, 0
    if mode > DECODING:
        return state, int(value)
    unit = _divide(state[1], count)
    place = min(_divide(state[0], unit), count - 1) if mode == DECODING else int(value)
    return _narrow(mode, state, data, unit * place, unit), place
