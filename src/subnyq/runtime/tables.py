"""What a run finds, as tables with one array a column."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from subnyq.arrays import Doubles, Flags, Floats, Integers
from subnyq.columns import Columns, runs
from subnyq.io.spans import UNREADABLE

Names = NDArray[np.object_]

VERDICT_S = 30.0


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
    """Runs of windows with one label."""

    coarse: Flags  # some of its waveform is coarse

    @classmethod
    def of(cls, windows: Windows) -> "Episodes":
        starts, stops = runs(windows.label)
        confidence = np.add.reduceat(windows.confidence, starts, dtype=float) / (stops - starts)
        return cls(
            windows.start_s[starts],
            windows.end_s[stops - 1],
            windows.label[starts],
            confidence.astype(np.float32),
            np.logical_or.reduceat(windows.coarse, starts),
        )

    def seconds(self, label: str) -> Doubles:
        """Return the length of each episode with this label."""
        lengths: Doubles = (self.end_s - self.start_s)[self.label == label]
        return lengths

    def verdict(self, labels: tuple[str, ...], flagged: tuple[str, ...]) -> str:
        """Give the whole recording one label."""
        totals = {label: self.seconds(label).sum() for label in labels}
        unreadable = totals.pop(UNREADABLE)
        readable = sum(totals.values())
        by_time = sorted(totals, key=lambda label: -totals[label])
        enough = min(VERDICT_S, readable / 2) - 1e-9
        for label in by_time:
            if label in flagged and (self.seconds(label) >= enough).any():
                return label
        return UNREADABLE if unreadable > readable else by_time[0]


class Stretch(NamedTuple):
    """A piece of reconstructed waveform, at the model's rate and in its unit."""

    start: int  # in samples from the start of the recording
    samples: Floats


class Update(NamedTuple):
    """What has become known since the last call."""

    labels: Labelled
    """Windows whose label is now final."""
    windows: Windows
    """Older windows, for which no more rows can come."""
    waveforms: list[Stretch]
    """The reconstruction of those windows."""
    reply: bytes = b""
    """The gateway's requests to the node."""

    @classmethod
    def join(cls, updates: "list[Update]") -> "Update":
        if len(updates) < 2:
            return updates[0] if updates else NOTHING
        labels, windows, waveforms, replies = zip(*updates, strict=True)
        stretches = [stretch for some in waveforms for stretch in some]
        return cls(Labelled.join(labels), Windows.join(windows), stretches, b"".join(replies))


NO_LABELS = Labelled(*(np.empty(0, kind) for kind in (float, float, object, np.float32)))
NO_WINDOWS = Windows(
    *vars(NO_LABELS).values(), *(np.empty(0, kind) for kind in (object, np.int32, bool, bool))
)
NOTHING = Update(NO_LABELS, NO_WINDOWS, [])
