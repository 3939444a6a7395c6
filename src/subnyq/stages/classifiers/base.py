"""The classifier protocol."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from subnyq.arrays import Floats
from subnyq.stages.measurements import Measurements
from subnyq.stages.settings import StageSettings


class ClassifierSettings(StageSettings):
    learns_unreadable: ClassVar[bool] = False
    """Whether `unreadable` is one of the classes. If not, only missing windows are called so."""


class Decisions(NamedTuple):
    probabilities: Floats  # (windows, classes)
    codes: Floats | None = None  # (windows, code_size): for the decoder, and the next window


class Classifier(ABC):
    """A pure function of its arguments, so batching cannot change a label."""

    past = 0
    """Windows of context before the one that is labelled."""

    future = 0
    """Windows of context after it, for which its label waits."""

    shortest = 1
    """The fewest windows that a recording may have."""

    code_size = 0

    @abstractmethod
    def classify(self, measurements: Measurements, memory: Floats | None = None) -> Decisions:
        """Decide every window but the first `past` and the last `future`.

        `memory` is the code of the window before the first that is decided.
        """


def softmax(logits: Floats) -> Floats:
    odds: Floats = np.exp(logits - logits.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def calibrate(logits: Floats, calibration: Floats) -> Floats:
    """Return probabilities. A row of `calibration` is a gain, then one bias a class."""
    return softmax(logits * calibration[..., :1] + calibration[..., 1:])
