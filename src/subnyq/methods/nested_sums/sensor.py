"""Sums of neighbouring samples, refined by differences: an unscaled Haar transform.

The first level sums the samples of equal cells. Each further level halves the cells, and sends
the left half's sum minus the right half's.
"""

from itertools import pairwise
from typing import Literal

import numpy as np
from pydantic import Field

from subnyq.arrays import Floats, Indices, Integers
from subnyq.jit import compiled, inlined
from subnyq.pipeline.measurements import DEAD, STEPS
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.recipe import Recipe
from subnyq.pipeline.stages import (
    MISSING,
    CForm,
    CoarseEstimator,
    Measurements,
    RowGroups,
    SensorSettings,
    Signal,
    Weights,
)


class NestedSumsSettings(SensorSettings):
    kind: Literal["nested-sums"]
    levels: tuple[int, ...] = Field(default=(16, 32, 64, 128), min_length=1)
    fineness: int = Field(default=10, ge=1, le=64)

    def check(self, recipe: Recipe) -> None:
        signal = recipe.signal
        doubling = all(fine == 2 * coarse for coarse, fine in pairwise(self.levels))
        if not doubling or signal.window.bit_count() != 1 or len(signal.channels) != 1:
            raise ValueError(
                "nested-sums takes one channel, a window that is a power of two, "
                "and levels that double"
            )
        if not 2 <= self.levels[0] <= 32 or signal.window % self.levels[-1]:
            raise ValueError("nested-sums levels start at 2 to 32, and must divide the window")

    def build(self, signal: Signal, weights: Weights) -> NestedSumsSensor:
        identity = np.eye(signal.window, dtype=np.int32)
        matrix = _haar(identity, self.levels[0], self.levels[-1]).T.astype(np.float32)
        return NestedSumsSensor(signal, self.levels, matrix, self.fineness)

    def level_names(self) -> list[str]:
        return list(map(str, self.levels))

    def c_form(self, model: Pipeline) -> CForm:
        from subnyq.methods.nested_sums.c import c_form

        return c_form(model)


class NestedSumsSensor(CoarseEstimator):
    def estimate_counts(self, measurements: Measurements, cells: int, bits: int) -> Indices:
        """The slopes that were not sent come from the neighbouring cells."""
        return _lift(
            measurements.values,
            measurements.exponents,
            measurements.levels,
            self.rows_by_level,
            self.offsets,
            cells,
            bits,
        )

    def reconcile(self, waveforms: Floats, measurements: Measurements) -> Floats:
        held = self.rows_by_level[measurements.levels]
        error = self.dequantise(measurements) - _haar(waveforms, self.levels[0].rows, self.width)
        slack = self.steps[measurements.exponents] / 2
        excess = (error - np.clip(error, -slack, slack)) * (np.arange(self.width) < held[:, None])
        return waveforms + _spread(excess, self.levels[0].rows, self.signal.window)

    def row_groups(self, level: int) -> RowGroups:
        rows = np.arange(self.width)
        starts = [1, *(level.rows for level in self.levels)]
        groups = np.searchsorted(starts, rows, side="right").astype(np.int32)
        return RowGroups(groups, groups == 1)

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
    values: Integers,
    exponents: Integers,
    levels: Integers,
    rows_by_level: Integers,
    offsets: Integers,
    goal: int,
    bits: int,
) -> Indices:
    """Split every cell in two, until there are `goal`. A row spans 2^offset samples."""
    count, cells = len(values), int(rows_by_level[0])
    means, finer = np.zeros((count, max(goal, cells)), np.int64), np.zeros((count, goal), np.int64)
    slopes = np.empty(goal, np.int64)
    for window in range(count):
        if levels[window] != MISSING:
            _per_sample(
                values[window], 0, cells, exponents[window], offsets[0], bits, means[window]
            )
    while cells < goal:
        for window in range(count):
            if levels[window] == MISSING:
                continue
            own, out = means[window], finer[window]
            if rows_by_level[levels[window]] > cells:
                _per_sample(
                    values[window], cells, cells, exponents[window], offsets[cells], bits, slopes
                )
            else:
                # A parabola through three cells' means: its halves differ by an eighth of this.
                joins_left = window > 0 and levels[window - 1] != MISSING
                joins_right = window + 1 < count and levels[window + 1] != MISSING
                before = means[window - 1, cells - 1] if joins_left else own[0]
                after = means[window + 1, 0] if joins_right else own[cells - 1]
                slopes[0], slopes[cells - 1] = (before - own[1]) >> 3, (own[cells - 2] - after) >> 3
                for cell in range(cells - 2):
                    slopes[cell + 1] = (own[cell] - own[cell + 2]) >> 3
            for cell in range(cells):
                out[2 * cell], out[2 * cell + 1] = (
                    own[cell] + slopes[cell],
                    own[cell] - slopes[cell],
                )
        means, finer, cells = finer, means, 2 * cells
    return means


@inlined
def _per_sample(
    rows: Integers, first: int, count: int, exponent: int, offset: int, bits: int, out: Indices
) -> None:
    step, own = np.int64(STEPS[min(exponent + offset, DEAD)]) << bits, rows[first:]
    for cell in range(count):
        out[cell] = own[cell] * step >> offset
