"""One level throughout."""

from typing import Literal

import numpy as np

from subnyq.arrays import Floats
from subnyq.errors import SubnyqError
from subnyq.stages.controllers.base import Choices, Controller, ControllerSettings
from subnyq.stages.settings import Weights


class FixedSettings(ControllerSettings):
    kind: Literal["fixed"]
    level: int | str | None = None

    def build(self, choices: Choices, weights: Weights) -> "FixedController":
        sensor = choices.sensor
        if self.level is None:
            return FixedController(int(np.flatnonzero(choices.usable)[-1]))
        level = sensor.find_level(self.level)
        if not choices.usable[level]:
            usable = ", ".join(sensor.levels[each].name for each in np.flatnonzero(choices.usable))
            raise SubnyqError(f"level {self.level} needs a channel that is absent; use {usable}")
        return FixedController(level)


class FixedController(Controller):
    listens = False

    def __init__(self, level: int) -> None:
        self.start = level

    def choose(self, level: int, probabilities: Floats) -> int:
        return self.start
