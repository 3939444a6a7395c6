"""`report.html`: what happened in one recording, and when."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from subnyq.arrays import Indices
from subnyq.io.modalities import ECG
from subnyq.io.spans import UNREADABLE
from subnyq.pipeline.energy import RAW_BYTES_PER_VALUE
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.tables import VERDICT_S
from subnyq.report.pages import write_page
from subnyq.report.strips import ROW_WINDOWS, Strip, draw_strip
from subnyq.report.timeline import draw_timeline
from subnyq.results.result import Result

MOST_EPISODES = 300
MOST_DRAWN_SAMPLES = 640_000
"""At about 5 bytes each, these keep a page under 5 MB."""

ONSET_ROWS = 5


def write_report(model: Pipeline, result: Result, folder: Path) -> None:
    episodes, flagged = result.episodes, model.recipe.labels.flagged
    seconds = episodes.end_s - episodes.start_s
    is_flagged = np.isin(episodes.label, flagged)
    of_note = is_flagged | (episodes.label == UNREADABLE) | (not flagged)
    # When not all fit, the flagged come first, and of those the longest.
    ranked = np.lexsort((-seconds, ~is_flagged))
    listed = ranked[of_note[ranked]][:MOST_EPISODES]
    strips = _draw_strips(model, result, listed)
    rows = [
        {
            "number": number,
            "label": episodes.label[index],
            "start_s": episodes.start_s[index],
            "seconds": seconds[index],
            "confidence": episodes.confidence[index],
            "coarse": episodes.coarse[index],
            "time": result.clock(float(episodes.start_s[index])),
            "strips": strips.get(index, []),
        }
        for number, index in enumerate(sorted(listed.tolist()), 1)
    ]
    write_page(
        folder / "report.html",
        "recording.html",
        name=result.name,
        start=result.start,
        summary=result.summary,
        flagged=flagged,
        is_ecg=ECG in model.recipe.signal.modalities,
        timeline=draw_timeline(result.windows, model.labels, model.sensor),
        episodes=rows,
        unlisted=int(of_note.sum()) - len(listed),
        flagged_count=int(is_flagged.sum()),
        long_count=sum(int((episodes.seconds(label) >= VERDICT_S).sum()) for label in flagged),
        longest_s=seconds[is_flagged].max(initial=0),
        raw_bytes=result.summary["samples_in"] * RAW_BYTES_PER_VALUE,
    )


def _draw_strips(model: Pipeline, result: Result, listed: Indices) -> dict[int, list[Strip]]:
    """Draw each episode's onset, then its middle and its end, until the page is full."""
    windows, episodes, window = result.windows, result.episodes, model.recipe.signal.window
    room = MOST_DRAWN_SAMPLES // (ROW_WINDOWS * window)
    rows: list[tuple[int, int, int]] = []
    for index in listed.tolist():
        first, stop = np.searchsorted(
            windows.start_s, [episodes.start_s[index], episodes.end_s[index]]
        )
        rebuilt = first + np.flatnonzero(windows.reconstructed[first:stop])
        starts = range(rebuilt[0], rebuilt[-1] + 1, ROW_WINDOWS) if len(rebuilt) else range(0)
        chosen = {*starts[:ONSET_ROWS], *starts[len(starts) // 2 :][:1], *starts[-1:]}
        if len(rows) + len(chosen) <= room:
            rows += [(start, min(start + ROW_WINDOWS, rebuilt[-1] + 1), index) for start in chosen]
    rows.sort()
    spans = [(windows.start_s[start], windows.end_s[stop - 1]) for start, stop, _ in rows]
    strips = defaultdict(list)
    for (start, stop, index), samples in zip(rows, result.excerpts(spans), strict=True):
        coarse = bool(windows.coarse[start:stop].any())
        strips[index].append(
            draw_strip(
                [samples],
                result.channel,
                model.recipe.signal,
                windows.start_s[start],
                coarse=coarse,
            )
        )
    return strips
