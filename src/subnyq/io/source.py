"""What a file format must provide to become a recording."""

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

    def chunks(self, channels: Sequence[int], seconds: float) -> Iterator[list[Floats]]:
        """Successive stretches of about `seconds`: one array a channel, NaN where invalid."""

    def annotations(self) -> tuple[Span, ...]: ...

    def beats(self) -> Doubles: ...


@dataclass(frozen=True, eq=False)
class ArraySource:
    """Signals in memory, shaped (samples, channels), all at one rate."""

    samples: Floats
    channels: tuple[Channel, ...]
    spans: tuple[Span, ...] = ()
    beats_s: Doubles = field(default_factory=lambda: np.empty(0))
    start: datetime | None = None
    files: tuple[Path, ...] = ()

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
