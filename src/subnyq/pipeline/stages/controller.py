"""The controller protocol."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any, NamedTuple

from subnyq.arrays import Doubles, Flags, Floats
from subnyq.pipeline.settings import Weights
from subnyq.pipeline.stages.sensor import Sensor
from subnyq.pipeline.stages.stage import Stage, StageSettings

Counters = dict[str, Any]
"""The numbers that a controller remembers of one recording. The gateway owns them."""


class Choices(NamedTuple):
    """What a controller knows. The last three arrays have one entry a level."""

    sensor: Sensor
    flagged: Flags  # one entry a class
    readable: Flags  # likewise; false for `unreadable`, if the classifier has learned it
    usable: Flags  # false where the recording lacks a channel
    shares: Doubles  # of the samples at the full rate
    microwatts: Doubles  # modelled, for the sensor and the processor


class Controller(Stage, ABC):
    start: int
    """The level at which the node begins."""

    refine_to: int | None = None
    """The level up to which flagged windows are fetched from the node's kept rows."""

    context_to: int | None = None
    """That for events, margins and baseline strips, if it is another."""

    finest: int | None = None
    """The finest level that it ever asks for, if it knows. An exported node keeps no more."""

    listens = True
    """Whether the node has anything to hear. If not, windows go through in large batches."""

    @abstractmethod
    def choose(self, state: Counters, level: int, probabilities: Floats) -> int:
        """Return the next level, after a report at `level`.

        `probabilities` is (windows, classes) for the latest readable windows, if any.
        """


class ControllerSettings(StageSettings):
    @abstractmethod
    def build(self, choices: Choices, weights: Weights) -> Controller: ...

    def operating_points(self) -> dict[str, dict[str, object]]:
        """Name the settings that `evaluate` compares."""
        return {}

    def superseded_by(self, keys: Collection[str]) -> Collection[str]:
        """Name the keys that go back to their defaults when `keys` are set."""
        return ()
