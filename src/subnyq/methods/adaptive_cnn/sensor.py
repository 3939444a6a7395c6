"""The learned diagonal sensing matrix of Machidon and Pejović, pruned by whole time steps."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from subnyq.link.frames import MOST_ROWS
from subnyq.methods.adaptive_cnn.classifier import CnnClassifier, MaskSensor
from subnyq.pipeline.recipe import Recipe
from subnyq.pipeline.stages import (
    SensorSettings,
    Signal,
    Weights,
)

Percent = Annotated[int, Field(ge=1, le=100)]


class MaskSettings(SensorSettings):
    needs: ClassVar = {"classifier": CnnClassifier}

    kind: Literal["mask"]
    percents: tuple[Percent, ...] = Field(tuple(range(10, 101, 10)), min_length=1, max_length=64)

    def check(self, recipe: Recipe) -> None:
        if recipe.signal.window * len(recipe.signal.channels) > MOST_ROWS:
            raise ValueError(f"a window holds over {MOST_ROWS} values; shorten signal.window")

    def build(self, signal: Signal, weights: Weights) -> MaskSensor:
        """Keep the time steps whose weights have the largest summed magnitude."""
        importance = np.abs(weights["diagonal"]).sum(axis=0)
        rank = np.argsort(np.argsort(-importance, kind="stable"))
        percents = sorted(set(self.percents))
        kept = [rank < max(1, round(signal.window * percent / 100)) for percent in percents]
        masks = [np.broadcast_to(steps, weights["diagonal"].shape) for steps in kept]
        return MaskSensor(signal, [str(percent) for percent in percents], masks)
