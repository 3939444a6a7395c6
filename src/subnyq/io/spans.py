"""Labelled stretches of time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

AF = "AF"
FLUTTER = "flutter"
NON_AF = "non-AF"
UNREADABLE = "unreadable"
UNKNOWN = "unknown"
RHYTHM_LABELS = {"(AFIB": AF, "(AFL": FLUTTER, "(unreadable": UNREADABLE}
NO_RHYTHM = "(other"
"""A rhythm lasts until the next note, so unlabelled time needs a note of its own."""

EVENT_KINDS = "pause", "bradycardia", "tachycardia", "ventricular", "marked"
PAUSE, BRADYCARDIA, TACHYCARDIA, VENTRICULAR, MARKED = EVENT_KINDS

TITLES = {
    VENTRICULAR: "Ventricular run",
    PAUSE: "Pause",
    BRADYCARDIA: "Bradycardia",
    TACHYCARDIA: "Tachycardia",
    MARKED: "Button press",
}
"""As a report names them, the most urgent first."""

VENTRICULAR_NOTES = ("(VT", "(VF", "(VFIB", "(VFL")
VENTRICULAR_BEATS = ("V", "E", "r")
"""WFDB's symbols."""

# Some copies of the MIT-BIH AF Database write `AF`, and leave out the bracket.
_LABELS = {**RHYTHM_LABELS, "(AF": AF, NO_RHYTHM: ""}


@dataclass(frozen=True)
class Span:
    """A label that holds from `start_s` up to, but not including, `end_s`.

    `note` is the rhythm note that the label came from, such as `(VT`, if there was one.
    """

    start_s: float
    end_s: float
    label: str
    note: str = field(default="", compare=False)


def rhythm_label(note: str) -> str:
    """The label of a rhythm note such as `(AFIB`. It is empty where unlabelled time begins."""
    return _LABELS.get("(" + note.removeprefix("("), NON_AF)


def is_ventricular(span: Span) -> bool:
    """Say whether a span is ventricular tachycardia, flutter or fibrillation."""
    return span.label == VENTRICULAR or "(" + span.note.removeprefix("(") in VENTRICULAR_NOTES


def until_next(changes: Sequence[tuple[float, str]], end_s: float) -> list[Span]:
    """Spans from times and rhythm notes that each hold until the next, or until `end_s`."""
    ends = [min(time, end_s) for time, _ in changes[1:]] + [end_s]
    return [
        Span(start, end, rhythm_label(note), note)
        for (start, note), end in zip(changes, ends, strict=False)
    ]


def merge_neighbours(spans: Iterable[Span]) -> tuple[Span, ...]:
    """Join spans in time order that touch and share a label and a note, and drop empty ones."""
    merged: list[Span] = []
    for span in spans:
        if span.end_s <= span.start_s:
            continue
        if merged and _continues(merged[-1], span):
            merged[-1] = replace(merged[-1], end_s=max(span.end_s, merged[-1].end_s))
        else:
            merged.append(span)
    return tuple(merged)


def _continues(last: Span, span: Span) -> bool:
    return (last.label, last.note) == (span.label, span.note) and span.start_s <= last.end_s
