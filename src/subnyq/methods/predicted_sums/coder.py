"""Range coding of predicted sums, from fixed tables that each value's neighbours choose.

One walk over a window serves to encode, to decode and to tally symbols for the tables. A frame
decodes alone. Refinement leaves out all that the level below has said.
"""

import json
import zlib
from functools import cache
from pathlib import Path
from typing import Any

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

EXACT, ESCAPE = 4, len(STARTS) - 1
SYMBOLS = np.searchsorted(STARTS, np.arange(STARTS[-1] + 1), side="right") - 1

ACTIVITIES = np.array([0, 1, 3, 6, 10, 16, 27, 48, 80, 127])
"""Where each class of the neighbours' weighted size starts."""

BUSIEST = int(ACTIVITIES[-1])
ACTIVITY_CLASSES = np.searchsorted(ACTIVITIES, np.arange(BUSIEST + 1), side="right") - 1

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
MARGIN = 3
TALLYING = 2  # a mode beside the range coder's two

WINDOW_BYTES, ROW_BYTES = 80, 4
"""No window's code is longer than this, and so much for each row."""

Rung = tuple[int, int, int, int]
"""The level's step and offset in the finest steps, and the base's in the level's."""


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
        return _decode(payload, values, exponents, base, level, *self._model)

    def tally(self, values: Integers, exponents: Integers, level: int) -> tuple[Integers, Integers]:
        """Count one frame's symbols in each table, and its signs as (contexts, 2)."""
        magnitudes = np.zeros((1 + BANDS * BAND_TABLES, len(STARTS)), np.int32)
        signs, nothing = np.zeros(2 * BANDS * BAND_SIGNS, np.int32), np.empty(0, np.uint8)
        model = *self._sensing, magnitudes, signs
        _code(TALLYING, nothing, _scratch(values), ANY, values, exponents, MISSING, level, *model)
        return magnitudes, signs.reshape(-1, 2)

    def _encode(
        self, out: Bytes, room: int, values: Integers, exponents: Integers, base: int, level: int
    ) -> tuple[int, int]:
        return _encode(out, room, values, exponents, base, level, *self._model)


@cache
def load_tables() -> tuple[Integers, Integers]:
    """Return each table's cumulative frequencies, and each sign's chance of +, in 256ths."""
    stored = json.loads(TABLES.read_text("ascii"))
    frequencies = np.pad(stored["magnitudes"], ((0, 0), (1, 0)))
    return frequencies.cumsum(axis=1, dtype=np.int32), np.array(stored["signs"], np.int32).ravel()


@compiled
def _encode(out: Bytes, room: int, values: Integers, *rest: Any) -> tuple[int, int]:
    return _code(ENCODING, out, _scratch(values), room, values, *rest)


@compiled
def _decode(payload: bytes, values: Integers, *rest: Any) -> bool:
    data = np.frombuffer(payload, np.uint8).copy()  # the walk's other modes write to it
    return _code(DECODING, data, _scratch(values), ANY, values, *rest)[0] == len(payload)


@compiled
def _scratch(values: Integers) -> Integers:
    return np.empty((3, values.shape[1] + MARGIN * 8), np.int32)


