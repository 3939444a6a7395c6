"""Chooses the strips of a report, as many as its pages hold."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from subnyq.arrays import Doubles, Floats
from subnyq.columns import runs
from subnyq.io.spans import BRADYCARDIA, MARKED, TACHYCARDIA, UNREADABLE
from subnyq.report import strips
from subnyq.report.findings import Finding, Group
from subnyq.report.strips import CONTEXT_ROWS, MARGIN, WIDTH, Paper, Strip
from subnyq.results.result import Result

PAGE_MM = 250
"""What A4 and Letter both hold."""

AROUND_STRIP_MM = 26
"""A strip's title, caption and context."""

PAGES, PAGES_A_DAY, MOST_PAGES = 6.5, 0.5, 13
MOST_OF_A_KIND = 5

BRIEF_S = 120
"""So short a recording needs no strips of its extreme rates."""


class Figure(NamedTuple):
    note: str
    strip: Strip
    span: tuple[int, int] | None  # the finding's left edge and width
    beats: list[tuple[int, str, str]]  # each one's place, type, and the interval before it
    context: str
    context_missing: list[tuple[int, int]]


@dataclass
class Exhibit:
    group: Group | None
    finding: Finding
    reasons: list[str]
    places: dict[str, float]  # what each strip is centred on
    figures: list[Figure] = field(default_factory=list)


