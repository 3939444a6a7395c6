"""A recipe and its trained weights, built into stages."""

import json
import zlib
from collections.abc import Mapping, Sequence
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel

from subnyq.errors import SubnyqError
from subnyq.io.spans import UNREADABLE
from subnyq.pipeline.archive import write_archive
from subnyq.pipeline.energy import Costs
from subnyq.pipeline.recipe import Recipe
from subnyq.pipeline.settings import Weights
from subnyq.pipeline.stages.classifier import Classifier
from subnyq.pipeline.stages.controller import Choices, Controller
from subnyq.pipeline.stages.decoder import Decoder
from subnyq.pipeline.stages.registry import settings_of
from subnyq.pipeline.stages.sensor import Sensor

LevelName = str | int

ALL_CHANNELS = -1

PINNING = "fixed"
"""The controller that stands in for any other when a level is pinned."""

ADJUSTABLE = (
    "controller.*",
    "device.*",
    "episodes.*",
    "events.*",
    "link.frame_bytes",
    "link.keep",
    "decoder.steps",
    "decoder.warm_start",
)
"""The settings that can change after training."""

EVIDENCE = "events.margin_s", "events.baseline_every_s"


class Parent(BaseModel, defer_build=True):
    """A model that training went on from, and the windows that were new."""

    name: str
    key: str
    windows: int
    wrong_before: int
    wrong_after: int


class Card(BaseModel, defer_build=True):
    """Where a model came from."""

    seed: int = 0
    data: dict[str, str | None] = {}  # each data set, with its credit
    records: dict[str, list[str]] = {}  # those used, of the public sets whose copies differ
    validation: dict[str, Any] = {}
    seen: list[str] = []  # hashes of the recordings that it was fitted or tuned on
    continued_from: list[Parent] = []  # the earliest first


