"""Drives a run to its end, and sums it up."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from datetime import timedelta
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from subnyq.columns import Columns, runs
from subnyq.io import Channel, Recording, WaveformWriter
from subnyq.io.spans import EVENT_KINDS, UNREADABLE
from subnyq.pipeline.gateway import Gateway
from subnyq.pipeline.gateway.state import LinkState, Segment
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.tables import (
    DOUBTFUL_BELOW,
    REASON,
    REASONS,
    Episodes,
    Names,
    Update,
    Windows,
    join_events,
)
from subnyq.results.rates import heart_rates
from subnyq.results.result import WAVEFORM, Result
from subnyq.results.writers import close_waveform, write_tables


def collect(
    pipeline: Pipeline,
    gateway: Gateway,
    updates: Iterable[Update],
    source: Recording | Path = Path(),
    notes: Sequence[str] = (),
    folder: Path | None = None,
) -> Result:
    """Drive a run to its end. With `folder`, waveforms are written as they come."""
    signal = pipeline.recipe.signal
    pending = iter(updates)
    first = next(pending)  # by now the header has come, which names the lead and the start
    link, (name, unit) = gateway.state.link, next(iter(signal.channels.items()))
    channel = Channel((link.header and link.header.lead) or name, unit, signal.rate_hz)
    start, writer = link.header.start if link.header else None, None
    if start and link.segments[0].first:
        start -= timedelta(seconds=link.segments[0].first * signal.window_s)
    if folder and pipeline.recipe.decoder:
        writer = WaveformWriter(folder, WAVEFORM, [channel], start)
    tables, found, waveforms = [], [gateway.nothing.events], []
    for update in chain([first], pending):
        update.raise_if_fatal()
        tables.append(update.windows)
        found.append(update.events)
        for stretch in update.waveforms:
            if writer:
                writer.write(*stretch)
            else:
                waveforms.append(stretch)
    windows, events = Windows.join(tables), join_events(found)
    episodes = Episodes.of(windows, pipeline.recipe.labels.flagged)
    totals = pipeline.costs.totals(np.array(link.sensed), link.bytes_up + link.bytes_down)
    summary = summarise(pipeline, link, windows, episodes, totals)
    vars(episodes)[REASON] = _reasons(windows, episodes)
    if pipeline.classifier.beat_delay is not None:
        events = {**events, "events": _ended(events["events"], summary["duration_s"])}
        summary["heart_rate"], by_episode = heart_rates(events["beats"], windows, episodes)
        summary["events_by_kind"] = _count_events(events["events"])
        vars(episodes).update(by_episode)
    summary |= {"events": {name: len(events[name]) for name in events}} if events else {}
    summary["notes"] = [*notes, *_restart_notes(link, signal.window_s)]
    stored = folder or waveforms
    result = Result(source.name, start, windows, episodes, summary, totals, channel, stored, events)
    if writer:
        close_waveform(writer, result, signal.window_s)
    if folder:
        write_tables(folder, result)
    return result


def summarise(
    pipeline: Pipeline,
    link: LinkState,
    windows: Windows,
    episodes: Episodes,
    totals: dict[str, float],
) -> dict[str, Any]:
    recipe, seconds, duration_s = (
        pipeline.recipe,
        windows.end_s - windows.start_s,
        float(windows.end_s[-1]),
    )
    by_level = dict.fromkeys(("", *(level.name for level in pipeline.sensor.levels)), 0.0)
    for start, stop in zip(*runs(windows.level), strict=True):
        by_level[windows.level[start]] += float(windows.end_s[stop - 1] - windows.start_s[start])

    def total(lengths: np.ndarray) -> float:
        return round(float(lengths.sum()), 6)

    return {
        "model": recipe.name,
        "lead": (link.header and link.header.lead) or None,
        "duration_s": duration_s,
        "verdict": episodes.verdict(pipeline.labels, recipe.labels.flagged),
        "seconds_by_label": {label: total(episodes.seconds(label)) for label in pipeline.labels},
        "unreadable_by_reason": {each: total(seconds[windows.reason == each]) for each in REASONS},
        "seconds_by_level": {name: round(own, 6) for name, own in by_level.items() if name},
        "reconstructed_s": total(seconds[windows.reconstructed]),
        "coarse_s": total(seconds[windows.coarse]),
        "samples_in": round(duration_s * recipe.signal.rate_hz) * link.channels.bit_count(),
        "measurements": int(windows.measurements.sum()),
        "bytes": link.bytes_up + link.bytes_down,
        "bytes_to_node": link.bytes_down,
        **(pipeline.costs.rates(totals) if totals["windows"] else {}),
        "frames": asdict(link.reader.faults),
        "segments": [_describe(segment, recipe.signal.window_s) for segment in link.segments],
    }


def _reasons(windows: Windows, episodes: Episodes) -> Names:
    """Give each unreadable episode the reason that holds most of its time."""
    firsts, seconds = (
        np.searchsorted(windows.start_s, episodes.start_s),
        windows.end_s - windows.start_s,
    )
    held = [np.add.reduceat(seconds * (windows.reason == each), firsts) for each in REASONS]
    reasons = np.array(REASONS, object)[np.argmax(held, axis=0)]
    return np.where(episodes.label == UNREADABLE, reasons, "")


def _ended(events: Columns, duration_s: float) -> Columns:
    """Drop the rows that only raised an event, and put the others in order."""
    events = events[np.isfinite(events.end_s)]
    vars(events)["end_s"] = np.minimum(events.end_s, duration_s)
    return events[np.argsort(events.start_s, kind="stable")]


def _count_events(events: Columns) -> dict[str, dict[str, float]]:
    counts = {}
    for kind in EVENT_KINDS:
        own = events[events.kind == kind]
        sure = own[own.confidence >= DOUBTFUL_BELOW]
        longest, doubtful = sure if len(sure) else own, len(own) - len(sure)
        longest_s = round(float((longest.end_s - longest.start_s).max(initial=0)), 6)
        counts[kind] = {"count": len(own), "doubtful": doubtful, "longest_s": longest_s}
    return counts


def _describe(segment: Segment, window_s: float) -> dict[str, Any]:
    start = segment.header.start if segment.header else None
    return {
        "start_s": round(segment.first * window_s, 6),
        "start": start and start.isoformat(),
        "gap_s": round((segment.first - segment.after) * window_s, 6) if segment.is_timed else None,
    }


def _restart_notes(link: LinkState, window_s: float) -> list[str]:
    restarts = link.segments[1:]
    if not restarts:
        return []
    count = "once, at" if len(restarts) == 1 else f"{len(restarts)} times, first at"
    notes = [f"the node restarted {count} {restarts[0].after * window_s:.0f} s"]
    if untimed := [segment for segment in restarts if not segment.is_timed]:
        notes.append(
            f"no start time tells how long the node was off at {untimed[0].after * window_s:.0f} s,"
            " so the gap there is only a mark, and later times are not those of the clock"
        )
    return notes
