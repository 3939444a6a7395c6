"""Tells that a stream was sensed from a recording, of which it holds no hash."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import numpy as np

from subnyq.arrays import Floats
from subnyq.errors import SubnyqError
from subnyq.io import Recording
from subnyq.io.files import is_file
from subnyq.link.frames import LIVE, WHOLE, Frame
from subnyq.link.reader import FrameReader, Item
from subnyq.link.stream import Stream
from subnyq.pipeline.feed import connect
from subnyq.pipeline.gateway.connection import largest_frame
from subnyq.pipeline.measurements import DEAD
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.node import Node
from subnyq.results.corrections import CORRECTIONS
from subnyq.results.result import MEASUREMENTS, SUMMARY
from subnyq.results.streams import open_stream

FRAMES = 4
"""So many of a session's first frames with signal are hashed, as a link may lose some."""


def check_same_recording(
    model: Pipeline, folder: Path, name: str, source: Stream | Recording
) -> None:
    """Keep a folder's corrections from another recording, as when a card is used again."""
    if not (is_file(folder / MEASUREMENTS) and is_file(folder / SUMMARY)):
        return
    earlier, is_other = set[str](), False
    with suppress(SubnyqError):
        earlier = fingerprints_in(model, open_stream(folder / MEASUREMENTS, model).items)
    if isinstance(source, Stream):
        is_other = bool(earlier) and earlier.isdisjoint(fingerprints_in(model, source.items))
    elif earlier:
        is_other = earlier.isdisjoint(fingerprints_of(model, source))
    else:  # the sensing was another, so only the length can tell
        is_other = (
            abs(json.loads((folder / SUMMARY).read_bytes())["duration_s"] - source.duration_s) > 1
        )
    if is_other:
        raise SubnyqError(
            f"{name}: is not the recording that {folder / CORRECTIONS} was made for.\n"
            f"Move that folder away; or if the corrections do belong, remove its {MEASUREMENTS}."
        )


def fingerprints_in(model: Pipeline, items: Iterable[Item]) -> set[str]:
    sessions: dict[int, list[Frame]] = {}
    for item in items:
        if isinstance(item, Frame):
            sessions.setdefault(item.session, []).append(item)
    ordered = (sorted(frames, key=lambda frame: frame.first) for frames in sessions.values())
    return {each for frames in ordered for each in islice(_hashes(model, frames), FRAMES)}


def fingerprints_of(model: Pipeline, recording: Recording) -> Iterator[str]:
    """Yield those that a stream of it may have, whatever its level and, of one lead, its lead."""
    chosen, feed = connect(recording, model.recipe.signal)
    like = recording.channels[chosen[0]]
    leads = [
        [at]
        for at, each in enumerate(recording.channels)
        if (each.unit, each.rate_hz) == (like.unit, like.rate_hz)
    ]
    for channels in leads if len(chosen) == 1 else [chosen]:
        for level in np.flatnonzero(model.sensor.usable(feed.mask)):
            node = Node(model, feed, model.sensor.levels[level].name)
            frames = _sent(model, node, recording.blocks(channels, feed.rate_hz))
            yield from islice(_hashes(model, frames), FRAMES)


def _sent(model: Pipeline, node: Node, blocks: Iterable[Floats]) -> Iterator[Frame]:
    reader, step = (
        FrameReader(model.sensing_key, largest_frame(model)),
        16 * model.recipe.signal.window,
    )
    pieces = (block[at : at + step] for block in blocks for at in range(0, len(block), step))
    for piece in chain(pieces, [None]):
        for packet in node.finish() if piece is None else node.push(piece):
            yield from (item for item in reader.read(packet) if isinstance(item, Frame))


def _hashes(model: Pipeline, frames: Iterable[Frame]) -> Iterator[str]:
    sensor = model.sensor
    for frame in frames:
        if frame.kind == LIVE and frame.windows and frame.level < len(sensor.levels):
            values = np.zeros((frame.windows, sensor.width), np.int32)
            exponents = np.zeros(frame.windows, np.int32)
            is_sound = sensor.coder.decode(frame.payload, values, exponents, WHOLE, frame.level)
            if is_sound and (exponents != DEAD).any():
                yield hashlib.sha256(b"%d %b" % (frame.first, frame.payload)).hexdigest()[:32]
