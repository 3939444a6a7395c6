"""Spans and beats as WFDB annotations, and back.

Rhythm notes are what other tools read. They can't overlap, and `(VT` means non-AF. What they can't
express goes into a comment at the span's start, as JSON: `{"label": "VT"}` names the
rhythm there, and `{"label": "sleep", "note": "", "samples": 9000}` is a span beside the rhythms.
"""

import json
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from subnyq.arrays import Doubles
from subnyq.io.spans import (
    NO_RHYTHM,
    NON_AF,
    RHYTHM_LABELS,
    Span,
    merge_neighbours,
    rhythm_label,
    until_next,
)
from subnyq.io.wfdb.annotations import (
    BEAT_CODES,
    COMMENT,
    LONGEST_NOTE_BYTES,
    RHYTHM,
    Annotation,
    read_annotations,
)
from subnyq.io.wfdb.errors import explained

_NOTES = {label: note for note, label in RHYTHM_LABELS.items()} | {NON_AF: f"({NON_AF}"}
_PREFIX, _END = "subnyq span: ", ","


class _Episode(NamedTuple):
    """A span in samples."""

    first: int
    stop: int
    label: str
    note: str


class Labels(NamedTuple):
    """An annotation file, with its many beats kept compactly."""

    path: Path
    rate_hz: float
    beats_s: Doubles
    beat_types: tuple[str, ...]
    others: list[Annotation]


def read_labels(path: Path, frame_hz: float) -> Labels:
    annotations, rate_hz = read_annotations(path, frame_hz)
    beats = [each for each in annotations if each.symbol in BEAT_CODES]
    others = [each for each in annotations if each.symbol not in BEAT_CODES]
    beats_s = np.array([each.sample for each in beats]) / rate_hz
    return Labels(path, rate_hz, beats_s, tuple(each.symbol for each in beats), others)


def read_spans(file: Labels, duration_s: float) -> tuple[Span, ...]:
    """Each rhythm note holds until the next. Time before the first has no label."""
    annotations, rate_hz = file.others, file.rate_hz
    changes = [
        (each.sample / rate_hz, each.note.strip())
        for each in annotations
        if each.symbol == RHYTHM and each.note
    ]
    labels, beside = {}, []
    with explained(file.path, "has a damaged comment", "Copy or write the record again."):
        for sample, fields in _read_comments(annotations):
            if "samples" in fields:
                end_s = min((sample + fields["samples"]) / rate_hz, duration_s)
                beside.append(Span(sample / rate_hz, end_s, fields["label"], fields["note"]))
            else:
                labels[sample / rate_hz] = fields["label"]
    rhythms = [
        replace(span, label=labels.get(span.start_s, span.label))
        for span in until_next(changes, duration_s)
    ]
    spans = [span for span in (*merge_neighbours(rhythms), *beside) if span.label]
    return merge_neighbours(sorted(spans, key=lambda span: span.start_s))


def span_annotations(
    spans: Iterable[Span], rate_hz: float, total_samples: int
) -> Iterator[Annotation]:
    """The rhythm notes and comments from which `read_spans` gives the spans back."""

    def sample(time_s: float) -> int:
        return round(min(max(time_s * rate_hz, 0), total_samples))

    episodes = [
        _Episode(sample(span.start_s), sample(span.end_s), span.label, span.note) for span in spans
    ]
    rhythms, beside = _without_overlap(each for each in episodes if each.first < each.stop)
    followed = {each.first for each in rhythms} | {total_samples}
    for first, stop, label, note in rhythms:
        written = note or _NOTES.get(label, f"({label}")
        yield Annotation(first, RHYTHM, written)
        if rhythm_label(written.strip()) != label:
            yield from _comments(first, label=label)
        if stop not in followed:
            yield Annotation(stop, RHYTHM, NO_RHYTHM)
    for first, stop, label, note in beside:
        yield from _comments(first, label=label, note=note, samples=stop - first)


def _without_overlap(episodes: Iterable[_Episode]) -> tuple[list[_Episode], list[_Episode]]:
    """Those that fit on one time line, and the rest. AF has the first claim, then other rhythms."""
    ranks = {label: rank for rank, label in enumerate(_NOTES)}
    fitting: list[_Episode] = []
    rest = []
    for episode in sorted(episodes, key=lambda each: (ranks.get(each.label, len(ranks)), each)):
        index = bisect(fitting, episode.first, key=lambda each: each.stop)
        if index < len(fitting) and fitting[index].first < episode.stop:
            rest.append(episode)
        else:
            fitting.insert(index, episode)
    return fitting, rest


def _comments(sample: int, **fields: str | int) -> Iterator[Annotation]:
    """One comment, or several if the text is too long for one."""
    text, room = json.dumps(fields) + _END, LONGEST_NOTE_BYTES - len(_PREFIX)
    for first in range(0, len(text), room):
        yield Annotation(sample, COMMENT, _PREFIX + text[first : first + room])


def _read_comments(annotations: Iterable[Annotation]) -> Iterator[tuple[int, dict[str, Any]]]:
    texts: defaultdict[int, str] = defaultdict(str)
    for sample, symbol, note in annotations:
        if symbol == COMMENT and note.startswith(_PREFIX):
            texts[sample] += note.removeprefix(_PREFIX)
    for sample, text in texts.items():
        yield from ((sample, fields) for fields in json.loads(f"[{text.removesuffix(_END)}]"))