def choose_exhibits(
    result: Result, groups: Sequence[Group], trend: tuple[Doubles, Doubles]
) -> list[Exhibit]:
    """Return them in the order of the groups, with their figures."""
    if not result.windows.reconstructed.any():
        return []
    drawer, chosen = _Drawer(result), dict[tuple[str, Finding], Exhibit]()
    left = min(PAGES + PAGES_A_DAY * (result.summary["duration_s"] // 86_400), MOST_PAGES)
    if result.summary["duration_s"] <= BRIEF_S:
        trend = trend[0][:0], trend[1][:0]
    for wish in _wishes(drawer, groups, trend):
        key = wish.group.name if wish.group else wish.reasons[0], wish.finding
        if key in chosen and not any(wish.reasons):
            continue
        if left < 1 / 4:
            break
        exhibit = chosen.setdefault(key, wish)
        exhibit.reasons = list(dict.fromkeys(filter(None, [*exhibit.reasons, *wish.reasons])))
        for note, centre_s in wish.places.items():
            if figure := drawer.draw(note, centre_s, exhibit):
                exhibit.figures.append(figure)
                left -= 1 / (PAGE_MM // (figure.strip.height / 10 + AROUND_STRIP_MM))
        exhibit.figures.sort(key=lambda figure: figure.strip.start_s)
    order = {group.title: place for place, group in enumerate(groups)}
    return sorted(
        (exhibit for exhibit in chosen.values() if exhibit.figures),
        key=lambda each: order[each.group.title] if each.group else len(order),
    )


def _wishes(
    drawer: _Drawer, groups: Sequence[Group], trend: tuple[Doubles, Doubles]
) -> Iterator[Exhibit]:
    """Yield the most needed first."""

    def whole(group: Group, finding: Finding, reason: str = "") -> Exhibit:
        places = {"onset": finding.start_s, "end": finding.end_s}
        if finding.seconds < 0.9 * drawer.paper.row_s:
            places = {"": finding.start_s + finding.seconds / 2}
        return Exhibit(group, finding, [reason], places)

    def moment(time_s: float, reason: str, rate: float = math.nan) -> Exhibit:
        return Exhibit(None, Finding(time_s, time_s, 1, rate, False), [reason], {"": time_s})

    times_s, rates = trend
    found = [group for group in groups if group.findings and group[:2] != (MARKED, True)]
    yield from (whole(group, group.findings[0], "longest") for group in found)
    if (calm_s := drawer.calm_s(groups)) is not None:
        yield moment(calm_s, "Baseline")
    for group in found:
        if not group.is_event:
            yield whole(group, min(group.listed or group.findings), "first")
        if extreme := group.extreme:
            is_slow, own = group.name == BRADYCARDIA, slice(*np.searchsorted(times_s, extreme[:2]))
            wish = whole(group, extreme, reason := "slowest" if is_slow else "fastest")
            if len(rates[own]) and len(wish.places) > 1:
                peak = rates[own].argmin() if is_slow else rates[own].argmax()
                wish.places = {f"at its {reason}": times_s[own][peak]}
            yield wish
    for group in groups:
        if group[:2] == (MARKED, True):
            yield from (whole(group, finding) for finding in sorted(group.findings))
    if len(rates):
        for reason, at in ("Lowest rate", rates.argmin()), ("Highest rate", rates.argmax()):
            yield moment(times_s[at], reason, rates[at])
    for place in range(1, MOST_OF_A_KIND):
        for group in found:
            if group.name not in (BRADYCARDIA, TACHYCARDIA):
                yield from (whole(group, each) for each in group.listed[place:][:1])


class _Drawer:
    def __init__(self, result: Result) -> None:
        self.paper, self._result = Paper.of(result.summary), result
        self._read, self._beats = result.waveform_reader(), result.events.get("beats")
        self._rebuilt = _stretches(result, result.windows.reconstructed)

    def calm_s(self, groups: Sequence[Group]) -> float | None:
        """Return the middle of a rebuilt row that holds no finding."""
        windows, summary, row_s = self._result.windows, self._result.summary, self.paper.row_s
        is_calm = windows.reconstructed & ~np.isin(windows.label, [*summary["flagged"], UNREADABLE])
        busy = np.reshape([each[:2] for group in groups for each in group.findings], (-1, 2))
        for start_s, end_s in _stretches(self._result, is_calm):
            for first_s in np.arange(start_s, end_s - row_s + 1e-6, row_s):
                if not ((busy[:, 0] < first_s + row_s + 1) & (first_s - 1 < busy[:, 1])).any():
                    return float(first_s + row_s / 2)
        return None

    def draw(self, note: str, centre_s: float, exhibit: Exhibit) -> Figure | None:
        """Return None if nothing was rebuilt there, or if the exhibit already shows it."""
        row_s, windows = self.paper.row_s, self._result.windows
        around = self._rebuilt[
            (self._rebuilt[:, 0] < centre_s + 1) & (centre_s - 1 < self._rebuilt[:, 1])
        ]
        shown = (each.strip.start_s + row_s / 2 for each in exhibit.figures)
        if not len(around) or any(abs(centre_s - each) < 0.4 * row_s for each in shown):
            return None
        start_s = max(around[0, 0], min(centre_s - row_s / 2, around[0, 1] - row_s))
        length, side = round(row_s * self.paper.rate_hz), CONTEXT_ROWS // 2
        first = round(start_s * self.paper.rate_hz) - side * length
        samples: Floats = self._read(first, first + CONTEXT_ROWS * length)
        row = samples[side * length :][:length]
        if np.isnan(row).all():
            return None
        coarse = windows.coarse[
            (windows.start_s < start_s + row_s) & (start_s < windows.end_s)
        ].any()
        strip = strips.draw_strip([row], self.paper, start_s, coarse=bool(coarse))
        left, right = self._places(np.array(exhibit.finding[:2]), start_s)
        span = (left, right - left) if right > left else None
        return Figure(note, strip, span, self._marks(start_s), *strips.draw_context(samples))

    def _marks(self, start_s: float) -> list[tuple[int, str, str]]:
        if not self._beats:
            return []
        own = self._beats[
            slice(*np.searchsorted(self._beats.time_s, (start_s, start_s + self.paper.row_s)))
        ]
        types = vars(own).get("type", [""] * len(own))
        intervals = vars(own).get("interval_s", np.zeros(len(own)))
        texts = [f"{1000 * each:.0f}" if each > 0.24 else "" for each in intervals]
        return list(zip(self._places(own.time_s, start_s), types, texts, strict=True))

    def _places(self, times_s: Doubles, start_s: float) -> list[int]:
        shares = np.clip((times_s - start_s) / self.paper.row_s, 0, 1)
        return [round(MARGIN + WIDTH * share) for share in shares.tolist()]


def _stretches(result: Result, chosen: np.ndarray) -> Doubles:
    starts, stops = runs(chosen)
    spans = np.column_stack([result.windows.start_s[starts], result.windows.end_s[stops - 1]])
    kept: Doubles = spans[chosen[starts]]
    return kept
