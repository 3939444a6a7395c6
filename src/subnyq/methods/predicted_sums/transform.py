"""The 2/10 wavelet in integers: sums of neighbours, and each difference less its prediction.

A window's rows are `SUMS` sums, then bands of differences, each twice as long as the one before.
"""

import numpy as np

from subnyq.arrays import Doubles, Floats, Indices, Integers
from subnyq.jit import borrowing, compiled, inlined
from subnyq.pipeline.measurements import DEAD, STEPS

SUMS = 16

NEAR, FAR, PREDICTION_BITS = 22, 3, 7
"""A quartic through five sums gives the middle one's difference with these weights."""

LARGEST_DIFFERENCE = 127
"""In steps, so that a node keeps each in a byte. Only rows past `TELLING_ROWS` are clipped."""

LARGEST_CHANGE = 32_000
"""From one sum to the next, in steps, so that a node keeps each in two bytes."""

ROUNDING = 5
"""In sixteenths of a step. Less than half leaves more differences at zero."""

TELLING_ROWS = 8 * SUMS
"""The rows that choose the step. A node that never sends the others need not work them out."""

SIZE_CAP = 3
"""The last band of those raises the step only so far, since mains hum may fill it."""

LOG_BITS = 3
LAST_EXPONENT = DEAD - 9


@inlined
def predict(sums: Indices, cells: int, out: Indices) -> None:
    """Predict each cell's difference. `sums` starts two places early, and is mirrored here."""
    sums[0], sums[1] = sums[3], sums[2]
    sums[cells + 2], sums[cells + 3] = sums[cells + 1], sums[cells]
    for cell in range(cells):
        slope = NEAR * (sums[cell + 1] - sums[cell + 3]) - FAR * (sums[cell] - sums[cell + 4])
        out[cell] = (slope + (1 << PREDICTION_BITS - 1)) >> PREDICTION_BITS


@compiled
def analyse(samples: Integers, width: int) -> Integers:
    """Return the first `width` rows of each of (windows, samples)."""
    rows = np.empty((len(samples), width), np.int32)
    _analyse(samples, np.empty((3, samples.shape[1] + 4), np.int64), rows)
    return rows


@borrowing
def _analyse(samples: Integers, scratch: Indices, rows: Integers) -> None:
    (count, length), width = samples.shape, rows.shape[1]
    padded, finer, guess = scratch[0], scratch[1], scratch[2]
    for window in range(count):
        cells, source, own = length, samples[window], rows[window]
        for at in range(length):
            finer[2 + at] = source[at]
        while cells > SUMS:
            cells //= 2
            for cell in range(cells):
                padded[2 + cell] = finer[2 + 2 * cell] + finer[3 + 2 * cell]
            if cells < width:
                predict(padded, cells, guess)
                band = own[cells:]
                for cell in range(cells):
                    band[cell] = finer[2 + 2 * cell] - finer[3 + 2 * cell] - guess[cell]
            padded, finer = finer, padded
        for cell in range(SUMS):
            own[cell] = finer[2 + cell]


def analysis_matrix(window: int) -> Doubles:
    """Return (rows, samples): `analyse` without its rounding."""
    unit = 1 << 20
    return analyse(unit * np.eye(window, dtype=np.int32), window).T / unit


@inlined
def _log(value: int) -> int:
    """Return about log2(value + 8) - 3, with `LOG_BITS` binary places."""
    value, octaves = value + (1 << LOG_BITS), 0
    while value >> LOG_BITS + 1:
        value >>= 1
        octaves += 1
    return ((octaves - 1) << LOG_BITS) + value


