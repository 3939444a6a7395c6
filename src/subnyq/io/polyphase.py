"""The resampler's inner loop."""

import numpy as np

from subnyq.arrays import Floats
from subnyq.jit import compiled, compiled_sums


# Only these two liberties: the others would let the compiler assume that there is no NaN.
@compiled_sums
def filter_row(
    signal: Floats, end: int, taps: Floats, position: int, step: int, ticks: int, out: Floats
) -> None:
    """Fill `out`, `step` ticks apart from `position`. What lies past `end` is padding."""
    width = taps.shape[1]
    middle = width // 2 - 1
    phases_a_tick = (len(taps) - 1) / ticks
    whole, part = divmod(step, ticks)
    first, tick = divmod(position, ticks)
    for index in range(len(out)):
        phase = np.uint64(tick * phases_a_tick + 0.5)
        # Filtering differences keeps flat exactly flat, and an offset out of the rounding.
        anchor = signal[np.uint64(first + middle)]
        total = np.float32(0)
        for tap in range(width):
            # Unsigned indices spare the test for negative ones, which would prevent SIMD.
            total += taps[phase, np.uint64(tap)] * (signal[np.uint64(first + tap)] - anchor)
        if not np.isfinite(total):
            covered = min((tick + step - 1) // ticks + 1, end - first - middle)
            total = _beside_gap(signal[first : first + width], taps[phase], middle, covered)
        out[index] = anchor + total
        first += whole
        tick += part
        if tick >= ticks:
            first += 1
            tick -= ticks


@compiled
def _beside_gap(window: Floats, taps: Floats, middle: int, covered: int) -> np.float32:
    """The same sum with the valid run around `middle` held outwards; NaN inside a gap."""
    for tap in range(middle, middle + covered):
        if not np.isfinite(window[tap]):
            return np.float32(np.nan)
    low = high = middle
    while low > 0 and np.isfinite(window[low - 1]):
        low -= 1
    while high < len(window) - 1 and np.isfinite(window[high + 1]):
        high += 1
    total = np.float32(0)
    for tap in range(len(window)):
        total += taps[tap] * (window[min(max(tap, low), high)] - window[middle])
    return total
