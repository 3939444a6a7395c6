"""What a run finds, as tables with one array a column."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import chain
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from subnyq.arrays import Doubles, Flags, Floats, Integers
from subnyq.columns import Columns, runs
from subnyq.errors import SubnyqError
from subnyq.io.spans import UNREADABLE

Names = NDArray[np.object_]

VERDICT_S = 30.0
"""An episode that holds this much of a flagged label gives the verdict."""

SHORTEST_VERDICT_S = 5.0
BRIDGED_S = 10.0
"""A flagged episode runs on through this much unreadable time."""

SLACK_S = 1e-6

DOUBTFUL_BELOW = 0.5
"""An event with less confidence is doubtful, such as a pause that may be a loose lead."""

REASON, FLAG_PROBABILITY = "reason", "flag_probability"
"""The last columns of windows: why one is unreadable, and what the threshold is applied to."""

LINK, LEAD_OFF, NOISE = REASONS = "link", "lead off", "noise"


@dataclass
class Labelled(Columns):
    """Stretches of time, each with a label."""

    start_s: Doubles
    end_s: Doubles
    label: Names
    confidence: Floats


@dataclass
class Windows(Labelled):
    level: Names  # after refinement; empty where nothing usable arrived
    measurements: Integers
    reconstructed: Flags
    coarse: Flags  # reconstructed from too few measurements to trust the shape


@dataclass
class Episodes(Labelled):
    """Runs of windows with one label. Flagged ones take in short unreadable stretches."""

    coarse: Flags  # some of its waveform is coarse
    unreadable_s: Doubles

    @classmethod
    def of(cls, windows: Windows, flagged: Sequence[str] = ()) -> Episodes:
        seconds, unreadable = windows.end_s - windows.start_s, windows.label == UNREADABLE
        starts, stops = runs(windows.label)
        labels, lengths = windows.label[starts], np.add.reduceat(seconds, starts)
        bridged = unreadable[starts] & (lengths <= BRIDGED_S + SLACK_S)
        bridged[1:-1] &= (labels[:-2] == labels[2:]) & np.isin(labels[2:], flagged)
        bridged[[0, -1]] = False
        starts = starts[~bridged & ~np.roll(bridged, 1)]
        stops = np.r_[starts[1:], len(windows)]
        own = seconds * (unreadable == np.repeat(unreadable[starts], stops - starts))
        confidence = np.add.reduceat(windows.confidence * own, starts)
        return cls(
            windows.start_s[starts],
            windows.end_s[stops - 1],
            windows.label[starts],
            (confidence / np.add.reduceat(own, starts)).astype(np.float32),
            np.logical_or.reduceat(windows.coarse, starts),
            np.add.reduceat(seconds * unreadable, starts),
        )

    def seconds(self, label: str) -> Doubles:
        """Return how much of this label each episode holds."""
        if label == UNREADABLE:
            return self.unreadable_s
        held: Doubles = (self.end_s - self.start_s - self.unreadable_s) * (self.label == label)
        return held

    def verdict(self, labels: Sequence[str], flagged: Sequence[str]) -> str:
        """Give the whole recording one label."""
        totals = {label: self.seconds(label).sum() for label in labels}
        unreadable = totals.pop(UNREADABLE)
        readable = sum(totals.values())
        by_time = sorted(totals, key=lambda label: -totals[label])
        for label in by_time:
            sustained = self.seconds(label).max() >= VERDICT_S - SLACK_S
            prevails = totals[label] >= max(readable / 2, SHORTEST_VERDICT_S) - SLACK_S
            if label in flagged and (sustained or prevails):
                return label
        return UNREADABLE if unreadable > readable + SLACK_S else by_time[0]


def labels_of_note(labels: Iterable[str], flagged: Sequence[str]) -> list[str]:
    """Return those whose episodes are findings. If nothing is flagged, all readable ones are."""
    return [label for label in flagged or labels if label != UNREADABLE]


def condense(tables: Sequence[Labelled]) -> Windows:
    """Join the neighbours that no episode or report tells apart, and drop the other columns."""
    names = *WINDOW_COLUMNS[:4], REASON, "coarse", "reconstructed"
    start_s, end_s, label, confidence, *states = (
        np.concatenate([vars(each).get(name, np.zeros(len(each), bool)) for each in tables])
        for name in names
    )
    (starts, stops), seconds = runs(label, *states), end_s - start_s
    mean = np.add.reduceat(confidence * seconds, starts) / np.add.reduceat(seconds, starts)
    columns = (
        start_s[starts],
        end_s[stops - 1],
        label[starts],
        mean,
        *(own[starts] for own in states),
    )
    return Windows.from_columns(dict(zip(names, columns, strict=True)))


class Stretch(NamedTuple):
    """A piece of reconstructed waveform, at the model's rate and in its unit."""

    start: int  # in samples from the start of the recording
    samples: Floats


class Trouble(NamedTuple):
    """Something about the link that its user should hear of."""

    kind: str  # silent, back or restart; or, if it is fatal, header, foreign, level, gap or short
    time_s: float  # on the recording's axis
    message: str
    is_fatal: bool = False  # all that comes after it is unreadable


Events = Mapping[str, Columns]
"""The tables that stages add, by name."""

NO_EVENTS: Events = MappingProxyType({})


class Update(NamedTuple):
    """What has become known since the last call."""

    labels: Labelled
    """Windows that have been called. The operating point may yet withdraw or bridge them."""
    windows: Windows
    """Older windows, whose labels are final, and for which no more rows can come."""
    waveforms: list[Stretch]
    """The reconstruction of those windows."""
    reply: bytes = b""
    """The gateway's requests to the node."""
    events: Events = NO_EVENTS
    troubles: tuple[Trouble, ...] = ()

    def raise_if_fatal(self) -> None:
        for trouble in self.troubles:
            if trouble.is_fatal:
                raise SubnyqError(trouble.message)

    @classmethod
    def join(cls, updates: Sequence[Update]) -> Update:
        if len(updates) < 2:
            return updates[0] if updates else NOTHING
        labels, windows, waveforms, replies, events, troubles = zip(*updates, strict=True)
        return cls(
            Labelled.join(labels),
            Windows.join(windows),
            list(chain(*waveforms)),
            b"".join(replies),
            join_events(events),
            tuple(chain(*troubles)),
        )


def join_events(parts: Sequence[Events]) -> Events:
    names = dict.fromkeys(name for part in parts for name in part)
    return {name: Columns.join([part[name] for part in parts if name in part]) for name in names}


WINDOW_COLUMNS = tuple(each.name for each in fields(Windows))

_KINDS = float, float, object, np.float32, object, np.int32, bool, bool
_EMPTY: list[Any] = [np.empty(0, kind) for kind in _KINDS]
NOTHING = Update(Labelled(*_EMPTY[:4]), Windows(*_EMPTY), [])
