"""Stage one of TS-CAR (Algorithm 4): a sparse code, then a linear classifier."""

from typing import ClassVar, Literal

from pydantic import Field

from subnyq.arrays import Floats
from subnyq.stages.classifiers.base import Classifier, ClassifierSettings, Decisions, softmax
from subnyq.stages.measurements import Measurements
from subnyq.stages.product import product
from subnyq.stages.sensors.base import Sensor
from subnyq.stages.sensors.bernoulli import BernoulliSensor
from subnyq.stages.settings import Weights


class DictionarySettings(ClassifierSettings):
    needs: ClassVar = {"sensor": ("bernoulli",)}

    kind: Literal["dictionary"]
    atoms: int = Field(default=100, ge=2, le=4096)
    penalty: float = Field(default=0.1, gt=0)
    steps: int = Field(default=25, ge=1, le=10_000)
    updates: int = Field(default=1000, ge=1)
    through_sensor: bool = True
    windows_per_class: int = Field(default=3500, ge=1)

    def build(self, sensor: Sensor, weights: Weights) -> "DictionaryClassifier":
        assert isinstance(sensor, BernoulliSensor)
        return DictionaryClassifier(self, sensor, weights)


class DictionaryClassifier(Classifier):
    def __init__(
        self, settings: DictionarySettings, sensor: BernoulliSensor, weights: Weights
    ) -> None:
        from subnyq.sparse import Fista

        self.code_size = settings.atoms
        self._steps = settings.steps
        self._sensor = sensor
        self._weights = weights
        self._solver = Fista(weights["dictionary"] @ sensor.centred_matrix.T, settings.penalty)

    def classify(self, measurements: Measurements, memory: Floats | None = None) -> Decisions:
        rows, _, _ = self._sensor.normalise(measurements)
        codes = self._solver.solve(rows, steps=self._steps)
        scores = product(codes, self._weights["coefficients"].T) + self._weights["intercepts"]
        return Decisions(softmax(scores), codes)
