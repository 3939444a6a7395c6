"""Columns that count rows or packets. With no clock, the numbers that they skip are the gaps."""

import math
from collections.abc import Iterator

import numpy as np

from subnyq.arrays import Doubles, Indices
from subnyq.errors import SubnyqError
from subnyq.io.limits import check_gap
from subnyq.io.text.spool import Spool
from subnyq.io.text.timing.timebase import Timebase

_SHORT_COUNTER = 256  # A loss may take up most of its round.


def count_timebase(counts: Spool[np.float64], rate_hz: float) -> Timebase:
    """Rows at `rate_hz`, with a gap of a usual packet for each number that is skipped."""
    found, size = [np.empty((0, 4))], 0.0
    lowest, highest = math.inf, -math.inf
    for rows, numbers in _changes(counts):
        lowest, highest = min(lowest, numbers.min()), max(highest, numbers.max())
        runs, steps = np.diff(rows), np.diff(numbers)
        size = size or (float(np.median(runs)) if len(runs) else 0.0)
        odd = np.flatnonzero(steps != 1)
        found.append(np.c_[rows[odd + 1], runs[odd], steps[odd], numbers[odd]])
    rows_after, lengths, skips, before = np.concatenate(found).T
    if np.any(falls := skips < 0):
        span = highest - lowest + 1
        is_round = np.mean(before[falls] == highest) > 0.5 and np.any(skips == 1 - span)
        modulus = span if is_round else 2.0 ** math.ceil(math.log2(span))
        unclear = falls & (-skips < modulus / (2 if modulus > _SHORT_COUNTER else 32))
        if unclear.any():
            raise SubnyqError(
                f"its counter runs backwards at sample {rows_after[unclear.argmax()] + 1:,.0f}. "
                "Put the rows in order, or split the file there if it began again."
            )
        skips = skips % modulus
    lost = np.where(skips > 1, skips * size - lengths, 0).round()
    check_gap(float(lost.max(initial=0)) / rate_hz)
    starts = np.r_[0, rows_after[lost > 0], len(counts)].astype(np.int64)
    slots = starts + np.cumsum(np.r_[0, lost[lost > 0], 0]).astype(np.int64)
    return Timebase(rate_hz, 0.0, starts, slots)


def _changes(counts: Spool[np.float64]) -> Iterator[tuple[Indices, Doubles]]:
    """The rows that bring a new number, and those numbers. Each block repeats the last one."""
    rows, numbers, first = np.empty(0, np.int64), np.empty(0), 0
    for block in counts.blocks():
        known = np.flatnonzero(np.isfinite(block))
        rows, numbers = np.r_[rows[-1:], first + known], np.r_[numbers[-1:], block[known]]
        is_new = np.diff(numbers, prepend=np.nan) != 0
        rows, numbers, first = rows[is_new], numbers[is_new], first + len(block)
        if len(rows):
            yield rows, numbers
