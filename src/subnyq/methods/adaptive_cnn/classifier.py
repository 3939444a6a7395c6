"""The network of Machidon and Pejović, on windows with zeros for the skipped samples."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from subnyq.arrays import Floats
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.stages import (
    CausalClassifier,
    ClassifierSettings,
    Measurements,
    OnnxForm,
    SamplingSensor,
    Share,
    Weights,
)
from subnyq.pipeline.stages.network import Network
from subnyq.training.job import Job


class MaskSensor(SamplingSensor):
    capability = "lets the classifier learn its mask"


class CnnSettings(ClassifierSettings):
    needs: ClassVar = {"sensor": MaskSensor}
    trains_with: ClassVar = ("torch", "onnxscript")

    kind: Literal["cnn"]
    epochs: int = Field(default=10, ge=1)
    tuning_epochs: int = Field(default=2, ge=0)
    learning_rate: float = Field(default=0.001, gt=0)
    momentum: Share = 0.7

    def build(self, sensor: MaskSensor, weights: Weights) -> CnnClassifier:
        return CnnClassifier(sensor, weights)

    def fit(self, job: Job) -> dict[str, Weights]:
        from subnyq.methods.adaptive_cnn.fit import fit_classifier

        return fit_classifier(self, job)

    def onnx_form(self, model: Pipeline) -> OnnxForm:
        signal = "A window in physical units, with zeros for the samples that the level skips."
        return OnnxForm({"signal": (model.recipe.signal.window, signal)}, "One logit a label.")


class CnnClassifier(CausalClassifier):
    capability = "learns the sensor's mask"

    def __init__(self, sensor: SamplingSensor, weights: Weights) -> None:
        self._sensor = sensor
        self._network = Network(weights["network.onnx"])
        silence = np.zeros((1, len(sensor.signal.channels), 1, sensor.signal.window), np.float32)
        self.class_count = self._network(signal=silence).shape[1]

    def step(self, measurements: Measurements, level: int, memory: Floats) -> tuple[Floats, Floats]:
        signal = self._sensor.zero_filled(measurements, level)
        return self._network(signal=signal[:, :, None]), memory
