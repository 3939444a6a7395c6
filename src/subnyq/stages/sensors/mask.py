"""The learned diagonal sensing matrix of Machidon and Pejović, pruned by whole time steps."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from subnyq.io.frames import MOST_ROWS
from subnyq.stages.sensors.sampling import SamplingSensor
from subnyq.stages.settings import Signal, StageSettings, Weights

Percent = Annotated[int, Field(ge=1, le=100)]


class MaskSettings(StageSettings):
    needs: ClassVar = {"classifier": ("cnn",)}

    kind: Literal["mask"]
    percents: tuple[Percent, ...] = Field(tuple(range(10, 101, 10)), min_length=1, max_length=64)

    def check(self, signal: Signal) -> None:
        if signal.window * len(signal.channels) > MOST_ROWS:
            raise ValueError(f"a window holds over {MOST_ROWS} values; shorten signal.window")

    def build(self, signal: Signal, weights: Weights) -> SamplingSensor:
        """Keep the time steps whose weights have the largest summed magnitude."""
        importance = np.abs(weights["diagonal"]).sum(axis=0)
        rank = np.argsort(np.argsort(-importance, kind="stable"))
        percents = sorted(set(self.percents))
        kept = [rank < max(1, round(signal.window * percent / 100)) for percent in percents]
        masks = [np.broadcast_to(steps, weights["diagonal"].shape) for steps in kept]
        return SamplingSensor(signal, [str(percent) for percent in percents], masks)
