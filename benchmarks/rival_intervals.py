"""The usual AF detector: sleepecg finds the beats, and boosted trees judge their intervals."""

from typing import NamedTuple

import numpy as np
import sleepecg
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter1d
from sklearn.ensemble import HistGradientBoostingClassifier

from subnyq.evaluation import NO_LABEL, Truth

LABELS = "AF", "non-AF", "unreadable"
REACH = 16  # intervals on each side of a beat
FEWEST_BEATS = 6
EVERY_S = 3  # neighbouring seconds share nearly all their intervals, so training skips some


def find_beats(samples, rate_hz):
    """Return the beats' times in seconds."""
    return sleepecg.detect_heartbeats(np.nan_to_num(samples).astype(float), rate_hz) / rate_hz


def describe(beats_s, seconds):
    """Return (seconds, features) of the intervals around each second, or None with too few."""
    if len(beats_s) < FEWEST_BEATS:
        return None
    # Mirroring keeps both the regularity and the irregularity of a short record.
    intervals = np.pad(np.diff(beats_s).astype(np.float32), REACH, "symmetric")
    nearest = np.searchsorted(beats_s, np.arange(seconds) + 0.5).clip(1, len(beats_s) - 1) - 1
    around = sliding_window_view(intervals, 2 * REACH + 1)[nearest]
    typical = np.median(around, axis=1)
    relative = around / typical[:, None]
    features = [typical, relative.std(axis=1), *np.quantile(relative, (0.1, 0.25, 0.75, 0.9), 1)]
    # Bigeminy and trigeminy repeat after two and three beats, and AF never does.
    for lag in (1, 2, 3):
        changes = abs(relative[:, lag:] - relative[:, :-lag])
        features += [changes.mean(axis=1), *np.quantile(changes, (0.25, 0.5, 0.75), axis=1)]
    distances = abs(around[:, :, None] - around[:, None])
    for tolerance_s in (0.015, 0.03, 0.06):
        close = distances < tolerance_s
        stays_close = close[:, 1:, 1:] & close[:, :-1, :-1]
        singles, pairs = close.mean(axis=(1, 2)), stays_close.mean(axis=(1, 2))
        features += [singles, np.log(singles / pairs)]  # the second is sample entropy
    return np.column_stack(features)


class Described(NamedTuple):
    seconds: int
    beats: int
    features: np.ndarray | None


def describe_lead(samples, rate_hz):
    seconds, beats_s = len(samples) // rate_hz, find_beats(samples, rate_hz)
    return Described(seconds, len(beats_s), describe(beats_s, seconds))


def fit_trees(cases, records, leaves, cover):
    """Learn from the seconds of which one label covers the share `cover`."""
    features, truth = [], []
    for case, record in zip(cases, records, strict=True):
        if record.features is not None:
            starts_s = np.arange(0, record.seconds, EVERY_S)
            own = Truth(case.spans, LABELS).over(starts_s, starts_s + 1, cover)
            features.append(record.features[starts_s[own != NO_LABEL]])
            truth.append(own[own != NO_LABEL])
    trees = HistGradientBoostingClassifier(
        max_leaf_nodes=leaves, min_samples_leaf=200, early_stopping=False, random_state=0
    )
    return trees.fit(np.concatenate(features), np.concatenate(truth) == LABELS.index("AF"))


def probabilities_of(trees, record):
    return None if record.features is None else trees.predict_proba(record.features)[:, 1]


def label(record, probabilities, smoothing_s, threshold):
    """Return a label a second."""
    if probabilities is None:
        return np.full(record.seconds, "unreadable")
    return np.where(uniform_filter1d(probabilities, smoothing_s) > threshold, "AF", "non-AF")
