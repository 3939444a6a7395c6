"""Sensors that multiply each window by a matrix."""

from abc import abstractmethod
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from subnyq.arrays import Floats, Indices, Integers
from subnyq.errors import SubnyqError
from subnyq.pipeline.measurements import (
    DEAD,
    MISSING,
    STEPS,
    Measurements,
    digitise,
    moving,
    quantise,
)
from subnyq.pipeline.settings import Signal
from subnyq.pipeline.stages.sensor import Level, RefinableSensor, RowGroups

ESTIMATE_BITS = 8
"""Binary places of a count, with which a coarse estimate is as good as one in floating point."""

MATRIX_BITS = 10
"""Binary places of a matrix's entries. With so few, a double holds every sum exactly."""


class LinearSensor(RefinableSensor):
    """Rows of entries within ±1, over one channel. A level is a number of leading rows."""

    capability = "multiplies each window by a matrix"

    def __init__(
        self,
        signal: Signal,
        sizes: Sequence[int],
        matrix: Floats,
        fineness: float,
        names: Sequence[int] | None = None,
        offsets: Integers | None = None,
    ) -> None:
        named = zip(names or sizes, sizes, strict=True)
        super().__init__(signal, [Level(str(name), size, signal.window) for name, size in named])
        self.nominal_rows = np.array([*(names or sizes), 0], np.int32)
        self.matrix = matrix
        self.fineness = fineness
        if offsets is None:
            offsets = np.rint(np.log2(np.abs(matrix).sum(axis=1))).astype(np.int32)
        self.offsets = offsets
        """For each row, about log2 of the samples in it."""
        ladder = np.minimum(np.arange(DEAD + 1)[:, None] + self.offsets, DEAD)
        self.steps: Floats = (STEPS[ladder] * signal.resolution).astype(np.float32)
        """(exponents, rows): the quantiser's step in physical units."""

    def definition(self) -> list[NDArray[Any]]:
        return [self.matrix, np.array([self.fineness])]

    @property
    def step_share(self) -> Fraction:
        """What `quantise` multiplies a window's summed deviation by, to choose its exponent."""
        return Fraction(16, self.signal.window * int(self.fineness))

    @property
    def last_exponent(self) -> int:
        return min(DEAD - 1 - int(self.offsets.max()), 54)

    def dequantise(self, measurements: Measurements) -> Floats:
        """Return (windows, width) in physical units, with zeros past each window's level."""
        held = np.arange(self.width) < self.rows_by_level[measurements.levels, None]
        steps = self.steps[measurements.exponents]
        rows: Floats = measurements.values.astype(np.float32) * steps * held
        return rows

    def centre(self, measurements: Measurements) -> tuple[Floats, Floats]:
        """Return the rows that each window would have given without its mean, and that mean."""
        rows = self.dequantise(measurements)
        means = rows[:, : self._summing_rows].sum(axis=1)
        means /= self.signal.window
        rows -= means[:, None] * self._row_sums
        return rows, means

    @cached_property
    def _row_sums(self) -> Floats:
        sums: Floats = self.matrix.sum(axis=1)
        return sums

    @cached_property
    def _summing_rows(self) -> int:
        """Count the leading rows that together add up every sample once."""
        return int(np.argmax((self.matrix.cumsum(axis=0) == 1).all(axis=1))) + 1

    def measure(self, windows: Floats, level: int) -> Measurements:
        counts, valid = digitise(np.ascontiguousarray(windows), self.signal.resolution)
        alive = valid & moving(counts, self.signal.least_swing)
        samples = counts.reshape(counts.shape[:2])
        rows = self._project(samples)
        exponents = self._quantise(rows, samples)
        exponents[~alive] = DEAD
        return Measurements(rows, exponents, np.where(alive, np.int32(level), np.int32(MISSING)))

    @abstractmethod
    def _project(self, samples: Integers) -> Integers:
        """Multiply (windows, samples) by the matrix, exactly."""

    def _quantise(self, rows: Integers, samples: Integers) -> Integers:
        return quantise(rows, samples, self.offsets, int(self.fineness))


