"""Sums a run up, for `summary.json`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from subnyq.arrays import Doubles
from subnyq.columns import Columns, runs
from subnyq.io.spans import EVENT_KINDS, UNREADABLE
from subnyq.pipeline.gateway.state import LinkState, Segment
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.tables import DOUBTFUL_BELOW, REASON, REASONS, Episodes, Events, Names, Windows
from subnyq.results.rates import heart_rates
from subnyq.results.result import stamp_at

Tally = dict[str, Any]
"""The figures that add up over the parts of a run."""


def tally(pipeline: Pipeline, windows: Windows, events: Events) -> Tally:
    seconds = windows.end_s - windows.start_s
    by_level = dict.fromkeys(("", *(level.name for level in pipeline.sensor.levels)), 0.0)
    for start, stop in zip(*runs(windows.level), strict=True):
        by_level[windows.level[start]] += float(windows.end_s[stop - 1] - windows.start_s[start])
    return {
        "unreadable_by_reason": {each: _total(seconds[windows.reason == each]) for each in REASONS},
        "seconds_by_level": {name: round(own, 6) for name, own in by_level.items() if name},
        "reconstructed_s": _total(seconds[windows.reconstructed]),
        "coarse_s": _total(seconds[windows.coarse]),
        "measurements": int(windows.measurements.sum()),
        **({"events": {name: len(events[name]) for name in events}} if events else {}),
    }


def add_tallies(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> Tally:
    return {
        key: add_tallies(earlier.get(key, {}), value)
        if isinstance(value, dict)
        else round(earlier.get(key, 0) + value, 6)
        for key, value in later.items()
    }


def costs_of(pipeline: Pipeline, link: LinkState) -> dict[str, float]:
    return pipeline.costs.totals(np.array(link.sensed), link.bytes_up + link.bytes_down)


def episodes_of(windows: Windows, flagged: Sequence[str]) -> Episodes:
    episodes = Episodes.of(windows, flagged)
    vars(episodes)[REASON] = _reasons(windows, episodes)
    return episodes


def summarise(
    pipeline: Pipeline, link: LinkState, episodes: Episodes, tallied: Tally, notes: Sequence[str]
) -> dict[str, Any]:
    recipe, duration_s, totals = (
        pipeline.recipe,
        float(episodes.end_s[-1]),
        costs_of(pipeline, link),
    )
    segments = [_describe(segment, recipe.signal.window_s) for segment in link.segments]
    name, unit = next(iter(recipe.signal.channels.items()))
    return {
        "model": recipe.name,
        "lead": (link.header and link.header.lead) or None,
        "duration_s": duration_s,
        "start": stamp_at(segments, 0),
        "end": stamp_at(segments, duration_s),
        **judge(episodes, pipeline.labels, recipe.labels.flagged),
        **tallied,
        "samples_in": round(duration_s * recipe.signal.rate_hz) * link.channels.bit_count(),
        "bytes": link.bytes_up + link.bytes_down,
        "bytes_to_node": link.bytes_down,
        **(pipeline.costs.rates(totals) if totals["windows"] else {}),
        "frames": asdict(link.reader.faults),
        "segments": segments,
        "signal": {
            "name": name,
            "unit": unit,
            "rate_hz": recipe.signal.rate_hz,
            "window_s": recipe.signal.window_s,
        },
        "flagged": list(recipe.labels.flagged),
        "unscored": list(recipe.labels.unscored),
        "notes": [*notes, *_restart_notes(link, recipe.signal.window_s)],
    }


def judge(episodes: Episodes, labels: Sequence[str], flagged: Sequence[str]) -> dict[str, Any]:
    return {
        "verdict": episodes.verdict(labels, flagged),
        "seconds_by_label": {label: _total(episodes.seconds(label)) for label in labels},
    }


def labels_to_give(summary: Mapping[str, Any]) -> list[str]:
    """Return what a reviewer may call a stretch."""
    return list(dict.fromkeys([*summary["seconds_by_label"], *summary["unscored"]]))


def add_heart(summary: dict[str, Any], episodes: Episodes, rates: Doubles) -> None:
    """Add the heart rates to the summary and to the episodes."""
    summary["heart_rate"], by_episode = heart_rates(rates)
    vars(episodes).update(by_episode)


def add_events(summary: dict[str, Any], events: Columns) -> None:
    summary["events_by_kind"] = count_events(events)
    summary["events"] = summary["events"] | {"events": len(events)}


def ended(events: Columns, duration_s: float) -> Columns:
    """Drop the rows that only raised an event, and put the others in order."""
    events = events[np.isfinite(events.end_s)]
    vars(events)["end_s"] = np.minimum(events.end_s, duration_s)
    return events[np.argsort(events.start_s, kind="stable")]


def _total(lengths: np.ndarray) -> float:
    return round(float(lengths.sum()), 6)


def _reasons(windows: Windows, episodes: Episodes) -> Names:
    """Give each unreadable episode the reason that holds most of its time."""
    firsts, seconds = (
        np.searchsorted(windows.start_s, episodes.start_s),
        windows.end_s - windows.start_s,
    )
    held = [np.add.reduceat(seconds * (windows.reason == each), firsts) for each in REASONS]
    reasons = np.array(REASONS, object)[np.argmax(held, axis=0)]
    return np.where(episodes.label == UNREADABLE, reasons, "")


def count_events(events: Columns) -> dict[str, dict[str, float]]:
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
