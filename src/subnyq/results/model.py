"""A trained model: what users load, run and save."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from subnyq.errors import SubnyqError, naming
from subnyq.io import Recording, read
from subnyq.io.files import atomic_file
from subnyq.io.gaps import split_gaps
from subnyq.io.readers import is_stream
from subnyq.io.spans import UNKNOWN, UNREADABLE
from subnyq.link.frames import SESSIONS
from subnyq.link.stream import Stream
from subnyq.pipeline.archive import MALFORMED, SEAL, Arrays, damaged, read_archive
from subnyq.pipeline.feed import Feed, connect
from subnyq.pipeline.gateway import Gateway, Reconstruct
from subnyq.pipeline.measurements import Measurements
from subnyq.pipeline.model import Card, LevelName, Pipeline
from subnyq.pipeline.monitor import Monitor
from subnyq.pipeline.node import Node
from subnyq.pipeline.plausibility import Plausibility
from subnyq.pipeline.recipe import find_shipped, parse_recipe, shipped
from subnyq.pipeline.tables import Update
from subnyq.progress import Progress, no_progress
from subnyq.results.collect import collect
from subnyq.results.corrections import read_corrections
from subnyq.results.fingerprints import check_same_recording
from subnyq.results.folder import Origin, result_folder
from subnyq.results.result import MEASUREMENTS, Result
from subnyq.results.streams import could_be_for, open_stream

Writer = Callable[[Pipeline, Result, Path], None]

FORMER = "models/format-1"
"""The shipped models that have since been trained for other sensing."""


class Model(Pipeline):
    """What users load, run and save. It adds whole runs and live ones to a pipeline."""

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
        waveforms are not kept in memory. `writers` add files of their own to it. Its
        `corrections.csv` is applied.
        """
        if not isinstance(source, Recording):
            source = Path(source) if is_stream(Path(source)) else read(source)
        model, sent = self, bytearray()
        notes = ["classified in int8, as the exported C does"] * self.is_int8
        opened: Stream | Recording
        if isinstance(source, Path):
            name = str(source)
            with naming(name):
                model = self.reader_of(source)
                opened = open_stream(source, model)
            if model is not self:
                notes.append(f"the {self.recipe.name} of 0.1.0 made the stream, and so read it")
            gateway = model.gateway(level=level, reconstruct=reconstruct)
            updates = gateway.replay(opened)
        else:
            gateway = self.gateway(level=level, reconstruct=reconstruct)
            name, opened, tap = source.origin, source, None if folder is None else sent.extend
            updates = self._sense(source, gateway, level, notes, progress, tap)
        if folder is None:
            with naming(name):
                return collect(model, gateway, updates, source, notes)
        folder = Path(folder)
        corrections = read_corrections(
            folder, list(dict.fromkeys([*model.labels, *model.recipe.labels.unscored]))
        )
        if corrections:
            check_same_recording(model, folder, name, opened)
        with result_folder(folder, origin or Origin()) as scratch, naming(name):
            result = collect(model, gateway, updates, source, notes, scratch, corrections)
            kept = source.read_bytes() if isinstance(source, Path) else sent
            (scratch / MEASUREMENTS).write_bytes(kept)
            for write in writers:
                write(model, result, scratch)
        reviewed = result.reviewed and replace(result.reviewed, stored=folder)
        return replace(result, stored=folder, reviewed=reviewed)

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

    def watch(self, source: Recording | Stream, tap: Callable[[int, Measurements], object]) -> None:
        """Run the loop, and show `tap` the windows as they are held, and the first one's number."""
        gateway = self.gateway(reconstruct="none")
        gateway.tap = tap
        if isinstance(source, Stream):
            updates = gateway.replay(source)
        else:
            updates = self._sense(source, gateway, None, [], no_progress)
        for update in updates:
            update.raise_if_fatal()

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
        return Monitor(self, feed, gateway, Node(self, feed, level))

    def node(
        self,
        *,
        rate_hz: float | None = None,
        channels: Sequence[str] | None = None,
        level: LevelName | None = None,
        serial: int = 0,
        boot: int | None = None,
        start: datetime | None = None,
    ) -> Node:
        """Return the sensing half alone, in a new session.

        `serial` tells this node from others, and `boot` this start from its earlier ones.
        `start` is the time of the first sample.
        """
        feed = Feed.live(self.recipe.signal, rate_hz, channels)
        return Node(self, feed, level, serial=serial, boot=boot, start=start)

    def gateway(
        self, *, level: LevelName | None = None, reconstruct: Reconstruct = "flagged"
    ) -> Gateway:
        """Return the deciding half alone."""
        return Gateway.start(self, level, reconstruct)

    def resume(self, state: dict[str, Any]) -> Gateway:
        """Return a gateway that goes on from where `gateway.save()` was called."""
        return Gateway.resume(self, state)

    def reader_of(self, stream: Path) -> Model:
        """Return this model, unless it is a shipped one whose earlier release made the stream."""
        name = self.recipe.name
        if name in shipped(FORMER, ".model") and not could_be_for(stream, self):
            former, current = _generations(name)
            if current in self.lineage and could_be_for(stream, former):
                recipe = former.recipe.model_copy(update={"device": self.recipe.device})
                return self._rebuilt(recipe, former.classes, former.weights, former.card)
        return self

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
        blocks = iter(recording.blocks(channels, feed.rate_hz))
        opening = list(islice(blocks, 1))
        # One recording always gives the same bytes, and two give two sessions.
        facts = f"{recording.start} {recording.duration_s}".encode()
        boot = zlib.crc32(b"".join([facts, *(block[:4096].tobytes() for block in opening)]))
        node = Node(self, feed, level, boot=boot % SESSIONS, start=recording.start)
        monitor = Monitor(self, feed, gateway, node, tap)
        plausibility, done = Plausibility(self.recipe.signal, feed), 0
        for block in split_gaps(chain(opening, blocks), feed.rate_hz):
            if isinstance(block, int):
                yield from monitor.sit_out(block)
                done += block
            else:
                plausibility.watch(block)
                yield monitor.push_unchecked(block)
                done += len(block)
            progress(recording.name, done / feed.rate_hz / recording.duration_s)
        plausibility.check()
        yield monitor.finish(recording.duration_s)


@cache
def _generations(name: str) -> tuple[Model, int]:
    """Return the shipped model of format 1 that had this name, and the key of today's."""
    return load(shipped(FORMER, ".model")[name]), load(name).key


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
        raise SubnyqError(
            f"{error}\nA plug-in or a newer subnyq may have made this model"
        ) from error
    except MALFORMED as error:
        raise damaged(path) from error
    if model.key != index.get("key") or (SEAL not in index and not _fits_its_weights(model)):
        raise damaged(path)
    return model


def _fits_its_weights(model: Model) -> bool:
    """Try the stages of a file that has no checksum over its settings."""
    known = [label for label in model.classes if label not in (UNKNOWN, UNREADABLE)]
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
