"""The network's input, in integer arithmetic that the float and int8 networks and the C share."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from subnyq.arrays import Floats, Indices, Integers
from subnyq.jit import borrowing, compiled
from subnyq.pipeline.stages import MISSING, Level, Measurements
from subnyq.pipeline.stages.beats import QUARTERS
from subnyq.pipeline.stages.linear import ESTIMATE_BITS

STEPS_PER_WINDOW = 32
"""Time steps of the network's input. The cells within a step are its channels."""

SCALE_REACH = 2
"""Windows on each side whose peaks set the gain."""

PREPARE_REACH = SCALE_REACH + 1
"""Removing the baseline looks into one window more."""

CLIP = 3.0
FLOAT_UNIT = 1 << 20


class Estimator(Protocol):
    """What gives the rough waveform: a `CoarseEstimator` sensor itself, or sparse codes."""

    @property
    def levels(self) -> Sequence[Level]: ...

    def estimate_counts(self, measurements: Measurements, cells: int, bits: int) -> Indices: ...


def prepare(estimator: Estimator, measurements: Measurements, cells: int) -> tuple[Floats, Indices]:
    """Return the float network's input, (steps, channels), and the peak of each quarter window.

    The first channels hold the coarse estimate, without its baseline and scaled by the nearby
    peaks. The others mark, for each level, where the measurements reach it.
    """
    means = estimator.estimate_counts(measurements, cells, ESTIMATE_BITS)
    return as_channels(means, measurements.levels, len(estimator.levels))


@compiled
def as_channels(means: Indices, levels: Integers, level_count: int) -> tuple[Floats, Indices]:
    scaled, peaks = normalise(means, levels, FLOAT_UNIT << 32)
    phases = means.shape[1] // STEPS_PER_WINDOW
    signal = np.empty((len(means), STEPS_PER_WINDOW, phases + level_count), np.float32)
    _fill_channels(scaled, levels, signal)
    return signal.reshape(-1, phases + level_count), peaks


@borrowing
def _fill_channels(scaled: Indices, levels: Integers, signal: Floats) -> None:
    phases = scaled.shape[1] // STEPS_PER_WINDOW
    for window in range(len(signal)):
        own, out = scaled[window], signal[window]
        for phase in range(phases):
            for step in range(STEPS_PER_WINDOW):
                value = np.float32(own[np.uint64(step * phases + phase)] / FLOAT_UNIT)
                out[step, phase] = min(max(value, np.float32(-CLIP)), np.float32(CLIP))
        for channel in range(phases, out.shape[1]):
            out[:, channel] = channel - phases <= levels[window]


@compiled
def normalise(means: Indices, levels: Integers, unit: int) -> tuple[Indices, Indices]:
    """Remove the baseline, and scale the mean of the nearby peaks to `unit` / 2^32.

    Also return the peaks before scaling, (windows, quarters).
    """
    count, cells = means.shape
    detail, peaks = np.zeros_like(means), np.zeros(count, np.int64)
    quarters, sums = np.zeros((count, QUARTERS), np.int64), np.zeros(2 * cells, np.int64)
    _remove_baseline(means, levels, sums, detail, peaks, quarters)
    for window in range(count):
        total = used = 0
        for other in range(max(0, window - SCALE_REACH), min(count, window + SCALE_REACH + 1)):
            total += peaks[other]
            used += levels[other] != MISSING
        gain = used * unit // max(total, 1)
        for cell in range(cells):
            detail[window, cell] = (detail[window, cell] * gain + (1 << 31)) >> 32
    return detail, quarters


@compiled
def baseline_share(cells: int) -> int:
    """Return 2^32 over the length of the moving average."""
    return round(2.0**32 / (cells // 2 + 1))


@borrowing
def _remove_baseline(
    means: Indices,
    levels: Integers,
    sums: Indices,
    detail: Indices,
    peaks: Indices,
    quarters: Indices,
) -> None:
    """Subtract a moving average half a window long, and find the peaks of windows and quarters."""
    count, cells = means.shape
    half, share = cells // 4, baseline_share(cells)
    for window in range(count):
        if levels[window] == MISSING:
            continue
        own, out = means[window], detail[window]
        joins_left = window > 0 and levels[window - 1] != MISSING
        joins_right = window + 1 < count and levels[window + 1] != MISSING
        total = 0
        for cell in range(half):  # a missing neighbour is made by mirroring
            total += means[window - 1, cells - half + cell] if joins_left else own[half - cell]
            sums[1 + cell] = total
        middle, last = sums[1 + half :], sums[1 + half + cells :]
        for cell in range(cells):
            total += own[cell]
            middle[cell] = total
        for cell in range(half):
            total += means[window + 1, cell] if joins_right else own[cells - 2 - cell]
            last[cell] = total
        ahead = sums[2 * half + 1 :]
        for cell in range(cells):
            out[cell] = own[cell] - (((ahead[cell] - sums[cell]) * share + (1 << 31)) >> 32)
        for quarter in range(QUARTERS):
            peak = 0
            for cell in range(quarter * cells // QUARTERS, (quarter + 1) * cells // QUARTERS):
                peak = max(peak, abs(out[cell]))
            quarters[window, quarter], peaks[window] = peak, max(peak, peaks[window])
