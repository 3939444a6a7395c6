"""Heart rates, from the intervals in which no beat can have been missed."""

import numpy as np

from subnyq.arrays import Doubles
from subnyq.columns import Columns
from subnyq.io.spans import UNREADABLE
from subnyq.pipeline.tables import Episodes, Windows

AVERAGED = 8
"""The lowest and the highest rate are those of so many intervals in a row."""

NAMES = "lowest_bpm", "mean_bpm", "highest_bpm"


def heart_rates(
    beats: Columns, windows: Windows, episodes: Episodes
) -> tuple[dict[str, float | None], dict[str, Doubles]]:
    """Return the recording's rates, and each episode's. Unreadable time has none."""
    unreadable = windows[windows.label == UNREADABLE]
    begun = np.searchsorted(unreadable.start_s, beats.time_s, "right")
    over = np.searchsorted(unreadable.end_s, beats.time_s - beats.interval_s, "right")
    intervals = np.where(begun > over, np.nan, beats.interval_s)
    own = np.searchsorted(episodes.start_s, beats.time_s, "right") - 1
    whole = _rates(intervals, np.zeros_like(own), 1)[:, 0].tolist()
    return (
        {name: None if np.isnan(rate) else rate for name, rate in zip(NAMES, whole, strict=True)},
        dict(zip(NAMES, _rates(intervals, own, len(episodes)), strict=True)),
    )


def _rates(intervals: Doubles, groups: np.ndarray, count: int) -> Doubles:
    is_known = np.isfinite(intervals)
    totals = np.bincount(groups[is_known], intervals[is_known], count)
    mean = 60 * np.bincount(groups[is_known], minlength=count) / np.where(totals, totals, np.nan)
    lowest, highest = mean.copy(), mean.copy()
    if len(intervals) >= AVERAGED:
        rates = 60 * AVERAGED / np.convolve(intervals, np.ones(AVERAGED), "valid")
        last = groups[AVERAGED - 1 :]
        within = np.isfinite(rates) & (groups[: len(rates)] == last)
        np.minimum.at(lowest, last[within], rates[within])
        np.maximum.at(highest, last[within], rates[within])
    return np.round([lowest, mean, highest], 1)
