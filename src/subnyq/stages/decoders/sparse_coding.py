"""Stage two of TS-CAR (Algorithm 4): FISTA, warm-started through the sparse transform."""

from typing import ClassVar, Literal

from pydantic import Field

from subnyq.arrays import Floats
from subnyq.stages.decoders.base import Decoder, DecoderSettings
from subnyq.stages.measurements import Measurements
from subnyq.stages.product import product
from subnyq.stages.sensors.base import Sensor
from subnyq.stages.sensors.bernoulli import BernoulliSensor
from subnyq.stages.settings import Weights


class SparseCodingSettings(DecoderSettings):
    needs: ClassVar = {"sensor": ("bernoulli",), "classifier": ("dictionary",)}

    kind: Literal["sparse-coding"]
    atoms: int = Field(default=150, ge=2, le=4096)
    penalty: float = Field(default=0.005, gt=0)
    steps: int = Field(default=25, ge=1, le=10_000)
    warm_start: bool = True
    windows: int = Field(default=3500, ge=1)
    tuning_updates: int = Field(default=350, ge=0)

    def build(self, sensor: Sensor, weights: Weights) -> "SparseCodingDecoder":
        assert isinstance(sensor, BernoulliSensor)
        return SparseCodingDecoder(self, sensor, weights)


class SparseCodingDecoder(Decoder):
    def __init__(
        self, settings: SparseCodingSettings, sensor: BernoulliSensor, weights: Weights
    ) -> None:
        from subnyq.sparse import Fista

        self._settings = settings
        self._sensor = sensor
        self._dictionary = weights["dictionary"]
        self._transform = weights["transform"]
        self._solver = Fista(self._dictionary @ sensor.centred_matrix.T, settings.penalty)

    def decode(self, measurements: Measurements, codes: Floats) -> Floats:
        rows, offsets, scales = self._sensor.normalise(measurements)
        start = product(codes, self._transform) if self._settings.warm_start else None
        fine = self._solver.solve(rows, steps=self._settings.steps, start=start)
        waveforms: Floats = product(fine, self._dictionary) * scales[:, None] + offsets[:, None]
        return waveforms
