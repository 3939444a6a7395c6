"""`report.html`: what happened in one recording, and when."""

from pathlib import Path
from typing import Any

import numpy as np

from subnyq.columns import runs
from subnyq.formatting import urgent
from subnyq.io.modalities import ECG
from subnyq.io.spans import EVENT_KINDS, UNREADABLE, VENTRICULAR
from subnyq.pipeline.energy import RAW_BYTES_PER_VALUE
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.tables import DOUBTFUL_BELOW, VERDICT_S
from subnyq.report.pages import write_page
from subnyq.report.strips import ROW_WINDOWS, Strip, draw_strip
from subnyq.report.timeline import draw_timeline
from subnyq.results import rates
from subnyq.results.result import Result

REPORT = "report.html"

MOST_EPISODES = 300
MOST_DRAWN_SAMPLES = 640_000
"""At about 5 bytes each, these keep a page under 5 MB."""

MOST_EVENTS = 20
"""Of each kind."""

ONSET_ROWS, EVENT_ONSET_ROWS = 5, 2
CONTEXT = 2
"""Windows that are drawn before and after, where they were rebuilt."""


def write_report(model: Pipeline, result: Result, folder: Path) -> None:
    draw_report(model, result, folder / REPORT)


def draw_report(model: Pipeline, result: Result, path: Path) -> None:
    episodes, flagged = result.episodes, model.recipe.labels.flagged
    seconds = episodes.end_s - episodes.start_s
    is_flagged = np.isin(episodes.label, flagged)
    of_note = is_flagged | (episodes.label == UNREADABLE) | (not flagged)
    # When not all fit, the flagged come first, and of those the longest.
    ranked = np.lexsort((-seconds, ~is_flagged))
    listed = ranked[of_note[ranked]][:MOST_EPISODES]
    events = _list_events(result) if "events_by_kind" in result.summary else None
    spans = [
        (each["start_s"], each["start_s"] + each["seconds"], EVENT_ONSET_ROWS)
        for each in events or ()
    ]
    spans += [(episodes.start_s[index], episodes.end_s[index], ONSET_ROWS) for index in listed]
    drawn = iter(_draw_strips(model, result, spans))
    for event in events or ():
        event["strips"] = next(drawn)
    strips = dict(zip(listed.tolist(), drawn, strict=True))
    rows = [
        {
            "number": number,
            "label": episodes.label[index],
            "start_s": episodes.start_s[index],
            "seconds": seconds[index],
            "confidence": episodes.confidence[index],
            "coarse": episodes.coarse[index],
            "time": result.clock(float(episodes.start_s[index])),
            "reason": episodes.reason[index],
            "rates": [vars(episodes)[name][index] for name in rates.NAMES if events is not None],
            "strips": strips[index],
        }
        for number, index in enumerate(sorted(listed.tolist()), 1)
    ]
    write_page(
        path,
        "recording.html",
        name=result.name,
        start=result.start,
        summary=result.summary,
        flagged=flagged,
        is_ecg=ECG in model.recipe.signal.modalities,
        timeline=draw_timeline(result.windows, model.labels, model.sensor),
        urgent=urgent(result.summary),
        events=events and sorted(events, key=lambda event: event["start_s"]),
        unlisted_events=len(result.events["events"]) - len(events) if events else 0,
        baseline=_draw_baseline(model, result),
        episodes=rows,
        unlisted=int(of_note.sum()) - len(listed),
        flagged_count=int(is_flagged.sum()),
        long_count=sum(int((episodes.seconds(label) >= VERDICT_S).sum()) for label in flagged),
        longest_s=seconds[is_flagged].max(initial=0),
        raw_bytes=result.summary["samples_in"] * RAW_BYTES_PER_VALUE,
    )


def _list_events(result: Result) -> list[dict[str, Any]]:
    """Return each kind's longest, the doubtful last, with the most urgent kinds first."""
    events, listed = result.events["events"], []
    for kind in dict.fromkeys((VENTRICULAR, *EVENT_KINDS)):
        own = events[events.kind == kind]
        own = own[
            np.lexsort((own.start_s - own.end_s, own.confidence < DOUBTFUL_BELOW))[:MOST_EVENTS]
        ]
        listed += [
            {
                "kind": kind,
                "start_s": start_s,
                "seconds": end_s - start_s,
                "confidence": confidence,
                "is_doubtful": confidence < DOUBTFUL_BELOW,
                "rate": rate,
                "time": result.clock(float(start_s)),
            }
            for start_s, end_s, _, confidence, rate in zip(*vars(own).values(), strict=True)
        ]
    return listed


def _draw_baseline(model: Pipeline, result: Result) -> list[Strip]:
    """Draw the first row that was rebuilt, and that holds no flagged label and no event."""
    if not model.recipe.events.baseline_every_s:
        return []
    windows = result.windows
    calm = windows.reconstructed & ~np.isin(
        windows.label, [*model.recipe.labels.flagged, UNREADABLE]
    )
    if "events_by_kind" in result.summary:
        events = result.events["events"]
        for start_s, end_s in zip(events.start_s, events.end_s, strict=True):
            calm[slice(*np.searchsorted(windows.start_s, (start_s - 1, end_s)))] = False
    starts, stops = runs(calm)
    firsts = starts[calm[starts] & (stops - starts >= ROW_WINDOWS)][:1]
    return _draw_rows(model, result, [(first, first + ROW_WINDOWS) for first in firsts])


def _draw_strips(
    model: Pipeline, result: Result, spans: list[tuple[float, float, int]]
) -> list[list[Strip]]:
    """Draw each span's first rows, then its middle and its end, until the page is full."""
    windows, window = result.windows, model.recipe.signal.window
    room = MOST_DRAWN_SAMPLES // (ROW_WINDOWS * window)
    rows: list[tuple[int, int, int]] = []
    for index, (start_s, end_s, onset_rows) in enumerate(spans):
        first = max(0, int(np.searchsorted(windows.end_s, start_s, "right")) - CONTEXT)
        stop = np.searchsorted(windows.start_s, end_s)
        rebuilt = first + np.flatnonzero(windows.reconstructed[first : stop + CONTEXT])
        starts = range(rebuilt[0], rebuilt[-1] + 1, ROW_WINDOWS) if len(rebuilt) else range(0)
        chosen = {*starts[:onset_rows], *starts[len(starts) // 2 :][:1], *starts[-1:]}
        chosen = {at for at in chosen if windows.reconstructed[at : at + ROW_WINDOWS].any()}
        if len(rows) + len(chosen) <= room:
            rows += [(start, min(start + ROW_WINDOWS, rebuilt[-1] + 1), index) for start in chosen]
    rows.sort()
    strips: list[list[Strip]] = [[] for _ in spans]
    for (*_, index), strip in zip(
        rows, _draw_rows(model, result, [row[:2] for row in rows]), strict=True
    ):
        strips[index].append(strip)
    return strips


def _draw_rows(model: Pipeline, result: Result, rows: list[tuple[int, int]]) -> list[Strip]:
    """Take first and stop windows, in the order of the first."""
    windows, signal = result.windows, model.recipe.signal
    spans = [(windows.start_s[start], windows.end_s[stop - 1]) for start, stop in rows]
    return [
        draw_strip(
            [samples],
            result.channel,
            signal,
            start_s,
            coarse=bool(windows.coarse[slice(*row)].any()),
        )
        for row, (start_s, _), samples in zip(rows, spans, result.excerpts(spans), strict=True)
    ]
