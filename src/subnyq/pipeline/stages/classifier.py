"""The classifier protocol."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from subnyq.arrays import Floats, Integers
from subnyq.jit import compiled
from subnyq.pipeline.measurements import MISSING, Measurements
from subnyq.pipeline.settings import Weights
from subnyq.pipeline.stages.stage import Outputs, Stage, StageSettings

State = dict[str, NDArray[Any]]
"""All that a classifier remembers of one recording. The gateway owns it."""


class Decisions(NamedTuple):
    probabilities: Floats  # (windows, classes)
    codes: Floats | None = None  # (windows, code_size): for the decoder, and the next window
    outputs: Outputs | None = None
    beats: Integers | None = None  # from `push`, `beat_delay` windows back: see `stages.beats`


class Classifier(Stage, ABC):
    """`classify` is a pure function, and is all that most kinds need.

    One whose context is long also streams: it overrides `start`, `push` and `overlap` to work on
    each window once. No result may depend on how windows are cut into calls.
    """

    past = 0
    """Windows of context before the one that is labelled."""

    future = 0
    """Windows of context after it, for which its label waits."""

    shortest = 1
    """The fewest windows that a recording may have."""

    code_size = 0

    beat_delay: int | None = None
    """If it finds beats, the windows for which they wait. They may not wait longer than labels."""

    level_alone: str | None = None
    """The level of a node that decides alone, if its controller doesn't choose."""

    @abstractmethod
    def classify(self, measurements: Measurements, memory: Floats | None = None) -> Decisions:
        """Decide every window but the first `past` and the last `future`, missing ones too.

        `memory` is the code of the window before the first that is decided.
        """

    @property
    def overlap(self) -> int:
        """Earlier windows that `push` is given again."""
        return self.past + self.future

    def start(self) -> State:
        """Return the state after nothing but missing windows."""
        return {"memory": np.zeros(self.code_size, np.float32)}

    def push(self, state: State, measurements: Measurements) -> Decisions:
        """Take `overlap` old windows and some new ones. Decide as many, `future` windows back."""
        decisions = self.classify(measurements, state["memory"])
        if decisions.codes is not None:
            state["memory"] = decisions.codes[-1].copy()
        return decisions

    def provisional(self, state: State, count: int) -> Floats | None:
        """Guess the probabilities of up to `count` readable windows that are not yet decided.

        With None, the gateway calls `classify` on the latest windows, with missing ones after them.
        """
        return None


class CausalClassifier(Classifier):
    capability = "decides each window at once"

    class_count: int

    @abstractmethod
    def step(self, measurements: Measurements, level: int, memory: Floats) -> tuple[Floats, Floats]:
        """Take unrelated windows, each with its memory, and return logits and new memories."""

    def calibrate(self, logits: Floats, level: int) -> Floats:
        return softmax(logits)

    def classify(self, measurements: Measurements, memory: Floats | None = None) -> Decisions:
        count = len(measurements)
        probabilities = np.zeros((count, self.class_count), np.float32)
        memories = np.zeros((count + 1, self.code_size), np.float32)
        memories[0] = 0 if memory is None else memory
        for at, level in enumerate(measurements.levels.tolist()):
            if level != MISSING:  # after a gap the memory starts empty
                now = slice(at, at + 1)
                logits, memories[at + 1] = self.step(measurements[now], level, memories[now])
                probabilities[at] = self.calibrate(logits, level)
        return Decisions(probabilities, memories[1:])


class ClassifierSettings(StageSettings):
    learns_unreadable: ClassVar[bool] = False
    """Whether `unreadable` is one of the classes. If not, only missing windows are called so."""

    @property
    def learns_unknown(self) -> bool:
        """Whether `unknown` is a class too, after the data's own."""
        return False

    @property
    def delay(self) -> int:
        """The classifier's `future`, as far as it is known before training."""
        return 0

    @abstractmethod
    def build(self, sensor: Any, weights: Weights) -> Classifier:
        """`sensor` has the capability that `needs` asks for."""


@compiled
def softmax(logits: Floats) -> Floats:
    odds = np.empty(logits.shape, np.float32)
    for row in range(len(logits)):
        top, total = logits[row].max(), np.float32(0)
        for label in range(logits.shape[1]):
            odds[row, label] = np.exp(logits[row, label] - top)
            total += odds[row, label]
        for label in range(logits.shape[1]):
            odds[row, label] /= total
    return odds
