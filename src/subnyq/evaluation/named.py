"""Scores for the columns and event tables that stages add by name."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from subnyq.arrays import Indices
from subnyq.columns import Columns
from subnyq.evaluation.metrics import (
    DAY_S,
    count_episodes,
    episode_scores,
    intervals,
    match_beats,
    ratio,
)
from subnyq.io import Recording, Span
from subnyq.pipeline.tables import FLAG_PROBABILITY, WINDOW_COLUMNS
from subnyq.results.result import Result

NamedCounts = dict[tuple[str, ...], dict[str, float]]
"""Counts that add up over recordings, by their place in the scores."""


def count_outputs(
    result: Result,
    recording: Recording,
    spans: Sequence[Span],
    labels: Sequence[str],
    rows: Indices,
    truth: Indices,
) -> NamedCounts:
    """`truth` gives each whole window's place in `labels`, and `rows` its row in the result."""
    counts: NamedCounts = {}
    for name, column in vars(result.windows).items():
        if name not in (*WINDOW_COLUMNS, FLAG_PROBABILITY) and column.dtype != object:
            for at, label in enumerate(labels):
                values = column[rows[truth == at]]
                if len(values := values[np.isfinite(values)]):
                    total = float(values.sum(dtype=float))
                    counts["columns", name, label] = {"sum": total, "count": len(values)}
    for name, table in result.events.items():
        counts["events", name] = {"count": len(table), "seconds": result.summary["duration_s"]}
        is_found_by_rule = name == "events" and "events_by_kind" in result.summary
        for kind, own in () if is_found_by_rule else _by_kind(table, spans):
            counts["kinds", name, kind] = own
    if "beats" in result.events and len(true := recording.beats()):
        found = result.beats_s
        matched = match_beats(true, np.sort(found))
        counts["beats",] = {"true": len(true), "called": len(found), "matched": matched}
    return counts


def _by_kind(table: Columns, spans: Sequence[Span]) -> Iterator[tuple[str, dict[str, float]]]:
    """Match the events of each `kind` with the spans that have it as their label."""
    if {"start_s", "end_s", "kind"} <= vars(table).keys():
        for kind in {*table.kind, *(span.label for span in spans)}:
            own = table[np.array([each == kind for each in table.kind], bool)]
            called = np.column_stack([own.start_s, own.end_s])[np.argsort(own.start_s)]
            true = intervals(span for span in spans if span.label == kind)
            yield str(kind), count_episodes(true, called)


def pool_outputs(recordings: Sequence[NamedCounts]) -> dict[str, Any]:
    places = defaultdict(list)
    for counts in recordings:
        for place, own in counts.items():
            places[place].append(own)
    scores: dict[str, Any] = {}
    for place, parts in sorted(places.items()):
        total = {key: sum(each[key] for each in parts) for key in parts[0]}
        match place:
            case "columns", name, label:
                means = scores.setdefault("columns", {}).setdefault(name, {})
                means[label] = total["sum"] / total["count"]
            case "events", name:
                hourly = ratio(3600 * total["count"], total["seconds"])
                scores.setdefault("events", {})[name] = {"count": total["count"], "an_hour": hourly}
            case "kinds", name, kind if total["called"]:
                scores["events"][name].setdefault("by_kind", {})[kind] = episode_scores(parts)
            case "findings", kind:
                seconds = total.pop("seconds")
                scores.setdefault("findings", {})[kind] = total | {
                    "duration_sensitivity": ratio(total["found_s"], total["true_s"]),
                    "false_a_day": ratio(DAY_S * total["false"], seconds),
                }
            case "alarms", kind:
                scores.setdefault("alarms", {})[kind] = total
            case "curve", threshold:
                scores.setdefault("curve", []).append(_point(float(threshold), total))
            case ("beats",):
                scores["beats"] = total | {
                    "sensitivity": ratio(total["matched"], total["true"]),
                    "positive_predictivity": ratio(total["matched"], total["called"]),
                }
    return scores


def _point(threshold: float, total: dict[str, float]) -> dict[str, float | None]:
    return {
        "threshold": threshold,
        "sensitivity": ratio(total["hits"], total["positives"]),
        "positive_predictivity": ratio(total["hits"], total["calls"]),
        "episode_sensitivity": ratio(total["found"], total["true"]),
        "episode_positive_predictivity": ratio(total["confirmed"], total["called"]),
        "false_a_day": ratio(DAY_S * (total["called"] - total["confirmed"]), total["judged_s"]),
    }