class ProjectionSensor(LinearSensor):
    """One level, from any real (rows, samples) matrix.

    Each row is scaled to peak at 1 and rounded to `MATRIX_BITS`. A row of ones, which gives the
    window's offset, is put first unless it is there. `self.matrix` is the outcome.
    """

    capability = "projects each window through one matrix"

    def __init__(self, signal: Signal, matrix: ArrayLike, fineness: int = 32) -> None:
        rows = _fixed_point(np.asarray(matrix), signal)
        super().__init__(signal, [len(rows)], rows, fineness)

    @cached_property
    def centred_matrix(self) -> Floats:
        """(rows, samples): the matrix that `normalise` behaves as, scaled to keep norms."""
        centred: Floats = self.matrix - self.matrix.mean(axis=1, keepdims=True)
        return centred / np.float32(np.sqrt(self.width))

    def normalise(self, measurements: Measurements) -> tuple[Floats, Floats, Floats]:
        """Return unit-norm rows, and the offsets and scales that restore physical units."""
        rows, means = self.centre(measurements)
        norms: Floats = np.maximum(np.linalg.norm(rows, axis=1), np.float32(1e-12))
        return rows / norms[:, None], means, norms / np.float32(np.sqrt(self.width))

    def unit_windows(self, windows: Floats) -> Floats:
        """Return the readable of (windows, samples, 1), centred and scaled as their rows are."""
        measured = self.measure(windows, 0)
        _, offsets, scales = self.normalise(measured[measured.readable])
        return (windows[measured.readable, :, 0] - offsets[:, None]) / scales[:, None]

    def row_groups(self, level: int) -> RowGroups:
        groups = np.minimum(np.arange(self.width, dtype=np.int32), 1)
        return RowGroups(groups, np.zeros(self.width, bool))

    @cached_property
    def _exact_matrix(self) -> np.ndarray:
        return np.ascontiguousarray(self.matrix.T, np.float64)

    def _project(self, samples: Integers) -> Integers:
        # BLAS has no integer product, but doubles hold these sums exactly.
        rows: Integers = np.rint(samples @ self._exact_matrix).astype(np.int32)
        return rows


def _fixed_point(matrix: np.ndarray, signal: Signal) -> Floats:
    if len(signal.channels) != 1:
        raise SubnyqError("a matrix measures one channel; name one in signal.channels")
    if matrix.shape[1:] != (signal.window,) or not 1 <= len(matrix) <= signal.window:
        raise SubnyqError(
            f"the matrix is {' × '.join(map(str, matrix.shape))}; give it {signal.window} columns, "
            "as in signal.window, and at most as many rows"
        )
    peaks = np.abs(matrix).max(axis=1, keepdims=True)
    if np.iscomplexobj(matrix) or not (np.isfinite(peaks) & (peaks > 0)).all():
        raise SubnyqError("each row of the matrix must be real, finite and not all zero")
    rows = np.rint(matrix / peaks * 2**MATRIX_BITS) / 2**MATRIX_BITS
    if (rows[0] != 1).any():
        rows = np.vstack([np.ones(signal.window), rows])
    return np.asarray(rows, np.float32)


class CoarseEstimator(LinearSensor):
    capability = "gives a coarse estimate of the signal"

    @abstractmethod
    def estimate_counts(self, measurements: Measurements, cells: int, bits: int) -> Indices:
        """Return the signal's mean over each cell, (windows, cells), with `bits` binary places.

        It agrees with the measurements. Missing windows are zero.
        """

    @abstractmethod
    def reconcile(self, waveforms: Floats, measurements: Measurements) -> Floats:
        """Return the nearest (windows, samples) that would have given these measurements."""

    def estimate(self, measurements: Measurements, cells: int) -> Floats:
        """Return `estimate_counts` in physical units."""
        counts = self.estimate_counts(measurements, cells, ESTIMATE_BITS)
        return counts.astype(np.float32) * np.float32(self.signal.resolution / 2**ESTIMATE_BITS)

    @property
    def hint_text(self) -> str:
        """Say what the channels of `hints` hold, after those of the estimate."""
        return (
            "Then one channel a level, which holds the quantiser's step for the first row at the "
            "window's level, else 0."
        )

    def hints(self, measurements: Measurements, steps: int) -> Floats:
        """Return (channels, windows × steps) that tell a decoder how far to trust the estimate."""
        at_level = np.arange(len(self.levels))[:, None] == measurements.levels
        return np.repeat(at_level * self.steps[measurements.exponents, 0], steps, axis=1)
