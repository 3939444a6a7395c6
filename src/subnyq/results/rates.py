"""Heart rates, from the intervals in which no beat can have been missed."""

import numpy as np

from subnyq.arrays import Doubles
from subnyq.columns import Columns
from subnyq.io.spans import UNREADABLE
from subnyq.pipeline.tables import Episodes, Windows
from subnyq.results.result import Result

AVERAGED = 8
"""The lowest and the highest rate are those of so many intervals in a row."""

NAMES = "lowest_bpm", "mean_bpm", "highest_bpm"


def sum_rates(beats: Columns, windows: Windows, episodes: Episodes, counted: int = 0) -> Doubles:
    """Return the intervals' count and total, and the lowest and highest rate, as rows.

    The first column is the recording's, and the others are its episodes'. Unreadable time has no
    rate. The first `counted` beats only lead up to the others.
    """
    intervals = _intervals(beats, windows)
    own = np.searchsorted(episodes.start_s, beats.time_s, "right") - 1
    return np.hstack(
        [
            _sums(intervals, np.zeros_like(own), 1, counted),
            _sums(intervals, own, len(episodes), counted),
        ]
    )


def trend_of(result: Result) -> tuple[Doubles, Doubles]:
    """Return the middle times and the rates of all runs of `AVERAGED` known intervals."""
    if "heart_rate" not in result.summary:
        return np.empty(0), np.empty(0)
    rates = _running(_intervals(beats := result.events["beats"], result.windows))
    known = np.isfinite(rates)
    return beats.time_s[AVERAGED // 2 - 1 :][: len(rates)][known], rates[known]


def add_rates(earlier: Doubles, later: Doubles) -> Doubles:
    """Join the sums of two stretches of beats. The later may know of more episodes."""
    sums, shared = later.copy(), min(earlier.shape[1], later.shape[1])
    for row, join in enumerate((np.add, np.add, np.fmin, np.fmax)):
        sums[row, :shared] = join(earlier[row, :shared], later[row, :shared])
    return sums


def heart_rates(sums: Doubles) -> tuple[dict[str, float | None], dict[str, Doubles]]:
    """Return the recording's rates, and each episode's."""
    counts, totals, lowest, highest = sums
    mean = 60 * counts / np.where(totals, totals, np.nan)
    rates = np.round([np.fmin(lowest, mean), mean, np.fmax(highest, mean)], 1)
    whole = [None if np.isnan(rate) else rate for rate in rates[:, 0].tolist()]
    return dict(zip(NAMES, whole, strict=True)), dict(zip(NAMES, rates[:, 1:], strict=True))


def _intervals(beats: Columns, windows: Windows) -> Doubles:
    unreadable = windows[windows.label == UNREADABLE]
    begun = np.searchsorted(unreadable.start_s, beats.time_s, "right")
    over = np.searchsorted(unreadable.end_s, beats.time_s - beats.interval_s, "right")
    return np.where(begun > over, np.nan, beats.interval_s)


def _running(intervals: Doubles) -> Doubles:
    if len(intervals) < AVERAGED:
        return np.empty(0)
    return 60 * AVERAGED / np.convolve(intervals, np.ones(AVERAGED), "valid")


def _sums(intervals: Doubles, groups: np.ndarray, count: int, counted: int) -> Doubles:
    is_known = np.isfinite(intervals)
    is_known[:counted] = False
    sums = np.full((4, count), np.nan)
    sums[0] = np.bincount(groups[is_known], minlength=count)
    sums[1] = np.bincount(groups[is_known], intervals[is_known], count)
    if len(rates := _running(intervals)):
        last = groups[AVERAGED - 1 :]
        within = np.isfinite(rates) & (groups[: len(rates)] == last)
        np.fmin.at(sums[2], last[within], rates[within])
        np.fmax.at(sums[3], last[within], rates[within])
    return sums
