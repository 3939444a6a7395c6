"""What a file format must provide to become a recording."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Protocol

import numpy as np

from subnyq.arrays import Doubles, Floats
from subnyq.io.channels import Channel
from subnyq.io.spans import Span


class Source(Protocol):
    """Signals as stored: each at its own rate and in the unit that the file names."""

    @property
    def channels(self) -> tuple[Channel, ...]: ...

    @property
    def duration_s(self) -> float: ...

    @property
    def start(self) -> datetime | None: ...

    @property
    def files(self) -> tuple[Path, ...]:
        """Every file that the signals are read from."""

    @property
    def notes(self) -> tuple[str, ...]:
        """What was assumed or left out in reading it, for the user to see."""

    def chunks(self, channels: Sequence[int], seconds: float) -> Iterator[list[Floats]]:
        """Successive stretches of about `seconds`: one array a channel, NaN where invalid."""

    def annotations(self) -> tuple[Span, ...]: ...

    def beats(self) -> Doubles: ...

    def beat_types(self) -> tuple[str, ...]:
        """WFDB's symbol for each of `beats`, such as N or V; empty if the types are not known."""


class Unlabelled:
    """Defaults for sources that have nothing but signals."""

    notes: tuple[str, ...] = ()

    def annotations(self) -> tuple[Span, ...]:
        return ()

    def beats(self) -> Doubles:
        return np.empty(0)

    def beat_types(self) -> tuple[str, ...]:
        return ()


def invalid(length: int) -> Floats:
    """A chunk within a gap. It is one NaN seen `length` times, so it costs nothing to make."""
    return np.broadcast_to(np.float32("nan"), length)


def stretches(duration_s: float, seconds: float) -> Iterator[tuple[float, float]]:
    """The starts and ends of chunks of `seconds` that tile the duration."""
    for index in range(math.ceil(duration_s / seconds)):
        yield index * seconds, min((index + 1) * seconds, duration_s)


@dataclass(frozen=True, eq=False)
class ArraySource(Unlabelled):
    """Signals in memory, shaped (samples, channels), all at one rate."""

    samples: Floats
    channels: tuple[Channel, ...]
    spans: tuple[Span, ...] = ()
    beats_s: Doubles = field(default_factory=lambda: np.empty(0))
    start: datetime | None = None
    files: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def duration_s(self) -> float:
        return len(self.samples) / self.channels[0].rate_hz

    def chunks(self, channels: Sequence[int], seconds: float) -> Iterator[list[Floats]]:
        step = max(1, int(seconds * self.channels[0].rate_hz))
        for first in range(0, len(self.samples), step):
            yield [self.samples[first : first + step, channel] for channel in channels]

    def annotations(self) -> tuple[Span, ...]:
        return self.spans

    def beats(self) -> Doubles:
        return self.beats_s
