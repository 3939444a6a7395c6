"""What the review page is told of a study, as plain data."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from subnyq.columns import Columns, runs
from subnyq.formatting import urgent
from subnyq.io.modalities import ECG
from subnyq.io.spans import EVENT_KINDS, MARKED, UNREADABLE, Span
from subnyq.pipeline.tables import Windows
from subnyq.report.findings import TITLES
from subnyq.report.strips import Paper, extremes
from subnyq.results.corrections import ACCEPTED, COLUMNS, REJECTED, Correction
from subnyq.results.reviewed import decided_spans
from subnyq.service.review.desk import Opened

Plain = dict[str, Any]

COLUMNS_DRAWN = 1200
MOST_ROWS, MOST_BEATS = 20, 4000
"""A longer stretch is shown by its heart rate."""


def describe(opened: Opened) -> Plain:
    assert opened.shown
    summary, paper = opened.shown.summary, Paper.of(opened.shown.summary)
    readable = [label for label in summary["seconds_by_label"] if label != UNREADABLE]
    calm = [label for label in readable if summary["flagged"] and label not in summary["flagged"]]
    spans, has_events = decided_spans(opened.corrections), "events_by_kind" in summary
    findings = list(_episodes(opened, summary["flagged"] or readable, spans))
    findings += _events(opened) if has_events else ()
    figures = {
        name: {
            "verdict": "; ".join(filter(None, [urgent(own), own["verdict"]])),
            "seconds": own["seconds_by_label"],
        }
        for name, own in {"model": summary, "reviewed": summary.get("reviewed", summary)}.items()
    }
    return {
        **{key: summary[key] for key in ("duration_s", "segments", "flagged", "lead")},
        **figures,
        "name": opened.result.name,
        "mark": opened.mark,
        "problem": opened.problem,
        "row_s": paper.row_s,
        "is_ecg": paper.modality is ECG,
        "has_waveform": bool(summary["reconstructed_s"]),
        "unit": paper.unit,
        "labels": opened.labels,
        "otherwise": calm[0] if len(calm) == 1 else UNREADABLE,
        "kinds": TITLES if has_events else {},
        "corrections": list(map(_row, opened.corrections)),
        "findings": sorted(findings, key=lambda each: (each["confidence"], each["start_s"])),
    }


def trace(opened: Opened, start_s: float, end_s: float) -> Plain:
    """Return all that can be drawn of a stretch, in a size that doesn't grow with it."""
    assert opened.shown
    result, paper = opened.result, Paper.of(opened.result.summary)
    windows = (opened.shown.reviewed or opened.shown).windows
    found: Plain = {
        "start_s": start_s,
        "end_s": end_s,
        "windows": _plain(_thinned(windows, result.summary["flagged"], start_s, end_s)),
    }
    if end_s - start_s <= MOST_ROWS * paper.row_s:
        samples = extremes(next(result.excerpts([(start_s, end_s)])), 2 * COLUMNS_DRAWN)
        found["samples"] = _listed(samples.astype(float).round(4))
    if beats := result.events.get("beats"):
        beats = beats[slice(*np.searchsorted(beats.time_s, (start_s, end_s)))]
        if len(beats) <= MOST_BEATS:
            return found | {"beats": _plain(beats)}
        own = slice(*np.searchsorted(opened.trend[0], (start_s, end_s)))
        times_s, rates = (each[own] for each in opened.trend)
        firsts = runs(((times_s - start_s) / (end_s - start_s) * COLUMNS_DRAWN).astype(int))[0]
        bounds = (join.reduceat(rates, firsts).round() for join in (np.minimum, np.maximum))
        found["rates"] = np.column_stack([times_s[firsts], *bounds]).tolist()
    return found


