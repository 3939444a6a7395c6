"""Sums of neighbouring samples, refined by differences: an unscaled Haar transform.

The first level sums the samples of equal cells. Each further level halves the cells, and sends
the left half's sum minus the right half's.
"""

from itertools import pairwise
from typing import Literal

import numpy as np
from pydantic import Field

from subnyq.arrays import Floats, Integers
from subnyq.jit import compiled
from subnyq.stages.measurements import Measurements
from subnyq.stages.sensors.base import Layout, LinearSensor
from subnyq.stages.settings import Signal, StageSettings, Weights


class NestedSumsSettings(StageSettings):
    kind: Literal["nested-sums"]
    levels: tuple[int, ...] = Field(default=(16, 32, 64, 128), min_length=1)
    fineness: int = Field(default=10, ge=1, le=64)

    def check(self, signal: Signal) -> None:
        doubling = all(fine == 2 * coarse for coarse, fine in pairwise(self.levels))
        if not doubling or signal.window.bit_count() != 1 or len(signal.channels) != 1:
            raise ValueError(
                "nested-sums takes one channel, a window that is a power of two, "
                "and levels that double"
            )
        if not 2 <= self.levels[0] <= 32 or signal.window % self.levels[-1]:
            raise ValueError("nested-sums levels start at 2 to 32, and must divide the window")

    def build(self, signal: Signal, weights: Weights) -> "NestedSumsSensor":
        identity = np.eye(signal.window, dtype=np.int32)
        matrix = _haar(identity, self.levels[0], self.levels[-1]).T.astype(np.float32)
        return NestedSumsSensor(signal, self.levels, matrix, self.fineness)


class NestedSumsSensor(LinearSensor):
    def estimate(self, measurements: Measurements, cells: int) -> Floats:
        """Return the coarse estimate, (windows, cells): the signal's mean over each cell.

        It agrees with the measurements, and takes the slopes that were not sent from the
        neighbouring cells. Missing windows are zero.
        """
        means = _lift(
            measurements.values,
            measurements.exponents,
            self.rows_by_level[measurements.levels],
            self.steps,
            self.levels[0].rows,
            cells,
        )
        means *= np.float32(cells / self.signal.window)
        return means

    def reconcile(self, waveforms: Floats, measurements: Measurements) -> Floats:
        """Return the nearest (windows, samples) that would have given these measurements."""
        held = self.rows_by_level[measurements.levels]
        error = self.dequantise(measurements) - _haar(waveforms, self.levels[0].rows, self.width)
        slack = self.steps[measurements.exponents] / 2
        excess = (error - np.clip(error, -slack, slack)) * (np.arange(self.width) < held[:, None])
        return waveforms + _spread(excess, self.levels[0].rows, self.signal.window)

    def layout(self, level: int) -> Layout:
        rows = np.arange(self.width)
        starts = [1, *(level.rows for level in self.levels)]
        groups = np.searchsorted(starts, rows, side="right").astype(np.int32)
        return Layout(groups, groups == 1)

    def _project(self, samples: Integers) -> Integers:
        return _haar(samples, self.levels[0].rows, self.width)


@compiled
def _haar(samples: np.ndarray, coarsest: int, width: int) -> np.ndarray:
    rows = np.empty((len(samples), width), samples.dtype)
    sums = np.empty(samples.shape[1], samples.dtype)
    for window in range(len(samples)):
        source = samples[window]
        cells = len(source)
        while cells > coarsest:
            cells //= 2
            if cells < width:
                for cell in range(cells):
                    rows[window, cells + cell] = source[2 * cell] - source[2 * cell + 1]
            for cell in range(cells):
                sums[cell] = source[2 * cell] + source[2 * cell + 1]
            source = sums
        for cell in range(coarsest):
            rows[window, cell] = source[cell]
    return rows


@compiled
def _spread(rows: Floats, coarsest: int, length: int) -> Floats:
    """Invert `_haar`, with zeros for the rows that it leaves out."""
    samples = np.empty((len(rows), length), np.float32)
    for window in range(len(rows)):
        sums = samples[window]
        for cell in range(coarsest):
            sums[cell] = rows[window, cell]
        cells = coarsest
        while cells < length:
            for cell in range(cells - 1, -1, -1):
                difference = rows[window, cells + cell] if cells < rows.shape[1] else np.float32(0)
                total = sums[cell]
                sums[2 * cell] = (total + difference) * np.float32(0.5)
                sums[2 * cell + 1] = (total - difference) * np.float32(0.5)
            cells *= 2
    return samples


@compiled
def _lift(
    values: Integers, exponents: Integers, held: Integers, steps: Floats, coarsest: int, goal: int
) -> Floats:
    count = len(values)
    sums = np.zeros((count, coarsest), np.float32)
    for window in range(count):
        if held[window]:
            for cell in range(coarsest):
                sums[window, cell] = (
                    np.float32(values[window, cell]) * steps[exponents[window], cell]
                )
    cells = coarsest
    while cells < goal:
        finer = np.empty((count, 2 * cells), np.float32)
        differences = np.empty(cells, np.float32)
        for window in range(count):
            own = sums[window]
            if held[window] > cells:
                step = steps[exponents[window], cells]
                for cell in range(cells):
                    differences[cell] = np.float32(values[window, cells + cell]) * step
            else:
                # A parabola through three cells' means: its halves differ by an eighth of this.
                joins_left = held[window] and window > 0 and held[window - 1]
                joins_right = held[window] and window + 1 < count and held[window + 1]
                before = sums[window - 1, cells - 1] if joins_left else own[0]
                after = sums[window + 1, 0] if joins_right else own[cells - 1]
                differences[0] = (before - own[1]) * np.float32(0.125)
                differences[cells - 1] = (own[cells - 2] - after) * np.float32(0.125)
                for cell in range(cells - 2):
                    differences[cell + 1] = (own[cell] - own[cell + 2]) * np.float32(0.125)
            for cell in range(cells):
                finer[window, 2 * cell] = (own[cell] + differences[cell]) * np.float32(0.5)
                finer[window, 2 * cell + 1] = (own[cell] - differences[cell]) * np.float32(0.5)
        sums = finer
        cells *= 2
    return sums
