"""A trained model: what users load, run and save."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from subnyq.errors import SubnyqError, naming
from subnyq.io import Recording, read
from subnyq.io.archive import MALFORMED, SEAL, Arrays, damaged, read_archive, write_archive
from subnyq.io.files import atomic_file
from subnyq.io.gaps import split_gaps
from subnyq.io.spans import UNREADABLE
from subnyq.io.stream import is_stream, read_pieces
from subnyq.progress import Progress, no_progress
from subnyq.runtime.feed import Feed, connect
from subnyq.runtime.folder import Origin, result_folder
from subnyq.runtime.gateway import Gateway, Reconstruct
from subnyq.runtime.monitor import Monitor
from subnyq.runtime.node import Node
from subnyq.runtime.pipeline import LevelName, Pipeline
from subnyq.runtime.plausibility import OpeningCheck, Plausibility
from subnyq.runtime.recipe import Recipe, find_shipped, parse_recipe
from subnyq.runtime.result import Result, collect
from subnyq.runtime.tables import Update
from subnyq.stages.settings import Weights

ADJUSTABLE = ("controller.*", "device.*", "link.frame_bytes", "decoder.steps", "decoder.warm_start")
"""The settings that can change after training."""

Writer = Callable[[Pipeline, Result, Path], None]


class Card(BaseModel, defer_build=True):
    """Where a model came from."""

    seed: int = 0
    data: dict[str, str | None] = {}  # each data set, with its credit
    validation: dict[str, Any] = {}
    seen: list[str] = []  # hashes of the recordings that it was fitted or tuned on


class Model(Pipeline):
    def __init__(
        self, recipe: Recipe, classes: Sequence[str], weights: Mapping[str, Weights], card: Card
    ) -> None:
        super().__init__(recipe, classes, weights)
        self.card = card

    def __reduce__(self) -> tuple[type["Model"], tuple[object, ...]]:
        """Leave the built stages behind on the way to a worker."""
        return Model, (self.recipe, self.classes, self.weights, self.card)

    def replaced(self, *, recipe: Recipe | None = None, card: Card | None = None) -> "Model":
        return Model(recipe or self.recipe, self.classes, self.weights, card or self.card)

    def run(
        self,
        source: Recording | str | Path,
        *,
        level: LevelName | None = None,
        reconstruct: Reconstruct = "flagged",
        folder: str | Path | None = None,
        writers: Sequence[Writer] = (),
        origin: Origin | None = None,
        progress: Progress = no_progress,
    ) -> Result:
        """Run a recording or a `.snq` stream.

        With `folder`, the result's files are written there, whole or not at all, and the
        waveforms are not kept in memory. `writers` add files of their own to it.
        """
        gateway = self.gateway(level=level, reconstruct=reconstruct)
        if not isinstance(source, Recording):
            source = Path(source) if is_stream(Path(source)) else read(source)
        notes: list[str] = []
        if isinstance(source, Path):
            name, updates = str(source), _replay(source, gateway)
        else:
            name, updates = source.origin, self._sense(source, gateway, level, notes, progress)
        if folder is None:
            with naming(name):
                return collect(self, gateway, updates, source, notes)
        with result_folder(Path(folder), origin or Origin()) as scratch, naming(name):
            result = collect(self, gateway, updates, source, notes, scratch)
            for write in writers:
                write(self, result, scratch)
        return replace(result, stored=Path(folder))

    def encode(
        self,
        source: Recording | str | Path,
        path: str | Path,
        *,
        level: LevelName | None = None,
        progress: Progress = no_progress,
    ) -> Result:
        """Run the whole loop, and record what the node sent as a `.snq` stream."""
        if not is_stream(Path(path)):
            raise SubnyqError(f"{path}: a stream's name must end in .snq")
        recording = source if isinstance(source, Recording) else read(source)
        gateway = self.gateway(level=level, reconstruct="none")
        with (
            atomic_file(Path(path)) as scratch,
            scratch.open("wb") as file,
            naming(recording.origin),
        ):
            notes: list[str] = []
            updates = self._sense(recording, gateway, level, notes, progress, file.write)
            return collect(self, gateway, updates, recording, notes)

    def monitor(
        self,
        *,
        rate_hz: float | None = None,
        channels: Sequence[str] | None = None,
        level: LevelName | None = None,
        reconstruct: Reconstruct = "flagged",
    ) -> Monitor:
        """Start a live run. `rate_hz` and `channels` describe the samples, if not the model's."""
        feed = Feed.live(self.recipe.signal, rate_hz, channels)
        gateway = self.gateway(level=level, reconstruct=reconstruct)
        return Monitor(
            Node(self, feed, level), gateway, check=OpeningCheck(self.recipe.signal, feed)
        )

    def node(
        self,
        *,
        rate_hz: float | None = None,
        channels: Sequence[str] | None = None,
        level: LevelName | None = None,
    ) -> Node:
        """Return the sensing half alone."""
        return Node(self, Feed.live(self.recipe.signal, rate_hz, channels), level)

    def gateway(
        self, *, level: LevelName | None = None, reconstruct: Reconstruct = "flagged"
    ) -> Gateway:
        """Return the deciding half alone."""
        return Gateway(self, level, reconstruct)

    def changed(self, settings: Mapping[str, object], device: str | Path | None = None) -> "Model":
        """Return this model with other settings, such as `{"give_up": 3}`.

        A key without a dot is the controller's. `device` is the path of a device profile.
        """
        keys = {key if "." in key else f"controller.{key}": settings[key] for key in settings}
        for key in keys:
            if not any(fnmatch(key, pattern) for pattern in ADJUSTABLE):
                raise SubnyqError(
                    f"--set {key}: after training, only {', '.join(ADJUSTABLE)} can change"
                )
        if keys.get("controller.kind") not in (None, "fixed", self.recipe.controller.kind):
            raise SubnyqError("--set controller.kind: another controller needs training again")
        model = self.replaced(recipe=self.recipe.changed(keys).on_device(device))
        model.controller()  # refuse an unknown level now, and not in the middle of a batch
        return model

    def describe(self) -> dict[str, Any]:
        return {
            "name": self.recipe.name,
            "key": f"{self.key:08x}",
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

    def _sense(
        self,
        recording: Recording,
        gateway: Gateway,
        level: LevelName | None,
        notes: list[str],
        progress: Progress,
        tap: Callable[[bytes], object] | None = None,
    ) -> Iterator[Update]:
        channels, feed = connect(recording, self.recipe.signal)
        notes += [*recording.notes, *feed.notes]
        monitor = Monitor(Node(self, feed, level), gateway, tap)
        plausibility, done = Plausibility(self.recipe.signal, feed), 0
        for block in split_gaps(recording.blocks(channels, feed.rate_hz), feed.rate_hz):
            if isinstance(block, int):
                yield from self._sit_out(monitor, block, len(channels))
                done += block
            else:
                plausibility.watch(block)
                yield monitor.push(block)
                done += len(block)
            progress(recording.name, done / feed.rate_hz / recording.duration_s)
        plausibility.check()
        yield monitor.finish(recording.duration_s)

    def _sit_out(self, monitor: Monitor, samples: int, width: int) -> Iterator[Update]:
        """The node stays on into a long gap until its kept rows have been fetched."""
        link, window = self.recipe.link, self.recipe.signal.window
        report = link.report_every * window
        staying = min(samples, link.keep * window + 2 * report)
        reports, rest = divmod(samples - staying, report)
        yield monitor.push(np.full((staying, width), np.nan, np.float32))
        monitor.node.skip(reports)
        yield monitor.push(np.full((rest, width), np.nan, np.float32))


def _replay(path: Path, gateway: Gateway) -> Iterator[Update]:
    gateway.replaying = True
    for piece in read_pieces(path):
        yield gateway.receive(piece)
    yield gateway.finish()


def load(name: str | Path) -> Model:
    """Open a shipped model by name, or a model file by path."""
    path = find_shipped(name, "models", ".model")
    index, arrays = read_archive(path)
    weights: dict[str, Arrays] = defaultdict(dict)
    try:
        for member, array in arrays.items():
            stage, part = member.split("/")
            weights[stage][part] = array
        recipe = parse_recipe(index["recipe"], str(path))
        model = Model(recipe, index["classes"], dict(weights), Card.model_validate(index["card"]))
    except SubnyqError as error:
        raise SubnyqError(f"{error}\nA newer subnyq may have made this model; upgrade") from error
    except MALFORMED as error:
        raise damaged(path) from error
    if model.key != index.get("key") or (SEAL not in index and not _fits_its_weights(model)):
        raise damaged(path)
    return model


def _fits_its_weights(model: Model) -> bool:
    """Try the stages of a file that has no checksum over its settings."""
    known = [label for label in model.classes if label != UNREADABLE]
    try:
        sensor, classifier, signal = model.sensor, model.classifier, model.recipe.signal
        shape = classifier.past + classifier.future + 1, signal.window, len(signal.channels)
        noise = np.random.default_rng(0).normal(0, 1000 * signal.resolution, shape)
        for level in range(len(sensor.levels)):
            decided = classifier.classify(sensor.measure(noise.astype(np.float32), level))
        monitor = model.monitor(reconstruct="all")
        monitor.push(np.full((classifier.shortest * signal.window, shape[2]), np.nan))
        monitor.push(np.resize(noise, (signal.window, shape[2])))
        monitor.finish()
    except Exception:  # ONNX Runtime's errors share no narrower base
        return False
    return decided.probabilities.shape == (1, len(model.classes)) and known == sorted(set(known))