def _episodes(opened: Opened, labels: Sequence[str], spans: Sequence[Span]) -> Iterator[Plain]:
    """`now` is what each has become. A stretch that the reviewer labelled alone is one too."""
    assert opened.shown
    episodes, reviewed = opened.result.episodes, (opened.shown.reviewed or opened.shown).episodes
    episodes = episodes[np.isin(episodes.label, labels)]
    decided_s = np.zeros(len(episodes))
    for span in spans:
        own = _overlapping(episodes, span.start_s, span.end_s)
        starts_s = np.maximum(episodes.start_s[own], span.start_s)
        decided_s[own] += np.minimum(episodes.end_s[own], span.end_s) - starts_s
        if own.start >= own.stop:
            yield _finding(span.start_s, span.end_s, span.label, is_added=True)
    columns = episodes.start_s, episodes.end_s, episodes.label, episodes.confidence, decided_s
    for start_s, end_s, label, confidence, held_s in zip(*map(list, columns), strict=True):
        found = _finding(start_s, end_s, label, confidence)
        if held_s > 1e-3:
            parts = reviewed[_overlapping(reviewed, start_s, end_s)]
            if len(same := parts[parts.label == label]):
                others = episodes[episodes.label == label]
                floor_s = others.end_s[others.end_s <= start_s].max(initial=0)
                ceiling_s = others.start_s[others.start_s >= end_s].min(initial=math.inf)
                now = max(same.start_s[0], floor_s), min(same.end_s[-1], ceiling_s), label
            else:
                shared_s = np.minimum(parts.end_s, end_s) - np.maximum(parts.start_s, start_s)
                now = start_s, end_s, parts.label[shared_s.argmax()]
            found["now"] = dict(zip(COLUMNS, now, strict=False))
            found["is_decided"] = bool(held_s > end_s - start_s - 0.01)
        yield found


def _events(opened: Opened) -> Iterator[Plain]:
    """`row` is the correction that gave one its times or its kind."""
    events = opened.result.events["events"]
    columns = events.start_s, events.end_s, events.kind, events.confidence
    found = [
        _finding(start_s, end_s, kind, 1 if kind == MARKED else confidence) | {"kind": kind}
        for start_s, end_s, kind, confidence in zip(*map(list, columns), strict=True)
    ]
    for row in (each for each in opened.corrections if each.kind):
        meant = [
            each
            for each in found
            if each["kind"] == row.kind and row.overlaps(each["start_s"], each["end_s"])
        ]
        if not meant and row.label != REJECTED:
            meant = [_finding(row.start_s, row.end_s, row.kind, is_added=True) | {"kind": row.kind}]
            found += meant
        for each in meant:
            each["is_decided"] = True
            if row.label in EVENT_KINDS or (row.label == ACCEPTED and each["is_added"]):
                label = row.kind if row.label == ACCEPTED else row.label
                each |= {"now": _row(row) | {"label": label}, "row": _row(row)}
            elif row.label == REJECTED:
                each["now"] = each["now"] | {"label": REJECTED}
    return iter(found)


def _finding(
    start_s: float, end_s: float, label: str, confidence: float = 2, *, is_added: bool = False
) -> Plain:
    now = {"start_s": start_s, "end_s": end_s, "label": label}
    state = {"is_decided": is_added, "is_added": is_added, "kind": "", "now": now}
    return now | state | {"confidence": float(confidence)}


def _row(correction: Correction) -> Plain:
    return {name: getattr(correction, name) for name in COLUMNS}


def _overlapping(table: Columns, start_s: float, end_s: float) -> slice:
    first = int(np.searchsorted(table.end_s, start_s + 1e-6, "right"))
    return slice(first, int(np.searchsorted(table.start_s, end_s - 1e-6)))


def _thinned(windows: Windows, flagged: Sequence[str], start_s: float, end_s: float) -> Columns:
    """Keep a window a column, and in each column a flagged one, however short."""
    windows = windows[_overlapping(windows, start_s, end_s)]
    if len(windows) > COLUMNS_DRAWN:
        edges_s = np.linspace(start_s, end_s, COLUMNS_DRAWN)
        rows = np.flatnonzero(np.isin(windows.label, flagged))
        rows = rows[
            np.unique(np.searchsorted(edges_s, windows.start_s[rows]), return_index=True)[1]
        ]
        covering = np.searchsorted(windows.end_s, edges_s).clip(max=len(windows) - 1)
        windows = windows[np.union1d(rows, covering)]
    return Columns.from_columns(
        {name: own for name, own in vars(windows).items() if name != "confidence"}
    )


def _plain(table: Columns) -> list[Plain]:
    columns = {name: _listed(column) for name, column in vars(table).items()}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _listed(values: np.ndarray) -> list[Any]:
    """JSON has no NaN."""
    listed: list[Any] = values.tolist()
    return (
        [None if math.isnan(each) else each for each in listed]
        if values.dtype.kind == "f"
        else listed
    )
