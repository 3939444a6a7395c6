"""Rest at a low level, rise on doubt, and fetch the finer rows of flagged windows."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from pydantic import Field

from subnyq.arrays import Floats
from subnyq.stages.controllers.base import Controller
from subnyq.stages.sensors.base import Sensor
from subnyq.stages.settings import Share, StageSettings, Weights


class DoubtSettings(StageSettings):
    needs: ClassVar = {"sensor": ("nested-sums",)}

    kind: Literal["doubt"]
    low: int = 16
    high: int = 64
    refine_to: int = 128
    confidence: Share = 0.9
    patience: int = Field(default=2, ge=1)

    def build(self, sensor: Sensor, classes: Sequence[str], weights: Weights) -> "DoubtController":
        return DoubtController(self, sensor)


class DoubtController(Controller):
    def __init__(self, settings: DoubtSettings, sensor: Sensor) -> None:
        self.start = sensor.find_level(settings.low)
        self.refine_to = sensor.find_level(settings.refine_to)
        self._high = sensor.find_level(settings.high)
        self._settings = settings
        self._calm_reports = settings.patience

    def choose(self, level: int, probabilities: Floats) -> int:
        sure = probabilities.mean(axis=0).max() >= self._settings.confidence
        self._calm_reports = self._calm_reports + 1 if sure else 0
        return self.start if self._calm_reports >= self._settings.patience else self._high