@borrowing
def quantise(rows: Integers, samples: Integers, bias: int, exponents: Integers) -> None:
    """Round `rows` in place, and fill in each window's exponent.

    The step is in proportion to the geometric mean of the window's spread and of its differences'
    size. So a weak lead costs what a strong one does, and a drifting baseline hides no beat.
    """
    count, length = samples.shape
    sum_bits = round(np.log2(length // SUMS))
    for window in range(count):
        own, total, squares = rows[window], 0, 0
        for at in range(length):
            total += samples[window, at]
            squares += np.int64(samples[window, at]) * samples[window, at]
        size = coarse = least = 0
        for cell in range(1, SUMS):
            while abs(own[cell] - own[cell - 1]) > LARGEST_CHANGE * STEPS[least + sum_bits]:
                least += 1
        cells, bits = SUMS, sum_bits
        while cells < min(len(own), TELLING_ROWS):
            band = peak = 0
            differences = own[cells : 2 * cells]
            for cell in range(cells):
                band += abs(differences[cell])
                peak = max(peak, abs(differences[cell]))
            while peak > LARGEST_DIFFERENCE * np.int64(STEPS[least + bits]):
                least += 1
            size += int(band * STEPS[20 - bits])  # 256 over the root of the cell's length
            coarse = size if cells <= 2 * SUMS else coarse
            cells, bits = 2 * cells, bits - 1
        logs = _log(length * squares - total * total) + 2 * _log(min(size, SIZE_CAP * coarse))
        exponent = exponents[window] = min(max((logs - bias) >> LOG_BITS + 1, least), LAST_EXPONENT)
        _round(own[:SUMS], STEPS[exponent + sum_bits], 8, 1 << 30)
        cells, bits = SUMS, sum_bits
        while cells < len(own):
            _round(own[cells : 2 * cells], STEPS[exponent + bits], ROUNDING, LARGEST_DIFFERENCE)
            cells, bits = 2 * cells, bits - 1


@inlined
def _round(rows: Integers, step: int, sixteenths: int, most: int) -> None:
    lift = np.int64(step) * sixteenths >> 4
    for row in range(len(rows)):
        # Doubles hold these exactly, and their division is vectorised.
        magnitude = np.int32(min((abs(rows[row]) + lift) / np.float64(step), most))
        rows[row] = magnitude if rows[row] >= 0 else -magnitude


@inlined
def coarsen(value: int, ratio: int, offset: int) -> int:
    """Return which of a level's steps, each `ratio` of the finest, holds this value."""
    magnitude = np.int64(np.uint32(abs(value) + offset) // np.uint32(ratio))
    return int(magnitude if value >= 0 else -magnitude)


@inlined
def middle(value: int, ratio: int, offset: int) -> int:
    """Return the middle of the level's step that holds this value, in halves of the finest."""
    index = coarsen(value, ratio, offset)
    return int(2 * index * ratio + np.sign(index) * (ratio - 1 - 2 * offset))


@compiled
def middles(values: Integers, levels: Integers, ladder: Indices) -> Integers:
    """Return `middle` for (windows, rows), with zeros past each window's level."""
    halves = np.zeros(values.shape, np.int32)
    for window in range(len(values)):
        rows, ratio, offset = ladder[levels[window]]
        for row in range(rows):
            halves[window, row] = middle(values[window, row], ratio, offset)
    return halves


@compiled
def synthesise(
    values: Integers,
    exponents: Integers,
    levels: Integers,
    ladder: Indices,
    sum_bits: int,
    goal: int,
    bits: int,
) -> Indices:
    """Return the mean of `goal` cells a window, with `bits` binary places."""
    means = np.zeros((len(values), goal), np.int64)
    scratch = np.empty((3, goal + 4), np.int64)
    _synthesise(values, exponents, levels, ladder, sum_bits, bits, scratch, means)
    return means


@borrowing
def _synthesise(
    values: Integers,
    exponents: Integers,
    levels: Integers,
    ladder: Indices,
    sum_bits: int,
    bits: int,
    scratch: Indices,
    means: Indices,
) -> None:
    padded, finer, slopes, goal = scratch[0], scratch[1], scratch[2], means.shape[1]
    for window in range(len(values)):
        rows, ratio, offset = ladder[levels[window]]
        if not rows:
            continue
        own, cells, span = values[window], SUMS, sum_bits
        step = np.int64(STEPS[exponents[window] + span]) << bits
        for cell in range(SUMS):
            padded[2 + cell] = middle(own[cell], ratio, offset) * step >> span + 1
        while cells < goal:
            predict(padded, cells, slopes)
            step = np.int64(STEPS[exponents[window] + span]) << bits
            for cell in range(cells if cells < rows else 0):
                value = values[window, np.uint64(cells + cell)]
                if abs(value) + offset >= ratio:
                    slopes[cell] += middle(value, ratio, offset) * step >> span + 1
            for cell in range(cells):
                finer[2 + 2 * cell] = padded[2 + cell] + slopes[cell]
                finer[3 + 2 * cell] = padded[2 + cell] - slopes[cell]
            padded, finer = finer, padded
            cells, span = 2 * cells, span - 1
        out = means[window]
        for cell in range(goal):
            out[cell] = padded[2 + cell]


@compiled
def count_sent(values: Integers, levels: Integers, ladder: Indices) -> Integers:
    counts = np.zeros(len(values), np.int32)
    for window in range(len(values)):
        rows, ratio, offset = ladder[levels[window]]
        total = min(rows, SUMS)
        differences = values[window, SUMS:]
        for row in range(rows - SUMS):
            total += abs(differences[row]) + offset >= ratio
        counts[window] = total
    return counts


@compiled
def excess(
    rows: Floats, values: Integers, levels: Integers, ladder: Indices, steps: Floats
) -> Floats:
    """Return how far each of `rows` lies outside the range that would have given its value.

    Where no difference is over one step, a beat can't be told from noise that was rounded up.
    There none may pass the middle of its range, and those that were not sent must be 0.
    """
    beyond = np.zeros(rows.shape, np.float32)
    for window in range(len(rows)):
        sent, ratio, offset = ladder[levels[window]]
        is_faint = sent > 0 and np.abs(values[window, SUMS:sent]).max() + offset < 2 * ratio
        for row in range(sent):
            index = coarsen(values[window, row], ratio, offset)
            high = (abs(index) + 1) * ratio - offset - (8 if row < SUMS else ROUNDING) / 16
            low = high - ratio if index else -high
            if is_faint and row >= SUMS:
                low, high = (low, (low + high) / 2) if index else (low / 2, high / 2)
            if row >= TELLING_ROWS and high > LARGEST_DIFFERENCE:
                high = np.inf
            low, high = (-high, -low) if index < 0 else (low, high)
            found, step = rows[window, row], steps[window, row]
            beyond[window, row] = found - min(max(found, low * step), high * step)
        if is_faint:
            beyond[window, sent:] = rows[window, sent:]
    return beyond
