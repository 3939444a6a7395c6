"""Choosing how to store samples as integers, so that nothing clips and detail survives."""

import numpy as np
from numpy.typing import NDArray

from subnyq.arrays import Doubles, Floats

# Sixteen bits open in every viewer. They serve if the quietest second still spans this many steps.
_FEWEST_STEPS = 1000


class Ranges:
    """For each channel: the extremes so far, and the smallest swing of a second that moves."""

    def __init__(self, channels: int, rate_hz: float) -> None:
        self._second = max(2, round(rate_hz))
        self.low = np.full(channels, np.inf)
        self.high = np.full(channels, -np.inf)
        self.quietest = np.full(channels, np.inf)

    def update(self, block: Floats) -> None:
        rows = np.where(np.isfinite(block.T), block.T, np.nan)
        # The last second takes in the remainder, which alone might look quiet.
        seconds = np.arange(max(1, len(block) // self._second)) * self._second
        low = np.fmin.reduceat(rows, seconds, axis=1).astype(np.float64)
        high = np.fmax.reduceat(rows, seconds, axis=1).astype(np.float64)
        self.low = np.fmin(self.low, np.fmin.reduce(low, axis=1))
        self.high = np.fmax(self.high, np.fmax.reduce(high, axis=1))
        self.quietest = np.fmin(self.quietest, np.where(high > low, high - low, np.inf).min(axis=1))


class Quantiser:
    """16 or 32 bits, with a gain and a baseline for each channel. The lowest code is invalid."""

    def __init__(self, ranges: Ranges) -> None:
        written = ranges.low <= ranges.high
        low, high = np.where(written, ranges.low, 0), np.where(written, ranges.high, 0)
        peak = np.maximum(np.abs(low), np.abs(high))
        # Baselines are 32-bit too. Powers of two scale floats without rounding them.
        finest = 2.0**29 / np.where(peak > 0, peak, 1)
        fitting = np.minimum(finest, 65_000 / np.maximum(high - low, 1 / finest))
        narrow = bool(np.all(_power_of_two(fitting) * ranges.quietest >= _FEWEST_STEPS))
        self.bits = 16 if narrow else 32
        self.gains = _power_of_two(fitting if narrow else finest)
        self.baselines = 0 - np.rint((low + high) / 2 * self.gains)
        self.dtype = np.dtype(f"<i{self.bits // 8}")
        self.invalid = -(2 ** (self.bits - 1))

    def digitise(self, block: Floats) -> NDArray[np.signedinteger]:
        codes = np.rint(block * self.gains) + self.baselines
        codes[~np.isfinite(codes)] = self.invalid
        return np.ascontiguousarray(codes, self.dtype)


def _power_of_two(values: Doubles) -> Doubles:
    return np.asarray(2 ** np.floor(np.log2(values)))
