"""One level throughout."""

from pathlib import Path
from typing import Literal

import numpy as np

from subnyq.arrays import Floats
from subnyq.errors import SubnyqError
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.recipe import Recipe
from subnyq.pipeline.stages import (
    CForm,
    Choices,
    Controller,
    ControllerSettings,
    Weights,
)
from subnyq.pipeline.stages.controller import Counters


class FixedSettings(ControllerSettings):
    kind: Literal["fixed"]
    level: int | str | None = None

    def check(self, recipe: Recipe) -> None:
        if self.level is not None:
            recipe.check_level("controller.level", self.level)

    def c_form(self, model: Pipeline) -> CForm:
        return CForm(Path(__file__).with_name("templates"))

    def build(self, choices: Choices, weights: Weights) -> FixedController:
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
        self.start = self.finest = level

    def choose(self, state: Counters, level: int, probabilities: Floats) -> int:
        return self.start
