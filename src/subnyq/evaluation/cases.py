"""Labelled recordings, gathered from data sets."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from subnyq.arrays import Doubles, Floats, Indices
from subnyq.errors import SubnyqError
from subnyq.io import DataSet, Entry, Recording, Span, open_data
from subnyq.io.spans import merge_neighbours
from subnyq.pipeline.feed import connect
from subnyq.pipeline.recipe import Recipe
from subnyq.pipeline.settings import Labels

Data = str | Path | DataSet

Notes = Mapping[str, str] | None
"""A recipe's labels for raw rhythm notes."""

NO_LABEL = -1


@dataclass(frozen=True)
class Case:
    """One recording, and what is known to be true of it. Only an open one holds memory."""

    data: str
    subject: str
    source: Entry | Recording
    spans: tuple[Span, ...]
    label: str | None = None  # set if one label was given for the whole recording
    covered: tuple[Span, ...] = ()  # the time that its rows list, if that is not all
    digest: str = ""  # of its recording, once known

    def open(self) -> Recording:
        return self.source if isinstance(self.source, Recording) else self.source.read()

    def merged(self, labels: Labels) -> Case:
        """Return it with its labels as a recipe merges them."""
        if not labels.merged:
            return self
        spans = (replace(span, label=labels.name_of(span.label)) for span in self.spans)
        label = self.label and labels.name_of(self.label)
        return replace(self, spans=merge_neighbours(spans), label=label)

    def samples(self, recipe: Recipe) -> Floats:
        """Return (samples, channels) as the recipe's sensor gets them: its lead, at its rate."""
        recording = self.open()
        channels, feed = connect(recording, recipe.signal)
        return feed.widen(recording.samples(channels, recipe.signal.rate_hz))


def open_all(data: Data | Iterable[Data], **reading: Any) -> list[DataSet]:
    """Open data sets. `reading` gives the channel, rate and unit of rows that have none."""
    items = [data] if isinstance(data, str | Path | DataSet) else list(data)
    if not items:
        raise SubnyqError("no data was given; name a data set or a manifest")
    given = {key: value for key, value in reading.items() if value is not None}

    def fill(entry: Entry) -> Entry:
        return replace(entry, **{key: getattr(entry, key) or given[key] for key in given})

    opened = [item if isinstance(item, DataSet) else open_data(item) for item in items]
    return [replace(each, entries=tuple(map(fill, each.entries))) for each in opened]


def load_cases(data: Data | Iterable[Data], side: str, notes: Notes = None) -> list[Case]:
    """Return the labelled recordings of rows marked `side`, and of rows that are not marked."""
    return [case for case, _ in read_cases(open_all(data), side, notes) if case.spans]


def count_recordings(data_sets: Sequence[DataSet], side: str) -> int:
    return len(_rows_by_recording(data_sets, side))


def read_cases(
    data_sets: Sequence[DataSet], side: str, notes: Notes = None
) -> Iterator[tuple[Case, Recording]]:
    """Open one recording after another. One without labels has no spans."""
    for data, entries in _rows_by_recording(data_sets, side):
        recording = entries[0].read()
        yield _case(data, entries, recording, notes or {}), recording


def _rows_by_recording(data_sets: Sequence[DataSet], side: str) -> list[tuple[str, list[Entry]]]:
    groups = []
    taken: set[Entry] = set()
    for data_set in data_sets:
        by_file: dict[Entry, list[Entry]] = defaultdict(list)
        for entry in data_set.entries:
            if entry.split in (side, None) and entry not in taken:
                taken.add(entry)
                by_file[replace(entry, label=None, start_s=None, end_s=None)].append(entry)
        groups += [(data_set.name, entries) for entries in by_file.values()]
    if not groups:
        names = ", ".join(data_set.name for data_set in data_sets)
        raise SubnyqError(f"{names}: no row is marked {side}; mark some in the split column")
    return groups


def _case(data: str, entries: list[Entry], recording: Recording, notes: Mapping[str, str]) -> Case:
    first, spans, covered = entries[0], [], []
    annotations = () if all(entry.label for entry in entries) else recording.annotations()
    own = {note.removeprefix("("): label for note, label in notes.items()}
    annotations = tuple(
        Span(span.start_s, span.end_s, own.get(span.note.removeprefix("("), span.label))
        for span in annotations
    )
    for entry in entries:
        start_s = entry.start_s or 0
        end_s = min(entry.end_s or np.inf, recording.duration_s)
        if start_s >= end_s:
            raise SubnyqError(
                f"{entry.path}: lasts {recording.duration_s:g} s, so a span can't start at "
                f"{start_s:g} s; correct start_s in {data}"
            )
        if not (entry.label or annotations or len(recording.beats()) or entry.alarm):
            raise SubnyqError(f"{entry.path}: has no annotations; give it a label in {data}")
        covered.append(Span(start_s, end_s, ""))
        spans += [
            Span(max(span.start_s, start_s), min(span.end_s, end_s), span.label)
            for span in ((Span(start_s, end_s, entry.label),) if entry.label else annotations)
            if span.start_s < end_s and span.end_s > start_s
        ]
    whole = len(entries) == 1 and first.start_s is None and first.end_s is None
    listed = () if whole else _merged(covered, first.path)
    label = first.label if whole else None
    return Case(data, first.subject, first, _merged(spans, first.path), label, listed)


def _merged(spans: list[Span], path: Path) -> tuple[Span, ...]:
    merged = merge_neighbours(sorted(spans, key=lambda span: span.start_s))
    for last, span in pairwise(merged):
        if span.start_s < last.end_s - 1e-6:
            raise SubnyqError(
                f"{path}: is both {last.label} and {span.label} at {span.start_s:g} s; "
                "make the spans end where the next begins"
            )
    return merged


class Truth:
    """The ground truth. Looks up the true labels of windows, as positions in `labels`."""

    def __init__(self, spans: Sequence[Span], labels: Sequence[str]) -> None:
        known = [span for span in spans if span.label in labels]
        # A last, empty span gives every search somewhere to land.
        self.starts_s = np.array([*(span.start_s for span in known), np.inf])
        self.ends_s = np.array([*(span.end_s for span in known), np.inf])
        self.labels = np.array([*(labels.index(span.label) for span in known), NO_LABEL])

    def over(self, start_s: Doubles, end_s: Doubles, cover: float) -> Indices:
        """Return the label that holds at least the share `cover` of each window."""
        span = np.searchsorted(self.ends_s, (start_s + end_s) / 2, side="right")
        overlap = np.minimum(end_s, self.ends_s[span]) - np.maximum(start_s, self.starts_s[span])
        return np.where(overlap >= cover * (end_s - start_s) - 1e-6, self.labels[span], NO_LABEL)
