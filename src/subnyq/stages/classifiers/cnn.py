"""The network of Machidon and Pejović, on windows with zeros for the skipped samples."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from subnyq.arrays import Floats
from subnyq.stages.classifiers.base import Classifier, ClassifierSettings, Decisions, softmax
from subnyq.stages.measurements import Measurements
from subnyq.stages.network import Network
from subnyq.stages.sensors.base import Sensor
from subnyq.stages.sensors.sampling import SamplingSensor
from subnyq.stages.settings import Share, Weights


class CnnSettings(ClassifierSettings):
    needs: ClassVar = {"sensor": ("mask",)}

    kind: Literal["cnn"]
    epochs: int = Field(default=10, ge=1)
    tuning_epochs: int = Field(default=2, ge=0)
    learning_rate: float = Field(default=0.001, gt=0)
    momentum: Share = 0.7

    def build(self, sensor: Sensor, weights: Weights) -> "CnnClassifier":
        assert isinstance(sensor, SamplingSensor)
        return CnnClassifier(sensor, weights)


class CnnClassifier(Classifier):
    def __init__(self, sensor: SamplingSensor, weights: Weights) -> None:
        self._sensor = sensor
        self._network = Network(weights["network.onnx"])

    def classify(self, measurements: Measurements, memory: Floats | None = None) -> Decisions:
        # One window a call: a dense layer rounds differently in each size of batch.
        logits = [
            self._network(
                signal=self._sensor.zero_filled(measurements[at : at + 1], level)[:, :, None]
            )
            for at, level in enumerate(measurements.levels)
        ]
        return Decisions(softmax(np.concatenate(logits)))
