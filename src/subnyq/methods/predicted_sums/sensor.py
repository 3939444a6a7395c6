"""The kind `predicted-sums`. Its levels round the same rows ever more finely.

Each step of a level is a whole number of the next one's, so refinement only says which.
"""

import math
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field, PositiveInt

from subnyq.arrays import Floats, Indices, Integers
from subnyq.kernels.product import product
from subnyq.methods.predicted_sums import transform
from subnyq.methods.predicted_sums.transform import SUMS
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.recipe import Recipe
from subnyq.pipeline.stages import (
    CForm,
    CoarseEstimator,
    Measurements,
    SensorSettings,
    Signal,
    Weights,
)

if TYPE_CHECKING:
    from subnyq.methods.predicted_sums.coder import RangeCoder

USUAL = (
    (1 / 16, 4, 108),
    (1 / 8, 4, 36),
    (1 / 4, 2, 12),
    (3 / 8, 2, 3),
    (1 / 2, 2, 1),
    (math.inf, 1, 1),
)
"""For a level whose name is under this share of the window: its samples a row, and its step."""

TYPICAL_SIZE = 40 / 256
"""The differences' summed size in an ECG, over its spread and the samples in a window."""


class PredictedSumsSettings(SensorSettings):
    kind: Literal["predicted-sums"]
    levels: tuple[PositiveInt, ...] = Field(
        default=(16, 32, 64, 96, 128), min_length=1, max_length=16
    )
    rows: tuple[int, ...] | None = None
    steps: tuple[PositiveInt, ...] | None = None
    fineness: float = Field(default=12, ge=1, le=64)

    def check(self, recipe: Recipe) -> None:
        window = recipe.signal.window
        if window.bit_count() != 1 or window < 4 * SUMS or len(recipe.signal.channels) != 1:
            raise ValueError(
                f"predicted-sums takes one channel, and a window of {4 * SUMS} or more that is a "
                "power of two"
            )
        rows, steps, _ = self.ladder(window)
        if not len(self.levels) == len(rows) == len(steps):
            raise ValueError(
                "sensor.rows and sensor.steps need one entry for each of sensor.levels"
            )
        if any(own.bit_count() != 1 or not 2 * SUMS <= own <= window for own in rows):
            raise ValueError(f"sensor.rows must be powers of two from {2 * SUMS} to signal.window")
        if any(low >= high for low, high in pairwise(self.levels)) or rows != sorted(rows):
            raise ValueError("sensor.levels must rise, and sensor.rows must not fall")
        given = self.steps or steps
        if any(coarse % fine for coarse, fine in pairwise(given)) or given[0] > 128:
            raise ValueError("sensor.steps must be at most 128, and each divide the one before")

    def ladder(self, window: int) -> tuple[list[int], list[int], float]:
        """Return each level's rows, its step in those of the last, and the last one's fineness."""
        usual = [next(own for own in USUAL if level < own[0] * window) for level in self.levels]
        rows = self.rows or [max(window // share, 2 * SUMS) for _, share, _ in usual]
        steps = self.steps or [step for _, _, step in usual]
        return list(rows), [step // steps[-1] for step in steps], self.fineness / steps[-1]

    def build(self, signal: Signal, weights: Weights) -> PredictedSumsSensor:
        return PredictedSumsSensor(self, signal)

    def level_names(self) -> list[str]:
        return list(map(str, self.levels))

    def c_form(self, model: Pipeline) -> CForm:
        from subnyq.methods.predicted_sums.c import c_form

        return c_form(model)


class PredictedSumsSensor(CoarseEstimator):
    """Values count the finest steps. A coarser level knows only which of its own holds each."""

    def __init__(self, settings: PredictedSumsSettings, signal: Signal) -> None:
        rows, steps, fineness = settings.ladder(signal.window)
        window, width = signal.window, rows[-1]
        self._analysis = transform.analysis_matrix(window)
        bands = np.array([max(row, SUMS).bit_length() - 1 for row in range(width)])
        offsets = (window.bit_length() - 1 - bands).astype(np.int32)
        matrix = self._analysis[:width].astype(np.float32)
        super().__init__(signal, rows, matrix, fineness, settings.levels, offsets)
        self._sum_bits = int(offsets[0])
        # The middle of a finer level's steps makes the coarser level's zero.
        lifts = [(coarse // fine - 1) // 2 * fine for coarse, fine in pairwise(steps)]
        rungs = zip(rows, steps, np.cumsum([0, *lifts[::-1]])[::-1], strict=True)
        self.ladder: Indices = np.array([*rungs, (0, 1, 0)], np.int64)
        """Each level's rows, step and rounding offset. The last entry serves MISSING."""
        unit = window**2 * 256 * TYPICAL_SIZE * fineness**2
        self.bias = round(2**transform.LOG_BITS * (2 * math.log2(unit) - 18))
        """What `quantise` takes from its logarithms."""

    @cached_property
    def coder(self) -> RangeCoder:
        from subnyq.methods.predicted_sums.coder import RangeCoder

        return RangeCoder(self.ladder, self.fineness, self._sum_bits)

    def definition(self) -> list[Indices]:
        return [self.ladder, np.array([self.bias])]

    def count_measurements(self, measurements: Measurements) -> Integers:
        """The sums count, and the differences that are not zero."""
        return transform.count_sent(measurements.values, measurements.levels, self.ladder)

    def dequantise(self, measurements: Measurements) -> Floats:
        halves = transform.middles(measurements.values, measurements.levels, self.ladder)
        rows: Floats = halves.astype(np.float32) * self.steps[measurements.exponents]
        return rows * np.float32(0.5)

    def estimate_counts(self, measurements: Measurements, cells: int, bits: int) -> Indices:
        values, exponents, levels = measurements.values, measurements.exponents, measurements.levels
        sensing = self.ladder, self._sum_bits
        return transform.synthesise(values, exponents, levels, *sensing, cells, bits)

    def reconcile(self, waveforms: Floats, measurements: Measurements) -> Floats:
        """A difference that was sent as 0 stays small, so that no beat is added."""
        analysis, synthesis = self._matrices
        means = waveforms.mean(axis=1, keepdims=True)  # a large offset would cost precision
        rows = product(waveforms - means, analysis) + means * self._row_sums
        values, levels = measurements.values, measurements.levels
        excess = transform.excess(
            rows, values, levels, self.ladder, self.steps[measurements.exponents]
        )
        return waveforms - product(excess, synthesis)

    @property
    def hint_text(self) -> str:
        return (
            "Then one channel a level, which holds the step of the window's sums if it is at that "
            "level, else 0. Then that step twice: with a sign that alternates from +, and in the "
            "window's first step alone. Then the differences as sent, from the coarsest band, "
            "each in the steps that it covers."
        )

    def hints(self, measurements: Measurements, steps: int) -> Floats:
        count, ratios = len(measurements), self.ladder[measurements.levels, 1].astype(np.float32)
        marks = super().hints(measurements, steps) * ratios.repeat(steps)
        places = np.array([np.resize([1, -1], steps), np.arange(steps) == 0], np.float32)
        channels = [marks * np.float32(1 / 8), marks.sum(axis=0) * np.tile(places / 8, count)]
        rows, cells = self.dequantise(measurements), SUMS
        while cells < self.width:
            band = rows[:, cells : 2 * cells] * np.float32(cells / self.signal.window)
            channels.append(band.repeat(max(1, steps // cells), 1).reshape(count * steps, -1).T)
            cells *= 2
        return np.concatenate(channels)

    @cached_property
    def _matrices(self) -> tuple[Floats, Floats]:
        synthesis = np.linalg.inv(self._analysis).T[: self.width]
        return np.ascontiguousarray(self.matrix.T), np.ascontiguousarray(synthesis, np.float32)

    def _project(self, samples: Integers) -> Integers:
        return transform.analyse(samples, self.width)

    def _quantise(self, rows: Integers, samples: Integers) -> Integers:
        exponents = np.empty(len(rows), np.int32)
        transform.quantise(rows, samples, self.bias, exponents)
        return exponents