class Pipeline:
    """Each stage is built on first use, so a node never loads a network."""

    is_int8 = False
    """Whether it classifies in the arithmetic of the exported C."""

    def __init__(
        self,
        recipe: Recipe,
        classes: Sequence[str],
        weights: Mapping[str, Weights],
        card: Card | None = None,
    ) -> None:
        self.recipe = recipe
        self.classes = tuple(classes)
        """What the classifier tells apart."""
        self.labels = tuple(dict.fromkeys([*classes, UNREADABLE]))
        """What a window can be called. `unreadable` is the last."""
        self.flagged = np.isin(self.labels, recipe.labels.flagged)
        self.weights = weights
        self.card = card or Card()
        self._controllers: dict[tuple[LevelName | None, int], Controller] = {}

    def __reduce__(self) -> tuple[type[Any], tuple[object, ...]]:
        """Leave the built stages behind on the way to a worker."""
        return type(self), (self.recipe, self.classes, self.weights, self.card)

    @cached_property
    def sensor(self) -> Sensor:
        return self.recipe.sensor.build(self.recipe.signal, self.weights.get("sensor", {}))

    @cached_property
    def classifier(self) -> Classifier:
        return self.recipe.classifier.build(self.sensor, self.weights.get("classifier", {}))

    @cached_property
    def decoder(self) -> Decoder | None:
        settings = self.recipe.decoder
        return settings.build(self.sensor, self.weights.get("decoder", {})) if settings else None

    @cached_property
    def costs(self) -> Costs:
        multiply_adds = self.weights.get("classifier", {}).get("multiply_adds", 0)
        return Costs(self.recipe, self.sensor, multiply_adds)

    def replaced(self, *, recipe: Recipe | None = None, card: Card | None = None) -> Self:
        """Return a copy with the same weights."""
        return self._rebuilt(recipe or self.recipe, self.classes, self.weights, card or self.card)

    def _rebuilt(self, *parts: Any) -> Self:
        return type(self)(*parts)

    def with_controller(self, settings: Mapping[str, object]) -> Self:
        keys = {f"controller.{key}": value for key, value in settings.items()}
        return self.replaced(recipe=self.recipe.changed(keys))

    @property
    def level_alone(self) -> str | None:
        """The level of a node that decides alone, or None if its controller chooses."""
        return self.classifier.level_alone if self.controller().listens else None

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
        readable, microwatts = np.array(self.classes) != UNREADABLE, costs.sensor_uw + costs.cpu_uw
        return Choices(self.sensor, flagged, readable, usable, costs.shares, microwatts)

    def controller(
        self, level: LevelName | None = None, channels: int = ALL_CHANNELS
    ) -> Controller:
        """Return the controller for a node with these channels, or one that pins `level`."""
        if (level, channels) not in self._controllers:
            settings: Any = self.recipe.controller
            if level is not None:
                settings = settings_of("controller", PINNING).model_validate(
                    {"kind": PINNING, "level": level}
                )
            weights = self.weights.get("controller", {})
            self._controllers[level, channels] = settings.build(self.choices(channels), weights)
        return self._controllers[level, channels]

    @cached_property
    def key(self) -> int:
        """A checksum of the weights, which tells one trained model from another."""
        key = zlib.crc32(self.recipe.name.encode())
        for _, weights in sorted(self.weights.items()):
            for _, array in sorted(weights.items()):
                key = zlib.crc32(array.tobytes(), key)
        return key

    @property
    def lineage(self) -> set[int]:
        """Its key, and those of the models that it was continued from."""
        return {self.key, *(int(each.key, 16) for each in self.card.continued_from)}

    @cached_property
    def sensing_key(self) -> int:
        """A checksum of what the node does. Models that share it read each other's frames."""
        signal, sensor, settings = self.recipe.signal, self.sensor, self.recipe.sensor
        sampling = signal.rate_hz, signal.window, signal.channels, signal.resolution
        facts = [settings.kind, *sampling, [level.rows for level in sensor.levels]]
        arrays = sensor.definition()
        if arrays is None:
            facts.append(settings.model_dump(mode="json"))
            arrays = [array for _, array in sorted(self.weights.get("sensor", {}).items())]
        key = zlib.crc32(json.dumps(facts).encode(), sensor.coder.definition())
        for array in arrays:
            key = zlib.crc32(np.asarray(array, "<f8").tobytes(), key)
        return key

    @cached_property
    def settings_key(self) -> int:
        """A checksum of the recipe, which ties a gateway's state to the settings that it ran on."""
        return zlib.crc32(self.recipe.model_dump_json().encode())

    def changed(self, settings: Mapping[str, object], device: str | Path | None = None) -> Self:
        """Return this model with other settings, such as `{"give_up": 3}`.

        A key without a dot is the controller's. `device` is the path of a device profile.
        """
        keys = {key if "." in key else f"controller.{key}": settings[key] for key in settings}
        for key in keys:
            if not any(fnmatch(key, pattern) for pattern in ADJUSTABLE):
                raise SubnyqError(
                    f"--set {key}: after training, only {', '.join(ADJUSTABLE)} can change"
                )
        if keys.get("controller.kind") not in (None, PINNING, self.recipe.controller.kind):
            raise SubnyqError("--set controller.kind: another controller needs training again")
        model = self.replaced(recipe=self.recipe.changed(keys).on_device(device))
        for key in keys:
            if key.startswith("episodes.") and not self.flagged.any():
                raise SubnyqError(f"--set {key}: {self.recipe.name} flags no label")
            is_threshold = key.startswith("events.") and key not in EVIDENCE
            if is_threshold and self.classifier.beat_delay is None:
                raise SubnyqError(f"--set {key}: {self.recipe.name} finds no events")
        model.controller()  # refuse an unknown level now, and not in the middle of a batch
        return model

    def describe(self) -> dict[str, Any]:
        return {
            "name": self.recipe.name,
            "key": f"{self.key:08x}",
            "sensing": f"{self.sensing_key:08x}",
            "labels": self.labels,
            "levels": [level.name for level in self.sensor.levels],
            "recipe": self.recipe.model_dump(mode="json", exclude_none=True),
            "recordings_seen": len(self.card.seen),
            **self.card.model_dump(exclude={"seen"}),
        }

    def save(self, path: str | Path) -> None:
        index = {
            "recipe": self.recipe.model_dump(mode="json", exclude_none=True),
            "classes": self.classes,
            "key": self.key,
            "card": self.card.model_dump(),
        }
        arrays = {
            f"{stage}/{name}": array
            for stage, weights in self.weights.items()
            for name, array in weights.items()
        }
        write_archive(Path(path), index, arrays)
