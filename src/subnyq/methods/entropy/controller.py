"""The controller of Machidon and Pejović: two rates a class, picked by the last entropy."""

from typing import ClassVar, Literal, get_args

import numpy as np

from subnyq.arrays import Floats
from subnyq.errors import SubnyqError
from subnyq.pipeline.stages import (
    CausalClassifier,
    Choices,
    Controller,
    ControllerSettings,
    Share,
    Weights,
)
from subnyq.pipeline.stages.controller import Counters
from subnyq.training.job import Job

Point = Literal["high-accuracy", "svm-minus-margin", "svm", "svm-plus-margin", "high-compression"]


class EntropySettings(ControllerSettings):
    needs: ClassVar = {"classifier": CausalClassifier}

    kind: Literal["entropy"]
    point: Point = "svm"
    tolerance: Share = 0.03
    """How much of a class's accuracy its low rate may lose. It acts in training."""

    def operating_points(self) -> dict[str, dict[str, object]]:
        return {point: {"point": point} for point in get_args(Point)}

    def build(self, choices: Choices, weights: Weights) -> EntropyController:
        if not choices.usable.all():
            raise SubnyqError("the entropy controller needs all the model's channels")
        return EntropyController(self.point, weights)

    def fit(self, job: Job) -> dict[str, Weights]:
        from subnyq.methods.entropy.fit import fit_controller

        return fit_controller(self, job)


class EntropyController(Controller):
    def __init__(self, point: Point, weights: Weights) -> None:
        boundary, margin = weights["boundaries"], weights["margins"]
        thresholds = 0 * boundary - 1, boundary - margin, boundary, boundary + margin, boundary + 2
        self._thresholds = thresholds[get_args(Point).index(point)]
        self._rates = weights["rates"]  # (classes, 2): the low level and the high one
        self.start = len(boundary) - 1

    def choose(self, state: Counters, level: int, probabilities: Floats) -> int:
        if not len(probabilities):
            return level
        difficult = normalised_entropy(probabilities[-1]) > self._thresholds[level]
        return int(self._rates[probabilities[-1].argmax(), int(difficult)])


def normalised_entropy(probabilities: Floats) -> Floats:
    """Return 0 for certainty and 1 for even odds (the paper's equation 3)."""
    terms = probabilities * np.log(np.maximum(probabilities, 1e-30))
    entropy: Floats = -terms.sum(axis=-1) / np.log(probabilities.shape[-1])
    return entropy
