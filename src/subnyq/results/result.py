"""The outcome of a run."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from subnyq.arrays import Doubles, Floats
from subnyq.io import Channel, read
from subnyq.pipeline.tables import Episodes, Events, Stretch, Windows

WAVEFORM = "reconstructed"


@dataclass(frozen=True)
class Result:
    name: str
    start: datetime | None
    windows: Windows
    episodes: Episodes
    summary: dict[str, Any]
    totals: dict[str, float]
    """The run's costs, in a form that adds up over runs."""
    channel: Channel
    """What was reconstructed, at the model's rate."""
    stored: list[Stretch] | Path
    """The waveforms, or the folder that they went straight to."""
    events: Events
    """The tables that the model's stages add, by name."""

    @property
    def verdict(self) -> str:
        return str(self.summary["verdict"])

    @property
    def beats_s(self) -> Doubles:
        """The times in a table named `beats`, if the model has one."""
        times: Doubles = self.events["beats"].time_s if "beats" in self.events else np.empty(0)
        return times

    def clock(self, time_s: float) -> datetime | None:
        """Return the time of day, if it is known: a node may have restarted without telling it."""
        segments = self.summary["segments"]
        segment = next((each for each in segments[::-1] if each["start_s"] <= time_s), None)
        if not (segment and segment["start"]):
            return None
        return datetime.fromisoformat(segment["start"]) + timedelta(0, time_s - segment["start_s"])

    def waveform(self) -> Floats:
        """Return the reconstruction on the input's time axis, NaN where there is none."""
        return next(self.excerpts([(0, self.summary["duration_s"])]))

    def excerpts(self, spans_s: Iterable[tuple[float, float]]) -> Iterator[Floats]:
        """Yield parts of `waveform`, for spans in the order of their starts, without holding it."""
        stretches, held = self._stretches(), list[Stretch]()
        for span_s in spans_s:
            first, stop = (round(time_s * self.channel.rate_hz) for time_s in span_s)
            excerpt = np.full(stop - first, np.nan, np.float32)
            earlier, held = held, []
            for stretch in chain(earlier, stretches):
                end = stretch.start + len(stretch.samples)
                low, high = max(first, stretch.start), min(stop, end)
                if low < high:
                    part = stretch.samples[low - stretch.start : high - stretch.start]
                    excerpt[low - first : high - first] = part
                if end > first:  # the next span may overlap this one
                    held.append(stretch)
                if end >= stop:
                    held += [each for each in earlier if each.start > stretch.start]
                    break
            yield excerpt

    def _stretches(self) -> Iterator[Stretch]:
        if not isinstance(self.stored, Path):
            yield from self.stored
        elif self.windows.reconstructed.any():
            start = 0
            for block in read(self.stored / WAVEFORM).blocks([0], self.channel.rate_hz):
                yield Stretch(start, block[:, 0])
                start += len(block)
