"""Labelled stretches of time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

AF = "AF"
FLUTTER = "flutter"
NON_AF = "non-AF"
UNREADABLE = "unreadable"
RHYTHM_LABELS = {"(AFIB": AF, "(AFL": FLUTTER, "(unreadable": UNREADABLE}


@dataclass(frozen=True)
class Span:
    """A label that holds from `start_s` up to, but not including, `end_s`."""

    start_s: float
    end_s: float
    label: str


def rhythm_label(note: str) -> str:
    """The label of a rhythm note such as `(AFIB`, which may end in a NUL byte."""
    return RHYTHM_LABELS.get(note.split("\0")[0].strip(), NON_AF)


def until_next(changes: Sequence[tuple[float, str]], end_s: float) -> list[Span]:
    """Spans from times and labels that each hold until the next, or until `end_s`."""
    ends = [min(time, end_s) for time, _ in changes[1:]] + [end_s]
    return [Span(start, end, label) for (start, label), end in zip(changes, ends, strict=False)]


def merge_neighbours(spans: Iterable[Span]) -> tuple[Span, ...]:
    """Join spans that touch and share a label, and drop empty ones. They come in time order."""
    merged: list[Span] = []
    for span in spans:
        if span.end_s <= span.start_s:
            continue
        if merged and merged[-1].label == span.label and span.start_s <= merged[-1].end_s:
            merged[-1] = replace(merged[-1], end_s=max(span.end_s, merged[-1].end_s))
        else:
            merged.append(span)
    return tuple(merged)
