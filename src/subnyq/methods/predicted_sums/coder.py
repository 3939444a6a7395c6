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
from subnyq.jit import borrowing, compiled, inlined
from subnyq.link.coder import Coder, is_full
from subnyq.link.range_coder import (
    DECODING,
    ENCODING,
    State,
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

STARTS = np.array([0, 1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128])
"""The least magnitude of each symbol. The last has no bound."""

ESCAPE = len(STARTS) - 1
SYMBOLS = np.searchsorted(STARTS, np.arange(STARTS[-1] + 1), side="right") - 1

ACTIVITIES = np.array([0, 1, 3, 6, 10, 16, 27, 48, 80, 127])
"""Where each class of the neighbours' weighted size starts."""

ACTIVITY_CLASSES = np.searchsorted(ACTIVITIES, np.arange(ACTIVITIES[-1] + 1), side="right") - 1

GRADE_STEPS = (1.7, 0.5, 0.145)
"""A level rises a grade for each of these that its step is under, as a share of the spread."""

GRADE_DENSITIES = np.array([3, 10, 28])
"""In the noisy bands the window before sets the grade, by its values that are not 0, of 64."""

NOISY_BAND, BANDS, GRADES = 3, 5, 4
"""The sums are band 0. Any band past the last shares its tables."""

BAND_TABLES, BAND_SIGNS = GRADES * len(ACTIVITIES), 2 * 3**4
FIRST_EXPONENT = 12
LARGEST_SUM = 1 << 30  # in counts
ANY = 1 << 40
TALLYING = 2  # a mode beside the range coder's two

WINDOW_BYTES, ROW_BYTES = 80, 4
"""No window's code is longer than this, and so much for each row."""


class RangeCoder(Coder):
    def __init__(self, ladder: Indices, fineness: float, sum_bits: int) -> None:
        self.magnitudes, self.signs = load_tables()
        """The first table is the exponent's."""
        self.grades = np.sum(ladder[:, 1:2] / fineness < GRADE_STEPS, axis=1)
        self.longest = WINDOW_BYTES + ROW_BYTES * int(ladder[-2, 0])
        self._sensing = np.column_stack([ladder, self.grades]), sum_bits
        self._model = *self._sensing, self.magnitudes, self.signs

    def definition(self) -> int:
        numbers = np.r_[self.magnitudes.ravel(), self.signs, self.grades]
        return zlib.crc32(numbers.astype("<u2").tobytes())

    def decode(
        self, payload: bytes, values: Integers, exponents: Integers, base: int, level: int
    ) -> bool:
        data = np.frombuffer(bytearray(payload), np.uint8)
        size, _ = _code(DECODING, data, ANY, values, exponents, base, level, *self._model)
        return size == len(payload)

    def tally(self, values: Integers, exponents: Integers, level: int) -> tuple[Integers, Integers]:
        """Count one frame's symbols in each table, and its signs as (contexts, 2)."""
        magnitudes = np.zeros((1 + BANDS * BAND_TABLES, len(STARTS)), np.int32)
        signs, nothing = np.zeros(2 * BANDS * BAND_SIGNS, np.int32), np.empty(0, np.uint8)
        model = *self._sensing, magnitudes, signs
        _code(TALLYING, nothing, ANY, values, exponents, MISSING, level, *model)
        return magnitudes, signs.reshape(-1, 2)

    def _encode(
        self, out: Bytes, room: int, values: Integers, exponents: Integers, base: int, level: int
    ) -> tuple[int, int]:
        return _code(ENCODING, out, room, values, exponents, base, level, *self._model)


@cache
def load_tables() -> tuple[Integers, Integers]:
    """Return each table's cumulative frequencies, and each sign's chance of +, in 256ths."""
    stored = json.loads(TABLES.read_text("ascii"))
    frequencies = np.pad(stored["magnitudes"], ((0, 0), (1, 0)))
    return frequencies.cumsum(axis=1, dtype=np.int32), np.array(stored["signs"], np.int32).ravel()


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
    rows, step, lift, grade = ladder[level]
    held = ladder[base, 0]
    rung = step, lift, ladder[base, 1] // step, (ladder[base, 2] - lift) // step
    known = np.zeros((8, rows // 2 + 4), np.int64)  # each band's values, after three zeros
    grades, state = np.full(8, grade), start(data, mode == DECODING)
    exponent, last_sum, size, count = FIRST_EXPONENT, 0, 0, 0
    for window in range(len(values)):
        if base == MISSING:
            change = exponents[window] - exponent
            state, magnitude = _magnitude(mode, state, data, magnitudes, 0, abs(change), ANY)
            state, negative = code_uniform(mode, state, data, change < 0, 2 if magnitude else 1)
            exponent += -magnitude if negative else magnitude
            if not (0 <= exponent <= LAST_EXPONENT or exponent == DEAD):
                return -1, count
            if mode == DECODING:
                exponents[window] = exponent
        finest = np.int64(STEPS[min(exponents[window] + sum_bits, DEAD)])
        previous = ((abs(last_sum) + finest // 2) // finest + step // 2) // step * np.sign(last_sum)
        first, band = 0, 0
        while first < rows and exponents[window] != DEAD:
            own = values[window, first : max(2 * first, SUMS)]
            state, last, used = _band(
                mode, state, data, own, known, band, grades[band], previous, first < held, rung,
                magnitudes, signs,
            )  # fmt: skip
            if not band:
                last_sum = min(max(last * step, -LARGEST_SUM), LARGEST_SUM) * finest
            if used < 0 or abs(last_sum) >= LARGEST_SUM:
                return -1, count
            if band >= NOISY_BAND:
                grades[band] = 0
                for density in GRADE_DENSITIES:
                    grades[band] += 64 * used >= density * len(own)
            first, band = first + len(own), band + 1
        count, before, size = count + 1, size, written(state)
        if is_full(size, before, room):
            break
    return finish(mode, state, data), count


@borrowing
def _band(
    mode: int,
    state: State,
    data: Bytes,
    own: Integers,
    known: Indices,
    band: int,
    grade: int,
    previous: int,
    is_held: bool,
    rung: tuple[int, int, int, int],
    magnitudes: Integers,
    signs: Integers,
) -> tuple[State, int, int]:
    """Code a band, whose sums follow `previous`. Return its last value, and how many are not 0.

    `rung` is the level's step and offset in the finest steps, and the base's in the level's.
    """
    step, lift, ratio, offset = rung
    most = ratio - offset - 1 if is_held else ANY
    now, above = known[band], known[max(band - 1, 0)]
    tables = 1 + min(band, BANDS - 1) * BAND_TABLES + grade * len(ACTIVITIES)
    value = before = earlier = used = 0
    for cell in range(len(own)):
        previous = value if cell and not band else previous * (not band)
        value = coarsen(own[cell], step, lift)
        if is_held and (abs(value) > most or not band):
            state, value = _place(mode, state, data, value, ratio, offset)
            change = value - previous
        else:
            change = value - previous
            if band > 1:
                parent, uncle = above[3 + (cell >> 1)], above[2 + (cell >> 1) + 2 * (cell & 1)]
                activity = 5 * abs(before) + 2 * abs(parent) + abs(uncle)
            elif band:
                parent, uncle = above[3 + cell], above[4 + cell]
                activity = 2 * abs(before) + abs(parent) + abs(uncle)
            else:
                parent, uncle, activity = now[cell], 0, 3 * abs(before) + abs(earlier)
            table = tables + ACTIVITY_CLASSES[np.uint64(min(activity, ACTIVITIES[-1]))]
            state, magnitude = _magnitude(mode, state, data, magnitudes, table, abs(change), most)
            negative = change < 0
            if magnitude:
                side = cell & 1 if band > 1 else abs(parent) > abs(uncle) if band else magnitude > 2
                around = 27 * np.sign(before) + 9 * np.sign(earlier) + 3 * np.sign(parent)
                context = min(band, BANDS - 1) * BAND_SIGNS + 2 * (around + np.sign(uncle) + 40)
                if mode == TALLYING:
                    signs[2 * (context + side) + negative] += 1
                else:
                    state, negative = code_bit(mode, state, data, negative, signs[context + side])
            change = -magnitude if negative else magnitude
            value = previous + change
        if abs(value) > (LARGEST_DIFFERENCE if band else LARGEST_SUM):
            return state, 0, -1
        earlier, before = before, min(max(change, -LARGEST_DIFFERENCE), LARGEST_DIFFERENCE)
        now[3 + cell], used = before, used + (change != 0)
        if mode == DECODING:
            own[cell] = value * step
    return state, value, used


@inlined
def _place(
    mode: int, state: State, data: Bytes, value: int, ratio: int, offset: int
) -> tuple[State, int]:
    """Say which of the finer steps within the base's step holds a value."""
    coarse = coarsen(value, ratio, offset)
    sign, low = (
        -1 if coarse < 0 else 1,
        abs(coarse) * ratio - offset if coarse else offset + 1 - ratio,
    )
    state, place = code_uniform(
        mode, state, data, sign * value - low, ratio if coarse else 1 - 2 * low
    )
    return state, sign * (low + place)


@inlined
def _magnitude(
    mode: int,
    state: State,
    data: Bytes,
    tables: Integers,
    table: int,
    magnitude: int,
    most: int,
) -> tuple[State, int]:
    """Code a magnitude that is known to be at most `most`."""
    symbol = SYMBOLS[np.uint64(min(magnitude, STARTS[ESCAPE]))]
    if mode == TALLYING:
        tables[table, symbol] += 1
        return state, magnitude
    last = SYMBOLS[min(most, STARTS[ESCAPE])]
    state, symbol = code_symbol(mode, state, data, symbol, tables, np.uint64(table), last)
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
