"""A study as one row a day, on a 24-hour clock. A short one fills a single row."""

import math
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from subnyq.arrays import Doubles
from subnyq.columns import join_spans, runs
from subnyq.formatting import clock
from subnyq.report.findings import Group
from subnyq.results.result import Result

DAY_S, SHORT_S = 86_400, 6 * 3600
WIDTH, HEIGHT = 1440, 100
RATE_BINS, FASTEST_BPM = 288, 200
THINNEST = 1.5
"""A shorter span is drawn so wide, so that it isn't lost."""

TICKS_S = 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 3 * 3600
MOST_TICKS = 8


class Day(NamedTuple):
    title: str
    recorded: tuple[float, float]  # left edge and width
    seconds: dict[str, float]  # by label
    bands: dict[str, str]  # likewise
    rate_range: str
    rate_mean: str
    events: dict[str, tuple[int, str]]  # by kind: their count and their marks


class Days(NamedTuple):
    rows: list[Day]
    ticks: list[tuple[float, str]]  # percent of the width, and the time


def draw_days(result: Result, groups: Sequence[Group], trend: tuple[Doubles, Doubles]) -> Days:
    duration_s, start = result.summary["duration_s"], result.start
    since_midnight_s = 0.0
    if start:
        midnight = start.replace(hour=0, minute=0, second=0, microsecond=0)
        since_midnight_s = (start - midnight).total_seconds()
    is_short = duration_s <= SHORT_S
    row_s, origin_s = (duration_s, 0.0) if is_short else (DAY_S, -since_midnight_s)
    rows = []
    for number in range(math.ceil((duration_s - origin_s) / row_s - 1e-9)):
        first_s = origin_s + number * row_s
        title = f"{start + timedelta(number):%a %d %b}" if start else f"Day {number + 1}"
        rows.append(_Row(first_s, row_s).draw(title, result, groups, trend))
    step_s = next(each for each in TICKS_S if row_s / each <= MOST_TICKS)
    offset_s = since_midnight_s + origin_s
    times_s = np.arange(math.ceil(offset_s / step_s) * step_s, offset_s + 0.94 * row_s, step_s)
    texts = (clock(each % DAY_S)[: -3 if step_s >= 60 else None] for each in times_s)
    return Days(rows, list(zip(100 * (times_s - offset_s) / row_s, texts, strict=True)))


class _Row(NamedTuple):
    first_s: float
    length_s: float

    def draw(
        self, title: str, result: Result, groups: Sequence[Group], trend: tuple[Doubles, Doubles]
    ) -> Day:
        windows, summary = result.windows, result.summary
        windows = windows[(windows.end_s > self.first_s) & (windows.start_s < self.stop_s)]
        lefts, rights = self._place(windows.start_s), self._place(windows.end_s)
        seconds, bands, events = {}, {}, {}
        for label in summary["seconds_by_label"]:
            own = windows.label == label
            seconds[label] = float((rights - lefts)[own].sum()) * self.length_s / WIDTH
            bands[label] = _bars(lefts[own], rights[own], THINNEST * (label in summary["flagged"]))
        for group in groups:
            starts_s = np.sort([each.start_s for each in group.findings if group.is_event])
            places = self._place(starts_s[(self.first_s <= starts_s) & (starts_s < self.stop_s)])
            if len(places):
                events[group.name] = len(places), _bars(places, places, 3 * THINNEST)
        recorded = float(lefts[0]), float(rights[-1] - lefts[0])
        return Day(title, recorded, seconds, bands, *self._rates(*trend), events)

    @property
    def stop_s(self) -> float:
        return self.first_s + self.length_s

    def _place(self, times_s: Doubles) -> Doubles:
        places: Doubles = np.clip((times_s - self.first_s) / self.length_s, 0, 1) * WIDTH
        return places

    def _rates(self, times_s: Doubles, rates: Doubles) -> tuple[str, str]:
        """Return the band from the lowest to the highest, and the line of the mean."""
        own = slice(*np.searchsorted(times_s, (self.first_s, self.stop_s)))
        if own.start == own.stop:
            return "", ""
        width = WIDTH / min(RATE_BINS, math.ceil(self.length_s / 3))
        bins = (self._place(times_s[own]) / width).astype(int)
        heights, (firsts, stops) = HEIGHT * (1 - rates[own] / FASTEST_BPM).clip(0), runs(bins)
        tops, bottoms, sums = (
            each.reduceat(heights, firsts) for each in (np.minimum, np.maximum, np.add)
        )
        lefts, means = bins[firsts] * width, sums / (stops - firsts)
        band = "".join(
            f"M{left:.0f} {top:.0f}H{left + width:.0f}V{bottom + 1:.0f}H{left:.0f}z"
            for left, top, bottom in zip(lefts, tops, bottoms, strict=True)
        )
        goes_on = np.diff(bins[firsts], prepend=-2) == 1
        line = "".join(
            f"{'L' if is_next else 'M'}{left + width / 2:.0f} {mean:.1f}"
            for is_next, left, mean in zip(goes_on, lefts, means, strict=True)
        )
        return band, line


def _bars(lefts: Doubles, rights: Doubles, thinnest: float) -> str:
    rights = np.maximum(rights, lefts + thinnest)
    spans = join_spans(lefts, rights, lefts[1:] > rights[:-1] + 0.01)
    return "".join(
        f"M{left:.2f} 0H{right:.2f}V{HEIGHT}H{left:.2f}z" for left, right in spans.tolist()
    )
