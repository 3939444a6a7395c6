"""A recipe and its trained weights, built into stages."""

import zlib
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from subnyq.io.spans import UNREADABLE
from subnyq.runtime.recipe import Recipe
from subnyq.stages.classifiers.base import Classifier
from subnyq.stages.controllers.base import Controller
from subnyq.stages.controllers.fixed import FixedController
from subnyq.stages.decoders.base import Decoder
from subnyq.stages.sensors.base import Sensor
from subnyq.stages.settings import Weights

LevelName = str | int


class Pipeline:
    """Each stage is built on first use, so a node never loads a network."""

    def __init__(
        self, recipe: Recipe, classes: Sequence[str], weights: Mapping[str, Weights]
    ) -> None:
        self.recipe = recipe
        self.classes = tuple(classes)
        """What the classifier tells apart."""
        self.labels = tuple(dict.fromkeys([*classes, UNREADABLE]))
        """What a window can be called. `unreadable` is the last."""
        self.flagged = np.isin(self.labels, recipe.labels.flagged)
        self.weights = weights

    @cached_property
    def sensor(self) -> Sensor:
        return self.recipe.sensor.build(self.recipe.signal, self.weights.get("sensor", {}))

    @cached_property
    def classifier(self) -> Classifier:
        return self.recipe.classifier.build(self.sensor, self.weights["classifier"])

    @cached_property
    def decoder(self) -> Decoder | None:
        settings = self.recipe.decoder
        return settings.build(self.sensor, self.weights["decoder"]) if settings else None

    def controller(self, level: LevelName | None = None) -> Controller:
        """Return a fresh controller, or one that pins `level`."""
        if level is not None:
            return FixedController(self.sensor.find_level(level))
        weights = self.weights.get("controller", {})
        return self.recipe.controller.build(self.sensor, self.classes, weights)

    @cached_property
    def key(self) -> int:
        """A checksum of the weights, which ties a stream to the model it was made for."""
        key = zlib.crc32(self.recipe.name.encode())
        for _, weights in sorted(self.weights.items()):
            for _, array in sorted(weights.items()):
                key = zlib.crc32(array.tobytes(), key)
        return key
