"""Data sets: recordings with their subjects, labels and sides of the split."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from subnyq.io.readers import read
from subnyq.io.recording import Recording
from subnyq.io.source import Source

Split = Literal["train", "test"]


class Alarm(NamedTuple):
    """A bedside monitor's alarm, as experts judged it."""

    kind: str  # of event
    is_true: bool
    time_s: float  # or the recording's end, if that is earlier


@dataclass(frozen=True)
class Entry:
    """A recording, or a span of one. Without a label, its own annotations give the labels."""

    path: Path
    subject: str
    label: str | None = None
    start_s: float | None = None
    end_s: float | None = None
    split: Split | None = None
    channel: str | None = None
    rate: float | None = None
    unit: str | None = None
    reader: Callable[[Path], Source] | None = None  # for a publisher's own layout
    alarm: Alarm | None = None

    def read(self) -> Recording:
        """The whole recording: `start_s` and `end_s` are times on its axis."""
        if self.reader:
            source, name = self.reader(self.path), self.path.stem
            return Recording(
                source, name=name, path=self.path, channel=self.channel, unit=self.unit
            )
        return read(self.path, channel=self.channel, rate=self.rate, unit=self.unit)


@dataclass(frozen=True)
class DataSet:
    """`credit` gives the citation and the licence, where they are known."""

    name: str
    credit: str | None
    entries: tuple[Entry, ...]
    may_be_part: bool = False  # of a public set, of which copies differ
