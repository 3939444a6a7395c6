"""Random sums with signs ±1, as in TS-CAR."""

from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import Field

from subnyq.arrays import Floats, Integers
from subnyq.stages.measurements import Measurements
from subnyq.stages.sensors.base import Layout, LinearSensor
from subnyq.stages.settings import Signal, StageSettings, Weights


class BernoulliSettings(StageSettings):
    kind: Literal["bernoulli"]
    measurements: int = Field(default=128, ge=2)
    fineness: int = Field(default=32, ge=1, le=64)

    def check(self, signal: Signal) -> None:
        if self.measurements > signal.window or len(signal.channels) != 1:
            raise ValueError("bernoulli takes one channel, and at most one measurement a sample")

    def build(self, signal: Signal, weights: Weights) -> "BernoulliSensor":
        matrix = weights["signs"].astype(np.float32)
        return BernoulliSensor(signal, [len(matrix)], matrix, self.fineness)


class BernoulliSensor(LinearSensor):
    @cached_property
    def centred_matrix(self) -> Floats:
        """(rows, samples): the matrix that `normalise` behaves as, scaled to keep norms."""
        centred: Floats = self.matrix - self.matrix.mean(axis=1, keepdims=True)
        return centred / np.float32(np.sqrt(self.width))

    def normalise(self, measurements: Measurements) -> tuple[Floats, Floats, Floats]:
        """Return unit-norm rows, and the offsets and scales that restore physical units."""
        rows, means = self.centre(measurements)
        norms = np.maximum(np.linalg.norm(rows, axis=1), np.float32(1e-12))
        return rows / norms[:, None], means, norms / np.float32(np.sqrt(self.width))

    def layout(self, level: int) -> Layout:
        groups = np.minimum(np.arange(self.width, dtype=np.int32), 1)
        return Layout(groups, np.zeros(self.width, bool))

    @cached_property
    def _exact_matrix(self) -> np.ndarray:
        return np.ascontiguousarray(self.matrix.T, np.float64)

    def _project(self, samples: Integers) -> Integers:
        # BLAS has no integer product, but doubles hold these sums exactly.
        rows: Integers = (samples @ self._exact_matrix).astype(np.int32)
        return rows
