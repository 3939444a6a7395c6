"""The time-stamped annotation lists (TALs) of EDF+, as record times and spans."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from subnyq.io.edf.privacy import Identifiers
from subnyq.io.header_text import decode
from subnyq.io.spans import AF, FLUTTER, Span, merge_neighbours, rhythm_label, until_next

# An onset, perhaps a duration, and texts that each end with byte 20.
_TAL = re.compile(rb"([-+]\d+\.?\d*)(?:\x15(\d+\.?\d*))?\x14([^\0]*)")
# Remarks in brackets and changes of the ST segment or T wave, such as `(ST0-`, also open with one.
_RHYTHM_NOTE = re.compile(r"\((?![A-Za-z]*[Tt]\d)([^)\s]+|[A-Z]+ [^)]+)")
_SPELLED_OUT = {"afib": AF, "atrial fibrillation": AF, "afl": FLUTTER, "atrial flutter": FLUTTER}


def record_onset(tals: bytes) -> float | None:
    """A data record's time, if it opens with the empty annotation that keeps time."""
    found = _TAL.match(tals)
    return float(found[1]) if found and not found[3].split(b"\x14")[0] else None


def read_spans(
    records: Iterable[bytes], identifiers: Identifiers, origin_s: float, duration_s: float
) -> tuple[Span, ...]:
    """Annotations with a duration, and rhythm notes, which hold until the next."""
    spans, changes = [], []
    for onset_s, length_s, text in _annotations(records):
        start_s, is_rhythm = onset_s - origin_s, _RHYTHM_NOTE.fullmatch(text)
        if is_rhythm and not length_s:
            changes.append((start_s, text))
        elif length_s and not identifiers.occur_in(text):
            label = rhythm_label(text) if is_rhythm else _SPELLED_OUT.get(text.casefold(), text)
            spans.append(Span(start_s, start_s + length_s, label, text if is_rhythm else ""))
    # A note that names the patient still ends the rhythm before it.
    spans += [
        replace(span, note="") if identifiers.occur_in(span.note) else span
        for span in until_next(sorted(changes, key=lambda change: change[0]), duration_s)
    ]
    return merge_neighbours(
        replace(span, start_s=max(span.start_s, 0), end_s=min(span.end_s, duration_s))
        for span in sorted(spans, key=lambda span: span.start_s)
        if span.label
    )


def _annotations(records: Iterable[bytes]) -> Iterator[tuple[float, float, str]]:
    for record in records:
        for onset, duration, texts in _TAL.findall(record):
            for text in filter(None, texts.split(b"\x14")):
                yield float(onset), float(duration or 0), decode(text).strip()
