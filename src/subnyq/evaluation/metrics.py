"""Scores, each from plain arrays. A ratio of nothing to nothing is None."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from subnyq.arrays import Doubles, Flags, Floats, Indices
from subnyq.columns import runs
from subnyq.io.spans import UNREADABLE, Span

LONG_EPISODE_S = 30


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def prd(original: Floats, reconstructed: Floats) -> Floats:
    """Return each row's percentage root-mean-square difference, its mean left out of the norm."""
    swing = np.linalg.norm(original - original.mean(axis=1, keepdims=True), axis=1)
    error: Floats = 100 * np.linalg.norm(reconstructed - original, axis=1) / swing
    return error


def confusion(truth: Indices, called: Indices, size: int) -> Indices:
    """Count (true label, called label)."""
    return np.bincount(truth * size + called, minlength=size * size).reshape(size, size)


def label_scores(matrix: Indices, labels: Sequence[str], flagged: Flags) -> dict[str, Any]:
    """Score a confusion matrix. `unreadable` on a flagged label is a miss."""
    true, called, right = matrix.sum(axis=1), matrix.sum(axis=0), matrix.diagonal()
    present = true > 0
    scores: dict[str, Any] = {
        "count": int(true.sum()),
        "accuracy": ratio(right.sum(), true.sum()),
        "commonest_class": ratio(true.max(), true.sum()),
        "macro_f1": ratio((2 * right[present] / (true + called)[present]).sum(), present.sum()),
        "unreadable": ratio(called[labels.index(UNREADABLE)], true.sum()),
    }
    if flagged.any():
        hits = matrix[flagged][:, flagged].sum()
        positives, alarms = true[flagged].sum(), called[flagged].sum()
        negatives = true.sum() - positives
        scores |= {
            "sensitivity": ratio(hits, positives),
            "specificity": ratio(negatives - (alarms - hits), negatives),
            "f1": ratio(2 * hits, positives + alarms),
        }
    scores["confusion"] = {
        labels[row]: dict(zip(labels, matrix[row].tolist(), strict=True))
        for row in np.flatnonzero(present).tolist()
    }
    return scores


def count_episodes(truth: Flags, called: Flags, scored: Flags, window_s: float) -> Counter[str]:
    """Match episodes as ANSI/AAMI EC57 does: any overlap is a hit, in two separate passes."""
    counts: Counter[str] = Counter()
    for start, stop in zip(*runs(truth), strict=True):
        if truth[start]:
            found = bool(called[start:stop].any())
            long = bool((stop - start) * window_s > LONG_EPISODE_S)
            counts.update(true=1, found=found, long=long, long_found=long and found)
    for start, stop in zip(*runs(called), strict=True):
        if called[start] and scored[start:stop].any():
            counts.update(called=1, confirmed=bool(truth[start:stop].any()))
    counts.update(
        true_windows=int(truth.sum()),
        called_windows=int((called & scored).sum()),
        overlap=int((truth & called).sum()),
    )
    return counts


def noticing_delays(spans: Sequence[Span], ends_s: Doubles, called: np.ndarray) -> list[float]:
    """Time from each change of label to the end of the first window called so, or infinity."""
    delays = []
    for before, span in pairwise(spans):
        if span.label != before.label:
            first, last = np.searchsorted(ends_s, [span.start_s + 1e-6, span.end_s - 1e-6])
            hits = np.flatnonzero(called[first : last + 1] == span.label)
            delays.append(float(ends_s[first + hits[0]] - span.start_s) if len(hits) else np.inf)
    return delays


def episode_scores(counts: Counter[str]) -> dict[str, Any]:
    return {
        "true": counts["true"],
        "called": counts["called"],
        "sensitivity": ratio(counts["found"], counts["true"]),
        "positive_predictivity": ratio(counts["confirmed"], counts["called"]),
        "duration_sensitivity": ratio(counts["overlap"], counts["true_windows"]),
        "duration_positive_predictivity": ratio(counts["overlap"], counts["called_windows"]),
        "over_30_s": int(counts["long"]),
        "over_30_s_found": int(counts["long_found"]),
    }
