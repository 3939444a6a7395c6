"""A study's episodes and events, as a live gateway or a result gives them."""

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

from subnyq.columns import Columns
from subnyq.io.spans import UNREADABLE
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.tables import BRIDGED_S, SLACK_S, Episodes, Labelled, condense, labels_of_note

EPISODE, EVENT, LINK = "episode", "event", "link"
SILENT, BACK, FAULT = "silent", "back", "fault"

MOST_OPEN = 8
"""So many tables of an open episode are kept before they are condensed."""


class Finding(NamedTuple):
    type: str
    kind: str
    start_s: float
    end_s: float | None = None  # None while it goes on
    confidence: float | None = None
    rate_bpm: float | None = None

    def overlaps(self, other: Finding) -> bool:
        ends_s = (math.inf if each.end_s is None else each.end_s for each in (self, other))
        return self[:2] == other[:2] and max(self.start_s, other.start_s) <= min(ends_s)


def of_episodes(episodes: Episodes, labels: Collection[str]) -> Iterator[Finding]:
    columns = episodes.label, episodes.start_s, episodes.end_s, episodes.confidence
    for label, start_s, end_s, confidence in zip(*(own.tolist() for own in columns), strict=True):
        if label in labels:
            yield Finding(EPISODE, label, round(start_s, 6), round(end_s, 6), round(confidence, 3))


def of_events(events: Columns) -> Iterator[Finding]:
    for start_s, end_s, kind, confidence, rate in zip(
        *(own.tolist() for own in vars(events).values()), strict=True
    ):
        end_s, rate = (None if math.isnan(value) else value for value in (end_s, rate))
        yield Finding(EVENT, kind, start_s, end_s, round(confidence, 3), rate)


class EpisodeWatch:
    """Takes final labels as they come, and tells of each episode at its start and at its end."""

    def __init__(self, model: Pipeline, earlier: Labelled | None) -> None:
        self._flagged = model.recipe.labels.flagged
        self._labels = set(labels_of_note(model.labels, self._flagged))
        self._until_s = float(earlier.end_s[-1]) if earlier else 0.0
        self._open: list[Labelled] = []  # the windows of an episode that may go on
        self._told_s = -1.0
        if earlier:
            self._follow([earlier])
            self._told_s = -1.0

    def take(self, windows: Labelled) -> list[Finding]:
        """Each table begins where the last one ended."""
        labels, self._until_s = set(windows.label.tolist()), float(windows.end_s[-1])
        if not self._open and self._labels.isdisjoint(labels):
            return []
        if self._goes_on(labels):
            self._open.append(windows)
            return []
        return self._follow([*self._open, windows])

    def _goes_on(self, labels: set[str]) -> bool:
        """Say whether windows of these labels only lengthen an episode that has been told."""
        if not (0 < len(self._open) < MOST_OPEN and self._told_s >= 0):
            return False
        return labels == {self._open[-1].label[-1]} and labels <= self._labels

    def _follow(self, tables: list[Labelled]) -> list[Finding]:
        windows = condense(tables)
        episodes = Episodes.of(windows, self._flagged)
        found, self._open = list(of_episodes(episodes, self._labels)), []
        may_bridge = episodes.label[-1] == UNREADABLE and len(episodes) > 1 and self._flagged
        reach_s = BRIDGED_S + SLACK_S if may_bridge else SLACK_S
        last = -2 if may_bridge else -1
        if episodes.label[last] in self._labels and self._until_s - episodes.end_s[last] <= reach_s:
            going = found.pop()._replace(end_s=None)
            self._open = [windows[windows.start_s >= going.start_s - SLACK_S]]
            if going.start_s != self._told_s:
                found.append(going)
            self._told_s = going.start_s
        return found
