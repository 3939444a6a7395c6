"""The controller protocol."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from subnyq.arrays import Doubles, Flags, Floats
from subnyq.stages.sensors.base import Sensor
from subnyq.stages.settings import StageSettings


class Choices(NamedTuple):
    """What a controller knows. The arrays after `flagged` have one entry a level."""

    sensor: Sensor
    flagged: Flags  # one entry a class
    usable: Flags  # false where the recording lacks a channel
    shares: Doubles  # of the samples at the full rate
    microwatts: Doubles  # modelled, for the sensor and the processor


class ControllerSettings(StageSettings):
    def operating_points(self) -> dict[str, dict[str, object]]:
        """Name the settings that `evaluate` compares."""
        return {}


class Controller(ABC):
    """Built afresh for each recording, so it may keep state."""

    start: int
    """The level at which the node begins."""

    refine_to: int | None = None
    """The level up to which flagged windows are fetched from the node's kept rows."""

    listens = True
    """Whether the node has anything to hear. If not, windows go through in large batches."""

    @abstractmethod
    def choose(self, level: int, probabilities: Floats) -> int:
        """Return the next level, after a report at `level`.

        `probabilities` is (windows, classes) for the report's readable windows, if any.
        """
