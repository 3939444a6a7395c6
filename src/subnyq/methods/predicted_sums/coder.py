"""Range coding of predicted sums, from fixed tables that each value's neighbours choose.

One walk over a window serves to encode, to decode and to tally symbols for the tables. A frame
decodes alone. Refinement leaves out all that the level below has said.
"""

import json
import zlib
from functools import cache
from pathlib import Path

import numpy as np

from subnyq.arrays import Bytes, Indices, Integers
from subnyq.jit import compiled, inlined
from subnyq.link.coder import Coder, is_full
from subnyq.link.range_coder import (
    DECODING,
    ENCODING,
    code_bit,
    code_symbol,
    code_uniform,
    finish,
    start,
    written,
)
from subnyq.methods.predicted_sums.transform import LARGEST_DIFFERENCE, LAST_EXPONENT, SUMS, coarsen
from subnyq.pipeline.measurements import DEAD, MISSING, STEPS

TABLES = Path(__file__).with_name("tables.json")

STARTS = np.array([0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256])
"""The least magnitude of each symbol. The last has no bound."""

ESCAPE = len(STARTS) - 1
SYMBOLS = np.searchsorted(STARTS, np.arange(STARTS[-1] + 1), side="right") - 1

ACTIVITIES = np.array([0, 1, 3, 5, 8, 12, 18, 27, 42, 68, 115, 200])
"""Where each class of the neighbours' weighted size starts."""

ACTIVITY_CLASSES = np.searchsorted(ACTIVITIES, np.arange(ACTIVITIES[-1] + 1), side="right") - 1
DENSITY_CLASSES = np.searchsorted([2, 6, 11], np.arange(17), side="right") * len(ACTIVITIES)
BAND_TABLES = 4 * len(ACTIVITIES)
EXPONENT_TABLE = 3 * BAND_TABLES
"""It follows the tables of the sums, of the first band, and of all the other bands."""

BAND_SIGNS, SIGN_BANDS = 2 * 3**4, 5
FIRST_EXPONENT = 12
FIRST_DENSITY = 224  # of 256
LARGEST_SUM = 1 << 30  # in counts
ANY = 1 << 40

WINDOW_BYTES, ROW_BYTES = 80, 4
"""No window's code is longer than this, and so much for each row."""


class RangeCoder(Coder):
    def __init__(self, ladder: Indices, sum_bits: int) -> None:
        self.magnitudes, self.signs = load_tables()
        self._model = ladder, sum_bits, self.magnitudes, self.signs
        self.longest = WINDOW_BYTES + ROW_BYTES * int(ladder[-2, 0])

    def definition(self) -> int:
        return zlib.crc32(np.r_[self.magnitudes.ravel(), self.signs].astype("<u2").tobytes())

    def _encode(
        self, out: Bytes, room: int, values: Integers, exponents: Integers, base: int, level: int
    ) -> tuple[int, int]:
        return _code(ENCODING, out, room, values, exponents, base, level, *self._model)

    def decode(
        self, payload: bytes, values: Integers, exponents: Integers, base: int, level: int
    ) -> bool:
        data = np.frombuffer(bytearray(payload), np.uint8)
        size, _ = _code(DECODING, data, ANY, values, exponents, base, level, *self._model)
        return size == len(payload)


@cache
def load_tables() -> tuple[Integers, Integers]:
    """Return each table's cumulative frequencies, and each sign's chance of +, in 256ths."""
    stored = json.loads(TABLES.read_text("ascii"))
    frequencies = np.pad(stored["magnitudes"], ((0, 0), (1, 0)))
    return frequencies.cumsum(axis=1, dtype=np.int32), np.array(stored["signs"], np.int32).ravel()


def tally(
    ladder: Indices, sum_bits: int, values: Integers, exponents: Integers, level: int
) -> tuple[Integers, Integers]:
    """Count one frame's symbols in each table, and its signs as (contexts, 2)."""
    magnitudes = np.zeros((EXPONENT_TABLE + 1, len(STARTS) + 1), np.int32)
    signs = np.zeros(2 * SIGN_BANDS * BAND_SIGNS, np.int32)
    model = ladder, sum_bits, magnitudes, signs
    _code(TALLYING, np.empty(0, np.uint8), ANY, values, exponents, MISSING, level, *model)
    return magnitudes[:, :-1], signs.reshape(-1, 2)


TALLYING = 2


