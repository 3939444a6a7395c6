"""Scores, each from plain arrays. A ratio of nothing to nothing is None."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any, SupportsFloat

import numpy as np

from subnyq.arrays import Doubles, Flags, Floats, Indices
from subnyq.io.spans import UNREADABLE, Span

DAY_S = 86_400
LONG_EPISODE_S = 30
BEAT_MATCH_S = 0.15


def ratio(part: SupportsFloat, whole: SupportsFloat) -> float | None:
    return float(part) / float(whole) if whole else None


def prd(original: Floats, reconstructed: Floats, *, remove_mean: bool = True) -> Floats:
    """Return each row's percentage root-mean-square difference.

    Many publications leave the mean in the norm, which flatters a signal that sits off zero.
    """
    swing = np.linalg.norm(original - remove_mean * original.mean(axis=1, keepdims=True), axis=1)
    error: Floats = 100 * np.linalg.norm(reconstructed - original, axis=1) / swing
    return error


def confusion(truth: Indices, called: Indices, size: int) -> Indices:
    """Count (true label, called label)."""
    return np.bincount(truth * size + called, minlength=size * size).reshape(size, size)


def label_scores(matrix: Indices, labels: Sequence[str], flagged: Flags) -> dict[str, Any]:
    """Score a confusion matrix. On a flagged label, any other is a miss, `unreadable` too."""
    true, called, right = matrix.sum(axis=1), matrix.sum(axis=0), matrix.diagonal()
    present = true > 0
    scores: dict[str, Any] = {
        "count": int(true.sum()),
        "accuracy": ratio(right.sum(), true.sum()),
        "commonest_class": ratio(true.max(), true.sum()),
        "macro_f1": ratio((2 * right[present] / (true + called)[present]).sum(), present.sum()),
        "unreadable": ratio(called[labels.index(UNREADABLE)], true.sum()),
        **(_detection_scores(matrix, flagged) if flagged.any() else {}),
    }
    scores["by_label"] = {
        label: {"count": int(true[at]), **_detection_scores(matrix, np.arange(len(labels)) == at)}
        for at, label in enumerate(labels)
        if present[at] or (flagged[at] and called[at])
    }
    scores["confusion"] = {
        labels[row]: dict(zip(labels, matrix[row].tolist(), strict=True))
        for row in np.flatnonzero(present).tolist()
    }
    return scores


def _detection_scores(matrix: Indices, sought: Flags) -> dict[str, float | None]:
    hits, positives = matrix.diagonal()[sought].sum(), matrix[sought].sum()
    alarms, negatives = matrix[:, sought].sum(), matrix[~sought]
    return {
        "sensitivity": ratio(hits, positives),
        "specificity": ratio(negatives[:, ~sought].sum(), negatives.sum()),
        "positive_predictivity": ratio(hits, alarms),
        "f1": ratio(2 * hits, positives + alarms) if positives else None,
    }


def intervals(spans: Iterable[Span]) -> Doubles:
    """Return (spans, 2): their starts and ends."""
    return np.array([(span.start_s, span.end_s) for span in spans], float).reshape(-1, 2)


def overlaps(queries: Doubles, others: Doubles) -> Doubles:
    """Return the time that each interval shares with `others`, which are apart and in order."""
    if not len(others):
        return np.zeros(len(queries))
    before = np.repeat(np.cumsum(np.r_[0, np.ptp(others, axis=1)]), 2)[1:-1]
    shared: Doubles = np.diff(np.interp(queries, others.ravel(), before), axis=1)[:, 0]
    return shared * (shared > 1e-6)


def count_episodes(true: Doubles, called: Doubles) -> dict[str, float]:
    """Match intervals as ANSI/AAMI EC57 does: any overlap is a hit, in two separate passes."""
    found, lengths = overlaps(true, called), np.ptp(true, axis=1)
    long = lengths > LONG_EPISODE_S
    return {
        "true": len(true),
        "found": int(np.count_nonzero(found)),
        "long": int(long.sum()),
        "long_found": int(np.count_nonzero(found[long])),
        "called": len(called),
        "confirmed": int(np.count_nonzero(overlaps(called, true))),
        "true_s": float(lengths.sum()),
        "called_s": float(np.ptp(called, axis=1).sum()),
        "overlap_s": float(found.sum()),
    }


def match_beats(true_s: Doubles, found_s: Doubles) -> int:
    """Count pairs within 150 ms of each other. No beat is in two, and both come in order."""
    if not len(found_s):
        return 0
    nearest = np.searchsorted((found_s[1:] + found_s[:-1]) / 2, true_s)
    return len(np.unique(nearest[np.abs(found_s[nearest] - true_s) <= BEAT_MATCH_S]))


def noticing_delays(spans: Sequence[Span], ends_s: Doubles, called: np.ndarray) -> list[float]:
    """Time from each change of label to the end of the first window called so, or infinity."""
    delays = []
    for before, span in pairwise(spans):
        if span.label != before.label:
            first, last = np.searchsorted(ends_s, [span.start_s + 1e-6, span.end_s - 1e-6])
            hits = np.flatnonzero(called[first : last + 1] == span.label)
            delays.append(float(ends_s[first + hits[0]] - span.start_s) if len(hits) else np.inf)
    return delays


def episode_scores(counts: Sequence[Mapping[str, float]]) -> dict[str, Any]:
    """Pool the results of `count_episodes` into EC57's gross statistics."""
    total = {key: sum(each[key] for each in counts) for key in counts[0]}
    false = total["called"] - total["confirmed"]
    return {
        **{key: total[key] for key in ("true", "found", "called", "confirmed")},
        "sensitivity": ratio(total["found"], total["true"]),
        "positive_predictivity": ratio(total["confirmed"], total["called"]),
        "duration_sensitivity": ratio(total["overlap_s"], total["true_s"]),
        "duration_positive_predictivity": ratio(total["overlap_s"], total["called_s"]),
        "false_a_day": ratio(DAY_S * false, total.get("judged_s", 0)),
        "over_30_s": total["long"],
        "over_30_s_found": total["long_found"],
    }
