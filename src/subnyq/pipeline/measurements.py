"""What a sensor sends, and the integer quantiser that all sensors share."""

from dataclasses import dataclass

import numpy as np

from subnyq.arrays import Flags, Floats, Indices, Integers
from subnyq.columns import Columns
from subnyq.jit import compiled
from subnyq.pipeline.settings import Signal

MISSING = -1
"""The level of a window that holds no usable measurements."""

DEAD = 63
"""The exponent with which a node marks an invalid, saturated or flat window."""

FULL_SCALE = 2**21 - 1
"""The largest sample, in counts. A sum over the longest window then fits 32 bits."""

INVALID = -(1 << 31)
"""The sample that stands for a failed read."""

STEPS = np.maximum(1, np.round(2 ** ((np.arange(64) - 4) / 2))).astype(np.int32)
"""Quantiser steps in counts, half an octave apart."""


@dataclass
class Measurements(Columns):
    """Consecutive windows. Rows past a window's level carry no meaning."""

    values: Integers  # (windows, rows)
    exponents: Integers
    levels: Integers

    @property
    def readable(self) -> Flags:
        return self.levels > MISSING


def to_counts(samples: Floats, signal: Signal) -> Indices:
    """Round as `digitise` does. Samples that are not finite become `INVALID`."""
    counts = np.rint(samples * np.float32(1 / signal.resolution)).clip(-(2**30), 2**30)
    return np.where(np.isfinite(samples), counts, INVALID).astype(np.int64)


@compiled
def digitise(windows: Floats, resolution: float) -> tuple[Integers, Flags]:
    """Turn windows into counts, with zeros for invalid samples. Say which windows have none."""
    count = len(windows)
    counts = np.empty(windows.shape, np.int32)
    valid = np.empty(count, np.bool_)
    gain = np.float32(1 / resolution)
    for window in range(count):
        source, target = windows[window].reshape(-1), counts[window].reshape(-1)
        invalid = 0
        for index in range(len(source)):
            value = np.rint(source[index] * gain)
            in_range = abs(value) <= FULL_SCALE  # false for NaN too
            invalid += not in_range
            target[index] = np.int32(value if in_range else np.float32(0))
        valid[window] = invalid == 0
    return counts, valid


def find_flat(windows: Floats, measured: Measurements, resolution: float) -> Indices:
    """Return the windows that are dead although all their samples are valid."""
    dead = np.flatnonzero(~measured.readable)
    return dead[digitise(windows[dead], resolution)[1]] if len(dead) else dead


@compiled
def moving(counts: Integers, least_swing: float) -> Flags:
    """Say which of (windows, samples, channels) are not flat."""
    alive = np.empty(len(counts), np.bool_)
    for window in range(len(counts)):
        alive[window] = not _is_flat(counts[window].reshape(-1), counts.shape[2], least_swing)
    return alive


@compiled
def _is_flat(counts: Integers, channels: int, least_swing: float) -> bool:
    # Three quarters and not all: resampling smears the signal into a flat stretch's ends.
    limit = len(counts) * 3 // 4
    middle = len(counts) // 2
    if counts[middle] == counts[middle - channels]:
        start = stop = middle
        while start > channels and counts[start - 1] == counts[start - 1 - channels]:
            start -= 1
        while stop < len(counts) and counts[stop] == counts[stop - channels]:
            stop += 1
        if stop - start >= limit:
            return True
    for index in range(channels, len(counts)):
        if abs(counts[index] - counts[index % channels]) > least_swing:
            return False
    return True


@compiled
def quantise(rows: Integers, counts: Integers, offsets: Integers, fineness: int) -> Integers:
    """Round `rows` in place, and return each window's exponent.

    The step follows the window's mean absolute deviation, so a weak lead costs the same bits
    as a strong one and comes back as well. `offsets` scales it to the norm of each row.
    """
    length = counts.shape[1]
    exponents = np.zeros(len(rows), np.int32)
    highest = DEAD - 1 - offsets.max()
    for window in range(len(rows)):
        mean = np.int32(counts[window].sum() // length)
        deviation = 0
        for index in range(length):
            deviation += abs(counts[window, index] - mean)
        # Eight places up, the ladder is 16 times as high and its rounding no longer matters.
        target = 16 * deviation // (length * fineness)
        exponent = 0
        while exponent < min(int(highest), 54) and STEPS[exponent + 9] <= target:
            exponent += 1
        exponents[window] = exponent
        for row in range(rows.shape[1]):
            step, value = STEPS[exponent + offsets[row]], rows[window, row]
            magnitude = np.uint32(abs(value) + step // 2) // np.uint32(step)
            rows[window, row] = magnitude if value >= 0 else -np.int64(magnitude)
    return exponents
