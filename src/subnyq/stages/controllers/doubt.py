"""Rest at a low level, rise on doubt, and fetch the finer rows of flagged windows."""

from typing import ClassVar, Literal

from pydantic import Field

from subnyq.arrays import Floats
from subnyq.stages.controllers.base import Choices, Controller, ControllerSettings
from subnyq.stages.settings import Share, Weights


class DoubtSettings(ControllerSettings):
    needs: ClassVar = {"sensor": ("nested-sums",)}

    kind: Literal["doubt"]
    low: int = 16
    high: int = 32
    refine_to: int = 128
    confidence: Share = 0.97
    patience: int = Field(default=2, ge=1)

    def build(self, choices: Choices, weights: Weights) -> "DoubtController":
        return DoubtController(self, choices)


class DoubtController(Controller):
    def __init__(self, settings: DoubtSettings, choices: Choices) -> None:
        sensor = choices.sensor
        self._calm = ~choices.flagged
        self.start = sensor.find_level(settings.low)
        self.refine_to = sensor.find_level(settings.refine_to)
        self._high = sensor.find_level(settings.high)
        self._settings = settings
        self._calm_reports = settings.patience

    def choose(self, level: int, probabilities: Floats) -> int:
        if not len(probabilities):
            return level
        # Flagged windows raise the level too: their finer rows would be fetched anyway.
        sure = (probabilities.mean(axis=0) * self._calm).max() >= self._settings.confidence
        self._calm_reports = self._calm_reports + 1 if sure else 0
        return self.start if self._calm_reports >= self._settings.patience else self._high