@borrowing
def _code(
    mode: int,
    data: Bytes,
    scratch: Integers,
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
    # Each band's values and activities, after `MARGIN` empty cells, and each band's grade.
    used_cells = rows + MARGIN * 8
    known, activities, grades = scratch[0, :used_cells], scratch[1, :used_cells], scratch[2]
    grades[:8], state = grade, start(data, mode == DECODING)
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
        if exponents[window] != DEAD:
            own, finest = values[window], np.int64(STEPS[exponents[window] + sum_bits])
            last = ((abs(last_sum) + finest // 2) // finest + step // 2) // step * np.sign(last_sum)
            for at in range(used_cells):
                known[at] = activities[at] = 0
            coding = data, own, known, activities, rung, magnitudes, signs
            state, last = _sums(mode, state, last, grade, held > 0, *coding)
            if abs(last) * step >= LARGEST_SUM // finest:
                return -1, count
            last_sum, band = last * step * finest, 1
            while SUMS << band <= rows:
                cells = SUMS << band - 1
                state, used = _band(mode, state, band, grades[band], cells < held, *coding)
                if used < 0:
                    return -1, count
                if band >= NOISY_BAND:
                    grades[band] = 0
                    for density in GRADE_DENSITIES:
                        grades[band] += 64 * used >= density * cells
                band += 1
        count, before, size = count + 1, size, written(state)
        if is_full(size, before, room):
            break
    return finish(mode, state, data), count


@borrowing
def _sums(
    mode: int,
    state: State,
    last: int,
    grade: int,
    is_held: bool,
    data: Bytes,
    own: Integers,
    known: Integers,
    activities: Integers,
    rung: Rung,
    magnitudes: Integers,
    signs: Integers,
) -> tuple[State, int]:
    """Code each sum as its change from the `last`, and return the last of them."""
    step, lift, ratio, offset = rung
    for cell in range(SUMS):
        value, at = coarsen(own[cell], step, lift), MARGIN + cell
        if is_held:
            state, value = _place(mode, state, data, value, ratio, offset)
        else:
            table = _table(0, grade, 3 * abs(known[at - 1]) + abs(known[at - 2]))
            state, size = _magnitude(mode, state, data, magnitudes, table, abs(value - last), ANY)
            negative = value < last
            if size:
                context = _sign_context(0, known, at, known[at - 3], 0, size > 2)
                state, negative = _sign(mode, state, data, signs, context, negative)
            value = last - size if negative else last + size
        if abs(value) * step > LARGEST_SUM:
            return state, LARGEST_SUM
        known[at] = min(max(value - last, -LARGEST_DIFFERENCE), LARGEST_DIFFERENCE)
        activities[at + SUMS + MARGIN - 1] += abs(known[at])
        activities[at + SUMS + MARGIN], last = abs(known[at]), value
        if mode == DECODING:
            own[cell] = value * step
    return state, last


@borrowing
def _band(
    mode: int,
    state: State,
    band: int,
    grade: int,
    is_held: bool,
    data: Bytes,
    own: Integers,
    known: Integers,
    activities: Integers,
    rung: Rung,
    magnitudes: Integers,
    signs: Integers,
) -> tuple[State, int]:
    """Code a band of differences, and return how many are not 0, or −1 if one is too large.

    A value's activity is five times the value before it, twice its parent in the band above, and
    its uncle, the parent's nearer neighbour. Most values are 0, so the others add theirs ahead.
    """
    step, lift, ratio, offset = rung
    most, cells, used = ratio - offset - 1 if is_held else ANY, SUMS << band - 1, 0
    first, shared = cells + MARGIN * (band + 1), min(band, BANDS - 1)
    above, below = first - MARGIN - max(cells // 2, SUMS), first + cells + MARGIN
    for cell in range(cells):
        at, value = first + cell, own[np.uint64(cells + cell)]
        size = coarsen(abs(value), step, lift) if abs(value) + lift >= step else 0
        negative, table = value < 0, _table(shared, grade, activities[np.uint64(at)])
        if size > most:
            state, size = _place(mode, state, data, size, ratio, offset)
        else:
            state, size = _magnitude(mode, state, data, magnitudes, table, size, most)
            if not size:
                if mode == DECODING:
                    own[np.uint64(cells + cell)] = 0
                continue
            side = cell & 1
            parent, uncle = known[above + cell // 2], known[above + cell // 2 - 1 + 2 * side]
            if band == 1:  # its parents are the changes into and out of its own sum
                parent, uncle = known[above + cell], known[above + cell + 1]
                side = abs(parent) > abs(uncle)
            context = _sign_context(shared, known, at, parent, uncle, side)
            state, negative = _sign(mode, state, data, signs, context, negative)
        if size > LARGEST_DIFFERENCE:
            return state, -1
        known[at], used = -size if negative else size, used + 1
        activities[at + 1] += (2 if band == 1 else 5) * size
        for child in range(-1, 3 if below + 2 * cells < len(known) else -1):
            activities[below + 2 * cell + child] += size << (0 <= child <= 1)
        if mode == DECODING:
            own[cells + cell] = known[at] * step
    return state, used


@inlined
def _table(band: int, grade: int, activity: int) -> int:
    busy = ACTIVITY_CLASSES[np.uint64(min(activity, BUSIEST))]
    return int(1 + band * BAND_TABLES + grade * len(ACTIVITIES) + busy)


@inlined
def _sign_context(band: int, known: Integers, at: int, parent: int, uncle: int, side: int) -> int:
    before = 27 * np.sign(known[at - 1]) + 9 * np.sign(known[at - 2])
    return int(band * BAND_SIGNS + 2 * (before + 3 * np.sign(parent) + np.sign(uncle) + 40) + side)


@inlined
def _sign(
    mode: int, state: State, data: Bytes, signs: Integers, context: int, negative: bool
) -> tuple[State, bool]:
    if mode == TALLYING:
        signs[2 * context + negative] += 1
        return state, negative
    return code_bit(mode, state, data, negative, signs[context])


@inlined
def _place(
    mode: int, state: State, data: Bytes, value: int, ratio: int, offset: int
) -> tuple[State, int]:
    """Say which of the finer steps within the base's step holds a value."""
    coarse = coarsen(value, ratio, offset)
    low = abs(coarse) * ratio - offset if coarse else offset + 1 - ratio
    sign, count = -1 if coarse < 0 else 1, ratio if coarse else 1 - 2 * low
    state, place = code_uniform(mode, state, data, sign * value - low, count)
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
    last = SYMBOLS[np.uint64(min(most, STARTS[ESCAPE]))]
    state, symbol = code_symbol(mode, state, data, symbol, tables, np.uint64(table), last)
    if symbol < EXACT:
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
