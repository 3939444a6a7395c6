"""Training signals held in memory at the model's rate, and windows drawn from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from subnyq.arrays import Floats, Indices
from subnyq.errors import naming
from subnyq.evaluation.cases import NO_LABEL, Case, Timeline
from subnyq.runtime.feed import connect
from subnyq.runtime.plausibility import Plausibility
from subnyq.runtime.recipe import Recipe


@dataclass(eq=False)
class Track:
    samples: Floats  # (samples, channels)
    timeline: Timeline
    data: str
    subject: str = ""
    spare: bool = False  # a lead other than the one that a run would choose


class Segment(NamedTuple):
    """A stretch of a track with one label, in samples."""

    track: Track
    start: int
    stop: int
    label: int


def load_tracks(case: Case, recipe: Recipe, labels: Sequence[str]) -> list[Track]:
    signal, recording = recipe.signal, case.recording
    chosen, feed = connect(recording, signal)
    samples = feed.widen(recording.samples(chosen, signal.rate_hz))
    plausibility = Plausibility(signal)
    plausibility.watch(samples)
    with naming(recording.origin):
        plausibility.check()
    timeline = Timeline(case.spans, labels)
    tracks = [Track(samples, timeline, case.data, case.subject)]
    if recipe.training.all_leads and len(chosen) == 1:
        unit = recording.channels[chosen[0]].unit
        tracks += [
            Track(
                recording.samples([index], signal.rate_hz),
                timeline,
                case.data,
                case.subject,
                spare=True,
            )
            for index, channel in enumerate(recording.channels)
            if index not in chosen and channel.unit == unit
        ]
    return tracks


def load_noise(case: Case, recipe: Recipe) -> list[Track]:
    """Every channel of a noise recording serves, whatever its name and unit."""
    timeline = Timeline(case.spans, [recipe.labels.noise])
    return [
        Track(case.recording.samples([index], recipe.signal.rate_hz), timeline, case.data)
        for index in range(len(case.recording.channels))
    ]


def find_segments(tracks: Sequence[Track], rate_hz: float, shortest: int) -> list[Segment]:
    segments = []
    for track in tracks:
        timeline = track.timeline
        for start_s, end_s, label in zip(
            timeline.starts_s[:-1], timeline.ends_s[:-1], timeline.labels[:-1], strict=True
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
    return windows, track.timeline.over(edges_s[:-1], edges_s[1:], recipe.labels.cover)


def labelled_windows(tracks: Sequence[Track], recipe: Recipe) -> tuple[Floats, Indices]:
    """Join the tiled windows that have a label."""
    tiled = [tile(track, recipe) for track in tracks]
    return (
        np.concatenate([windows[labels != NO_LABEL] for windows, labels in tiled]),
        np.concatenate([labels[labels != NO_LABEL] for _, labels in tiled]),
    )
