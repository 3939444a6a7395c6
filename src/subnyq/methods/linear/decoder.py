"""One least-squares matrix a level."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from subnyq.arrays import Floats
from subnyq.kernels.product import product
from subnyq.pipeline.stages import (
    Decoder,
    DecoderSettings,
    LinearSensor,
    Measurements,
    Weights,
)
from subnyq.training.job import Job


class LinearSettings(DecoderSettings):
    needs: ClassVar = {"sensor": LinearSensor}

    kind: Literal["linear"]
    windows: int = Field(default=20_000, ge=1)

    def build(self, sensor: LinearSensor, weights: Weights) -> LinearDecoder:
        return LinearDecoder(sensor, weights)

    def fit(self, job: Job) -> dict[str, Weights]:
        from subnyq.methods.linear.fit import fit_decoder

        return fit_decoder(job, self.windows)


class LinearDecoder(Decoder):
    def __init__(self, sensor: LinearSensor, weights: Weights) -> None:
        self._sensor = sensor
        self._matrices = [weights[f"matrix-{level.name}"] for level in sensor.levels]

    def decode(self, measurements: Measurements, codes: Floats) -> Floats:
        rows, means = self._sensor.centre(measurements)
        waveforms = np.repeat(means[:, None], self._sensor.signal.window, axis=1)
        for level, matrix in enumerate(self._matrices):
            chosen = measurements.levels == level
            waveforms[chosen] += product(rows[chosen], matrix)
        return waveforms
