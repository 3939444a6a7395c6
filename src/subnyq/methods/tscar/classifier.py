"""Stage one of TS-CAR (Algorithm 4): a sparse code, then a linear classifier."""

from typing import ClassVar, Literal

from pydantic import Field

from subnyq.arrays import Floats
from subnyq.kernels.product import product
from subnyq.pipeline.stages import (
    ClassifierSettings,
    CodeClassifier,
    Decisions,
    Measurements,
    ProjectionSensor,
    Weights,
)
from subnyq.pipeline.stages.classifier import softmax
from subnyq.pipeline.stages.sparse import SparseCoder
from subnyq.training.job import Job


class DictionarySettings(ClassifierSettings):
    needs: ClassVar = {"sensor": ProjectionSensor}

    kind: Literal["dictionary"]
    atoms: int = Field(default=100, ge=2, le=4096)
    penalty: float = Field(default=0.1, gt=0)
    steps: int = Field(default=25, ge=1, le=10_000)
    updates: int = Field(default=1000, ge=1)
    through_sensor: bool = True
    windows_per_class: int = Field(default=3500, ge=1)

    def build(self, sensor: ProjectionSensor, weights: Weights) -> DictionaryClassifier:
        return DictionaryClassifier(self, sensor, weights)

    def fit(self, job: Job) -> dict[str, Weights]:
        from subnyq.methods.tscar.fit import fit_classifier

        return fit_classifier(self, job)


class DictionaryClassifier(CodeClassifier):
    def __init__(
        self, settings: DictionarySettings, sensor: ProjectionSensor, weights: Weights
    ) -> None:
        SparseCoder.__init__(self, sensor, weights["dictionary"], settings.penalty, settings.steps)
        self.code_size = settings.atoms
        self._weights = weights

    def classify(self, measurements: Measurements, memory: Floats | None = None) -> Decisions:
        rows, _, _ = self.sensor.normalise(measurements)
        codes = self.solver.solve(rows, steps=self.steps)
        return Decisions(self.judge(measurements, codes), codes)

    def judge(self, measurements: Measurements, codes: Floats) -> Floats:
        weights = self._weights
        return softmax(product(codes, weights["coefficients"].T) + weights["intercepts"])
