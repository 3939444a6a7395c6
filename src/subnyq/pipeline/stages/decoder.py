"""The decoder protocol."""

from abc import ABC, abstractmethod
from typing import Any

from pydantic import Field

from subnyq.arrays import Floats
from subnyq.pipeline.measurements import Measurements
from subnyq.pipeline.settings import Weights
from subnyq.pipeline.stages.stage import Outputs, Stage, StageSettings


class Decoder(Stage, ABC):
    """A pure function of a window and its neighbours."""

    context = 0
    """Windows needed on each side."""

    @abstractmethod
    def decode(self, measurements: Measurements, codes: Floats) -> Floats:
        """Return (windows, samples) in physical units, but for `context` windows at each end.

        `codes` are the classifier's, one row for each window of `measurements`.
        """

    def describe(self, waveforms: Floats) -> Outputs:
        """Return `columns` and `events` for consecutive rebuilt windows, each judged alone."""
        return Outputs()


class DecoderSettings(StageSettings):
    coarse_below: int = Field(default=0, ge=0)

    @abstractmethod
    def build(self, sensor: Any, weights: Weights) -> Decoder:
        """`sensor` has the capability that `needs` asks for."""
