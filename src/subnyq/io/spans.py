"""Labelled stretches of time."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

AF = "AF"
FLUTTER = "flutter"
NON_AF = "non-AF"
UNREADABLE = "unreadable"


@dataclass(frozen=True)
class Span:
    """A label that holds from `start_s` up to, but not including, `end_s`."""

    start_s: float
    end_s: float
    label: str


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