@compiled
def _code(
    mode: int,
    data: Bytes,
    room: int,
    values: Integers,
    exponents: Integers,
    base: int,
    level: int,
    ladder: Indices,
    sum_bits: int,
    magnitudes: Integers,
    signs: Integers,
) -> tuple[int, int]:
    """Return the payload's size, or −1 if it is unsound, and its number of windows."""
    rows, step, lift = ladder[level]
    held = ladder[base, 0]
    ratio, offset = ladder[base, 1] // step, (ladder[base, 2] - lift) // step
    state = start(data, mode == DECODING)
    # Two zeros stand before each band, and one after it.
    known = np.zeros((8, rows // 2 + 4), np.int64)
    densities = np.full(8, -1)
    exponent, last_sum, size, count = FIRST_EXPONENT, 0, 0, 0
    for window in range(len(values)):
        own = values[window]
        if base == MISSING:
            change = exponents[window] - exponent
            state, magnitude = _magnitude(
                mode, state, data, magnitudes, EXPONENT_TABLE, abs(change), ANY
            )
            if magnitude:
                state, negative = code_uniform(mode, state, data, change < 0, 2)
                exponent += -magnitude if negative else magnitude
            if not (0 <= exponent <= LAST_EXPONENT or exponent == DEAD):
                return -1, count
            if mode == DECODING:
                exponents[window] = exponent
        finest = np.int64(STEPS[min(exponents[window] + sum_bits, DEAD)])
        first, cells, band = 0, SUMS, 0
        previous = ((abs(last_sum) + finest // 2) // finest + step // 2) // step * np.sign(last_sum)
        while first < rows and exponents[window] != DEAD:
            now, above = known[band], known[max(band - 1, 0)]
            density = densities[band]
            if density < 0:
                density = densities[band - 1] * 3 >> 2 if band else FIRST_DENSITY
            tables = min(band, 2) * BAND_TABLES
            sign_tables = min(band, SIGN_BANDS - 1) * BAND_SIGNS
            for cell in range(cells):
                row = first + cell
                value = coarsen(own[row], step, lift) if step > 1 else np.int64(own[row])
                coarse = coarsen(value, ratio, offset) if row < held else 0
                if row < held and (coarse or ratio == 1 or not band):
                    low = abs(coarse) * ratio - offset if coarse else offset + 1 - ratio
                    width = ratio if coarse else 1 - 2 * low
                    sign = -1 if coarse < 0 else 1
                    state, place = code_uniform(mode, state, data, sign * value - low, width)
                    value = sign * (low + place)
                    change = value if band else value - previous
                else:
                    before, earlier = now[cell + 1], now[cell]
                    if band > 1:
                        parent = above[2 + (cell >> 1)]
                        uncle = above[1 + (cell >> 1) + 2 * (cell & 1)]
                        activity = 5 * abs(before) + abs(earlier) + 2 * abs(parent) + abs(uncle)
                    elif band:
                        parent, uncle = above[2 + cell], above[3 + cell]
                        activity = 2 * abs(before) + abs(parent) + abs(uncle)
                    else:
                        parent, uncle = now[cell - 1] if cell else 0, 0
                        activity = 3 * abs(before) + abs(earlier)
                    table = tables + DENSITY_CLASSES[density >> 4]
                    table += ACTIVITY_CLASSES[min(activity, ACTIVITIES[-1])]
                    change = value if band else value - previous
                    most = ratio - offset - 1 if row < held else ANY
                    state, magnitude = _magnitude(
                        mode, state, data, magnitudes, table, abs(change), most
                    )
                    negative = change < 0
                    if magnitude:
                        context = 27 * np.sign(before) + 9 * np.sign(earlier) + 40
                        context += 3 * np.sign(parent) + np.sign(uncle)
                        context = sign_tables + 2 * context + (cell & 1 if band > 1 else 0)
                        if mode == TALLYING:
                            signs[2 * context + negative] += 1
                        else:
                            state, negative = code_bit(mode, state, data, negative, signs[context])
                    change = -magnitude if negative else magnitude
                    value = change if band else previous + change
                if not band:
                    previous, last_sum = value, min(abs(value), LARGEST_SUM) * step * finest * np.sign(value)
                if abs(last_sum) > LARGEST_SUM or (band and abs(value) > LARGEST_DIFFERENCE):
                    return -1, count
                now[2 + cell] = min(max(change, -LARGEST_DIFFERENCE), LARGEST_DIFFERENCE)
                density += (16 if change else 0) - (density >> 4)
                if mode == DECODING:
                    own[row] = value * step
            densities[band] = density
            first, band = first + cells, band + 1
            cells = first
        count, last, size = count + 1, size, written(state)
        if is_full(size, last, room):
            break
    return finish(mode, state, data), count


@inlined
def _magnitude(
    mode: int,
    state: tuple[int, int, int],
    data: Bytes,
    tables: Integers,
    table: int,
    magnitude: int,
    most: int,
) -> tuple[tuple[int, int, int], int]:
    """Code a magnitude that is known to be at most `most`."""
    symbol = SYMBOLS[min(magnitude, STARTS[ESCAPE])]
    if mode == TALLYING:
        tables[table, symbol] += 1
        return state, magnitude
    last = SYMBOLS[min(most, STARTS[ESCAPE])]
    state, symbol = code_symbol(mode, state, data, symbol, tables[table], last)
    if symbol < 4:
        return state, symbol
    if symbol < ESCAPE:
        width = min(STARTS[symbol + 1], most + 1) - STARTS[symbol]
        state, rest = code_uniform(mode, state, data, magnitude - STARTS[symbol], width)
        return state, STARTS[symbol] + rest
    total, shift, more = 0, 0, True
    while more and shift < 32:  # a byte at a time, each with a bit that says whether more follow
        piece = magnitude >> shift
        state, piece = code_uniform(mode, state, data, (piece & 255) + 256 * (piece > 255), 512)
        total, shift, more = total + ((piece & 255) << shift), shift + 8, piece > 255
    return state, total
