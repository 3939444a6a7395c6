"""A recipe and its trained weights, built into stages."""

import zlib
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from subnyq.errors import SubnyqError
from subnyq.io.spans import UNREADABLE
from subnyq.runtime.energy import Costs
from subnyq.runtime.recipe import Recipe
from subnyq.stages.classifiers.base import Classifier
from subnyq.stages.controllers.base import Choices, Controller
from subnyq.stages.controllers.fixed import FixedSettings
from subnyq.stages.decoders.base import Decoder
from subnyq.stages.sensors.base import Sensor
from subnyq.stages.settings import Weights

LevelName = str | int

ALL_CHANNELS = -1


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

    @cached_property
    def costs(self) -> Costs:
        return Costs(self.recipe, self.sensor, self.weights["classifier"].get("multiply_adds", 0))

    def replaced(self, *, recipe: Recipe | None = None) -> "Pipeline":
        """Return a copy of the same class, with the same weights."""
        return Pipeline(recipe or self.recipe, self.classes, self.weights)

    def channels_for(self, level: LevelName | None) -> int:
        """Return the channels that a node must have to sense at `level`, or at any level."""
        sensor = self.sensor
        if level is not None:
            return sensor.channels_read(sensor.find_level(level)) | self.recipe.signal.required
        try:
            self.controller(None, self.recipe.signal.required)
        except SubnyqError:
            return (1 << len(self.recipe.signal.channels)) - 1
        return self.recipe.signal.required

    def choices(self, channels: int = ALL_CHANNELS) -> Choices:
        costs = self.costs
        usable = self.sensor.usable(channels)
        if not usable.any():
            raise SubnyqError("every level of this model needs a channel that is absent")
        flagged = self.flagged[: len(self.classes)]
        return Choices(self.sensor, flagged, usable, costs.shares, costs.sensor_uw + costs.cpu_uw)

    def controller(
        self, level: LevelName | None = None, channels: int = ALL_CHANNELS
    ) -> Controller:
        """Return a fresh controller, or one that pins `level`."""
        settings = (
            self.recipe.controller if level is None else FixedSettings(kind="fixed", level=level)
        )
        return settings.build(self.choices(channels), self.weights.get("controller", {}))

    @cached_property
    def key(self) -> int:
        """A checksum of the weights, which ties a stream to the model it was made for."""
        key = zlib.crc32(self.recipe.name.encode())
        for _, weights in sorted(self.weights.items()):
            for _, array in sorted(weights.items()):
                key = zlib.crc32(array.tobytes(), key)
        return key
