"""Streaming conversion between any two sample rates."""

import math
from fractions import Fraction
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from subnyq.arrays import Floats
from subnyq.errors import SubnyqError
from subnyq.io.limits import check_rate

# A Kaiser-windowed sinc: flat to 0.84 of the lower Nyquist rate, and 70 dB down from 1.06 of it.
_REACH = 20
_CUTOFF = 0.95
_KAISER_BETA = 7.0
# Ratios that need more phases take the nearest, which is within 1/4096 of a sample.
_MOST_PHASES = 2048
_STEEPEST_DECIMATION = 100_000


class Resampler:
    """Resample a stream. The output is the same, bit for bit, however the input is cut up.

    Output sample k lies at k / to_hz: there is no delay. It is NaN if its interval overlaps that
    of an invalid input sample. Beside a gap or an end, the filter sees the last valid value held.
    """

    def __init__(self, from_hz: float, to_hz: float, channels: int) -> None:
        for rate_hz in (from_hz, to_hz):
            check_rate(rate_hz, "resampling")
        if from_hz > to_hz * _STEEPEST_DECIMATION:
            raise SubnyqError(f"cannot resample {from_hz:g} Hz to {to_hz:g} Hz. Check both rates.")
        self._channels = channels
        # Positions are counted in whole ticks, so that they never drift.
        self._step, self._ticks, self._taps = _design(float(from_hz), float(to_hz))
        self._half = self._taps.shape[1] // 2
        self._position = 0
        self._history = self._gap(self._half - 1)

    def push(self, samples: ArrayLike) -> Floats:
        """Take (samples, channels) and return the output samples that are now complete."""
        block = np.asarray(samples, dtype=np.float32)
        if block.ndim == 1 and self._channels == 1:
            block = block[:, None]
        if block.shape[1:] != (self._channels,):
            raise SubnyqError(f"samples have shape {block.shape}. Give (n, {self._channels}).")
        if self._step == self._ticks:
            infinite = np.isinf(block)
            return np.where(infinite, np.float32("nan"), block) if infinite.any() else block
        return self._filter(block.T)

    def finish(self) -> Floats:
        """Return the rest, which brings the output to ceil(samples × to_hz / from_hz)."""
        if self._step == self._ticks:
            return self._gap(0).T
        return self._filter(self._gap(self._half), ending=True)

    def _gap(self, length: int) -> Floats:
        return np.full((self._channels, length), np.nan, np.float32)

    def _filter(self, rows: Floats, *, ending: bool = False) -> Floats:
        from subnyq.io.polyphase import filter_row  # Numba is slow to import.

        signal = np.ascontiguousarray(np.concatenate([self._history, rows], axis=1))
        length = signal.shape[1]
        starts = length - 2 * self._half + 1
        count = max(0, -((self._position - starts * self._ticks) // self._step))
        end = length - self._half if ending else length
        output = np.empty((self._channels, count), np.float32)
        for row, out in zip(signal, output, strict=True):
            if np.isnan(row[-1]) and np.isnan(row).all():  # within a gap
                out[:] = np.nan
            else:
                filter_row(row, end, self._taps, self._position, self._step, self._ticks, out)
        used, self._position = divmod(self._position + count * self._step, self._ticks)
        self._history = signal[:, used:].copy()
        return np.ascontiguousarray(output.T)


@lru_cache(maxsize=16)
def _design(from_hz: float, to_hz: float) -> tuple[int, int, Floats]:
    """Ticks an output sample, ticks an input sample, and taps shaped (phases + 1, width)."""
    ratio = Fraction(from_hz / to_hz).limit_denominator(10**7 * math.ceil(to_hz / from_hz))
    stretch = max(1.0, float(ratio))
    phases = min(ratio.denominator, math.ceil(_MOST_PHASES / stretch))
    reach = _REACH * stretch
    half = 16 * math.ceil(reach / 16)  # Whole SIMD blocks are faster than fewer taps.
    offsets = np.arange(1 - half, half + 1) - np.arange(phases + 1)[:, None] / phases
    inside = np.clip(1 - (offsets / reach) ** 2, 0, None)
    window = np.i0(_KAISER_BETA * np.sqrt(inside)) * (inside > 0)
    taps = np.sinc(offsets * _CUTOFF / stretch) * window
    taps /= taps.sum(axis=1, keepdims=True)
    return ratio.numerator, ratio.denominator, taps.astype(np.float32)
