"""Stage two of TS-CAR (Algorithm 4): FISTA, warm-started through the sparse transform."""

from typing import ClassVar, Literal

from pydantic import Field

from subnyq.arrays import Floats
from subnyq.kernels.product import product
from subnyq.pipeline.stages import (
    Decoder,
    DecoderSettings,
    Measurements,
    ProjectionSensor,
    Weights,
)
from subnyq.pipeline.stages.sparse import SparseCoder
from subnyq.training.job import Job


class SparseCodingSettings(DecoderSettings):
    needs: ClassVar = {"sensor": ProjectionSensor, "classifier": SparseCoder}

    kind: Literal["sparse-coding"]
    atoms: int = Field(default=150, ge=2, le=4096)
    penalty: float = Field(default=0.005, gt=0)
    steps: int = Field(default=25, ge=1, le=10_000)
    warm_start: bool = True
    windows: int = Field(default=3500, ge=1)
    tuning_updates: int = Field(default=350, ge=0)

    def build(self, sensor: ProjectionSensor, weights: Weights) -> SparseCodingDecoder:
        return SparseCodingDecoder(self, sensor, weights)

    def fit(self, job: Job) -> dict[str, Weights]:
        from subnyq.methods.tscar.fit import fit_decoder

        return fit_decoder(self, job)


class SparseCodingDecoder(Decoder, SparseCoder):
    def __init__(
        self, settings: SparseCodingSettings, sensor: ProjectionSensor, weights: Weights
    ) -> None:
        SparseCoder.__init__(self, sensor, weights["dictionary"], settings.penalty, settings.steps)
        self.transform = weights["transform"] if settings.warm_start else None

    def decode(self, measurements: Measurements, codes: Floats) -> Floats:
        rows, offsets, scales = self.sensor.normalise(measurements)
        start = None if self.transform is None else product(codes, self.transform)
        fine = self.solver.solve(rows, steps=self.steps, start=start)
        waveforms: Floats = product(fine, self.dictionary) * scales[:, None] + offsets[:, None]
        return waveforms
