"""Training signals held in memory at the model's rate, and windows drawn from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from subnyq.arrays import Doubles, Floats, Indices
from subnyq.errors import naming
from subnyq.evaluation.cases import NO_LABEL, Case, Truth
from subnyq.evaluation.metrics import intervals
from subnyq.io import Recording
from subnyq.io.leads import is_status
from subnyq.io.spans import is_ventricular
from subnyq.pipeline.feed import connect
from subnyq.pipeline.plausibility import Plausibility
from subnyq.pipeline.recipe import Recipe
from subnyq.training.beats import Beats


@dataclass(eq=False)
class Track:
    samples: Floats  # (samples, channels)
    truth: Truth
    data: str
    subject: str = ""
    spare: bool = False  # a lead other than the one that a run would choose
    offset: int = 0  # where its samples start in its store
    beats: Beats = field(default_factory=lambda: Beats(np.empty(0), np.empty(0, np.int64)))
    ventricular_s: Doubles = field(default_factory=lambda: np.empty((0, 2)))  # starts and ends


class Segment(NamedTuple):
    """A stretch of a track with one label, in samples."""

    track: Track
    start: int
    stop: int
    label: int


class TrackStore:
    """Tracks end to end in one array, so that training holds each value once."""

    def __init__(self, capacity: int, width: int) -> None:
        self._samples = np.empty((capacity, width), np.float32)  # unused pages cost nothing
        self._length = 0
        self.tracks: list[Track] = []

    @property
    def samples(self) -> Floats:
        return self._samples[: self._length]

    def add(self, case: Case, recipe: Recipe, labels: Sequence[str]) -> None:
        signal, recording = recipe.signal, case.open()
        chosen, feed = connect(recording, signal)
        plausibility, truth = Plausibility(signal, feed), Truth(case.spans, labels)
        spares = _spare_leads(recording, chosen[0]) if recipe.training.all_leads else []
        heart = Beats.of(recording), intervals(filter(is_ventricular, recording.annotations()))
        for channels in (chosen, *([index] for index in spares if len(signal.channels) == 1)):
            offset, is_spare = self._length, channels is not chosen
            for block in recording.blocks(channels, signal.rate_hz):
                self._samples[self._length :][: len(block)] = feed.widen(block)
                self._length += len(block)
                if not is_spare:
                    plausibility.watch(block)
            samples = self._samples[offset : self._length]
            track = Track(samples, truth, case.data, case.subject, is_spare, offset, *heart)
            self.tracks.append(track)
        with naming(recording.origin):
            plausibility.check()


def room_for(recording: Recording, recipe: Recipe) -> int:
    """Return the most samples that `TrackStore.add` can take from a recording."""
    leads = len(recording.channels) if recipe.training.all_leads else 1
    slowest_hz = min(channel.rate_hz for channel in recording.channels)
    return leads * math.ceil((recording.duration_s + 2 / slowest_hz) * recipe.signal.rate_hz + 1)


def _spare_leads(recording: Recording, chosen: int) -> list[int]:
    lead = recording.channels[chosen]
    return [
        index
        for index, channel in enumerate(recording.channels)
        if index != chosen and channel.unit == lead.unit and not is_status(channel)
        if channel.modality is lead.modality or not channel.modality.is_rivalled
    ]


def load_noise(case: Case, recipe: Recipe) -> list[Track]:
    """Every channel of a noise recording serves, whatever its name and unit."""
    recording, truth = case.open(), Truth(case.spans, [recipe.labels.noise])
    return [
        Track(recording.samples([index], recipe.signal.rate_hz), truth, case.data)
        for index in range(len(recording.channels))
    ]


def find_segments(tracks: Sequence[Track], rate_hz: float, shortest: int) -> list[Segment]:
    segments = []
    for track in tracks:
        truth = track.truth
        for start_s, end_s, label in zip(
            truth.starts_s[:-1], truth.ends_s[:-1], truth.labels[:-1], strict=True
        ):
            start, stop = round(start_s * rate_hz), min(round(end_s * rate_hz), len(track.samples))
            if stop - start >= shortest:
                segments.append(Segment(track, start, stop, int(label)))
    return segments


def draw_windows(
    segments: Sequence[Segment], length: int, count: int, random: np.random.Generator
) -> Floats:
    """Return up to (count, length, channels), from distinct positions within the segments."""
    ends = np.cumsum([segment.stop - segment.start - length + 1 for segment in segments])
    places = random.choice(ends[-1], min(count, ends[-1]), replace=False)
    windows = np.empty((len(places), length, segments[0].track.samples.shape[1]), np.float32)
    for window, place, index in zip(
        windows, places, np.searchsorted(ends, places, side="right"), strict=True
    ):
        stop = segments[index].stop - (ends[index] - 1 - place)
        window[:] = segments[index].track.samples[stop - length : stop]
    return windows


def tile(track: Track, recipe: Recipe) -> tuple[Floats, Indices]:
    """Cut a track into windows laid end to end, as a run does, and return their labels too."""
    signal = recipe.signal
    count = len(track.samples) // signal.window
    windows = track.samples[: count * signal.window].reshape(
        count, signal.window, len(signal.channels)
    )
    edges_s = np.linspace(0, count * signal.window_s, count + 1)
    return windows, track.truth.over(edges_s[:-1], edges_s[1:], recipe.labels.cover)


def labelled_windows(tracks: Sequence[Track], recipe: Recipe) -> tuple[Floats, Indices]:
    """Join the tiled windows that have a label."""
    tiled = [tile(track, recipe) for track in tracks]
    return (
        np.concatenate([windows[labels != NO_LABEL] for windows, labels in tiled]),
        np.concatenate([labels[labels != NO_LABEL] for _, labels in tiled]),
    )
