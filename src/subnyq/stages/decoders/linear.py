"""One least-squares matrix a level."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from subnyq.arrays import Floats
from subnyq.stages.decoders.base import Decoder, DecoderSettings
from subnyq.stages.measurements import Measurements
from subnyq.stages.product import product
from subnyq.stages.sensors.base import LinearSensor, Sensor
from subnyq.stages.settings import Weights


class LinearSettings(DecoderSettings):
    needs: ClassVar = {"sensor": ("bernoulli", "nested-sums")}

    kind: Literal["linear"]
    windows: int = Field(default=20_000, ge=1)

    def build(self, sensor: Sensor, weights: Weights) -> "LinearDecoder":
        assert isinstance(sensor, LinearSensor)
        return LinearDecoder(sensor, weights)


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
