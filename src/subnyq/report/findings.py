"""A result's flagged episodes and events, in the order in which a reader needs them."""

import math
from typing import NamedTuple

import numpy as np

from subnyq.columns import Columns
from subnyq.io.spans import BRADYCARDIA, MARKED, TITLES
from subnyq.pipeline.tables import DOUBTFUL_BELOW, SLACK_S, VERDICT_S
from subnyq.results.result import Result


class Finding(NamedTuple):
    start_s: float
    end_s: float
    confidence: float
    rate_bpm: float
    is_doubtful: bool

    @property
    def seconds(self) -> float:
        return self.end_s - self.start_s


class Group(NamedTuple):
    """The findings of one kind of event, or of one flagged label."""

    name: str
    is_event: bool
    findings: list[Finding]  # the longest first, and the doubtful last

    @property
    def title(self) -> str:
        return TITLES[self.name] if self.is_event else self.name

    @property
    def doubtful(self) -> int:
        return sum(each.is_doubtful for each in self.findings)

    @property
    def listed(self) -> list[Finding]:
        """Short episodes are only counted."""
        return [
            each for each in self.findings if self.is_event or each.seconds > VERDICT_S - SLACK_S
        ]

    @property
    def extreme(self) -> Finding | None:
        """The slowest of bradycardias, and the fastest of anything else that has a rate."""
        rated = [each for each in self.listed or self.findings if math.isfinite(each.rate_bpm)]
        sure, sign = [each for each in rated if not each.is_doubtful], self.name == BRADYCARDIA
        return (min if sign else max)(sure or rated, key=lambda each: each.rate_bpm, default=None)


def groups_of(result: Result) -> list[Group]:
    """Return the most urgent kind first."""
    episodes, groups = result.episodes, []
    given = [
        each for each in result.summary["unscored"] if result.summary["seconds_by_label"].get(each)
    ]
    for label in (*result.summary["flagged"], *given):
        own = episodes[episodes.label == label]
        rates = vars(own).get("mean_bpm", np.full(len(own), np.nan))
        groups.append(Group(label, False, _ranked(own, rates, np.zeros(len(own), bool))))
    if "events_by_kind" not in result.summary:
        return groups
    events, kinds = result.events["events"], []
    for kind in TITLES:
        rows = events[events.kind == kind]
        doubtful = (rows.confidence < DOUBTFUL_BELOW) & (kind != MARKED)
        kinds.append(Group(kind, True, _ranked(rows, rows.rate_bpm, doubtful)))
    return [*kinds[:2], *groups, *kinds[2:]]


def _ranked(table: Columns, rates: np.ndarray, doubtful: np.ndarray) -> list[Finding]:
    order = np.lexsort(((table.start_s - table.end_s).round(6), doubtful))
    columns = table.start_s, table.end_s, table.confidence, rates, doubtful
    return list(map(Finding, *(column[order].tolist() for column in columns), strict=True))
