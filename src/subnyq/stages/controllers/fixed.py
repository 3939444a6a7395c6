"""One level throughout."""

from collections.abc import Sequence
from typing import Literal

from subnyq.arrays import Floats
from subnyq.stages.controllers.base import Controller
from subnyq.stages.sensors.base import Sensor
from subnyq.stages.settings import StageSettings, Weights


class FixedSettings(StageSettings):
    kind: Literal["fixed"]
    level: int | str | None = None

    def build(self, sensor: Sensor, classes: Sequence[str], weights: Weights) -> "FixedController":
        finest = len(sensor.levels) - 1
        return FixedController(finest if self.level is None else sensor.find_level(self.level))


class FixedController(Controller):
    listens = False

    def __init__(self, level: int) -> None:
        self.start = level

    def choose(self, level: int, probabilities: Floats) -> int:
        return self.start
