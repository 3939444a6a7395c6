"""The decoder protocol."""

from abc import ABC, abstractmethod

from pydantic import Field

from subnyq.arrays import Floats
from subnyq.stages.measurements import Measurements
from subnyq.stages.settings import StageSettings


class DecoderSettings(StageSettings):
    coarse_below: int = Field(default=0, ge=0)


class Decoder(ABC):
    """A pure function of a window and its neighbours."""

    context = 0
    """Windows needed on each side."""

    @abstractmethod
    def decode(self, measurements: Measurements, codes: Floats) -> Floats:
        """Return (windows, samples) in physical units, but for `context` windows at each end.

        `codes` are the classifier's, one row for each window of `measurements`.
        """
