"""What the review page is told of a study, as plain data."""

import math
from bisect import bisect, bisect_left
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from subnyq.columns import Columns, runs
from subnyq.formatting import headline
from subnyq.io.modalities import ECG
from subnyq.io.spans import TITLES, UNREADABLE, Span
from subnyq.pipeline.tables import Windows, labels_of_note
from subnyq.report.strips import Paper, extremes
from subnyq.results.corrections import COLUMNS, Correction
from subnyq.results.reviewed import SLACK_S, decided_s, decided_spans, judge_events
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
    otherwise, has_events = calm[0] if len(calm) == 1 else UNREADABLE, "events_by_kind" in summary
    findings = list(_episodes(opened, otherwise))
    findings += _events(opened) if has_events else ()
    figures = {
        name: {
            "verdict": headline(own),
            "seconds": own["seconds_by_label"],
        }
        for name, own in {
            "model": summary,
            "reviewed": summary | summary.get("reviewed", {}),
        }.items()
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
        "otherwise": otherwise,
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


def _episodes(opened: Opened, otherwise: str) -> Iterator[Plain]:
    """`now` is what each has become, but for its `holes`, which were decided apart."""
    assert opened.shown
    summary, spans = opened.result.summary, decided_spans(opened.corrections)
    episodes, reviewed = opened.result.episodes, (opened.shown.reviewed or opened.shown).episodes
    episodes, explained = (
        episodes[
            np.isin(episodes.label, labels_of_note(summary["seconds_by_label"], summary["flagged"]))
        ],
        set[Span](),
    )
    columns = episodes.start_s, episodes.end_s, episodes.label, episodes.confidence
    rows = zip(*map(list, (*columns, decided_s(episodes, spans))), strict=True)
    for start_s, end_s, label, confidence, held_s in rows:
        found = _finding(start_s, end_s, label, confidence)
        if held_s > 1e-3:
            parts = reviewed[_overlapping(reviewed, start_s, end_s)]
            if len(same := parts[parts.label == label]):
                others = episodes[episodes.label == label]
                floor_s = others.end_s[others.end_s <= start_s].max(initial=0)
                ceiling_s = others.start_s[others.start_s >= end_s].min(initial=math.inf)
                now = Span(max(same.start_s[0], floor_s), min(same.end_s[-1], ceiling_s), label)
            else:
                shared_s = np.minimum(parts.end_s, end_s) - np.maximum(parts.start_s, start_s)
                now = Span(start_s, end_s, parts.label[shared_s.argmax()])
            first = bisect(spans, min(start_s, now.start_s), key=lambda span: span.end_s)
            own = spans[
                first : bisect_left(spans, max(end_s, now.end_s), key=lambda span: span.start_s)
            ]
            holes = [
                span
                for span in own
                if span.label != now.label and now.start_s < span.start_s < span.end_s < now.end_s
            ]
            is_cut = [
                span
                for span in own
                if span.label in (now.label, otherwise) or not summary["flagged"]
            ]
            explained |= {*is_cut} - {*holes}
            found["now"], found["holes"] = _span(now), list(map(_span, holes))
            found["is_decided"] = bool(held_s > end_s - start_s - SLACK_S)
        yield found
    for span in spans:
        if span not in explained:
            yield _finding(span.start_s, span.end_s, span.label, math.nan)


def _events(opened: Opened) -> Iterator[Plain]:
    for row in _plain(judge_events(opened.result.events["events"], opened.corrections)):
        kind, confidence = row["kind"], math.nan if row["confidence"] is None else row["confidence"]
        now = _span(Span(row["now_start_s"], row["now_end_s"], row["label"]))
        found = _finding(row["start_s"], row["end_s"], kind, confidence)
        yield found | {"kind": kind, "now": now, "is_decided": row["is_decided"]}


def _finding(start_s: float, end_s: float, label: str, confidence: float) -> Plain:
    """One that the reviewer added has no confidence, and comes last."""
    now, is_added = _span(Span(start_s, end_s, label)), math.isnan(confidence)
    state = {"is_decided": is_added, "is_added": is_added, "kind": "", "now": now, "holes": []}
    return now | state | {"confidence": 2 if is_added else float(confidence)}


def _span(span: Span) -> Plain:
    return {name: getattr(span, name) for name in COLUMNS[:3]}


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
