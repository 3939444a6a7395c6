"""The outcome of a run."""

from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from subnyq.arrays import Doubles, Floats
from subnyq.io import Channel
from subnyq.io.wfdb.excerpts import Excerpts
from subnyq.pipeline.tables import Episodes, Events, Stretch, Windows

WAVEFORM, SUMMARY = "reconstructed", "summary.json"

STREAM, MEASUREMENTS = "stream.snq", "measurements.snq"
"""The frames: a service's record of truth, and a run's copy."""

Segments = Sequence[Mapping[str, Any]]


def clock_at(segments: Segments, time_s: float) -> datetime | None:
    """Return the time of day, if it is known: a node may have restarted without telling it."""
    segment = next((each for each in segments[::-1] if each["start_s"] <= time_s), None)
    if segment and segment["start"]:
        with suppress(OverflowError):
            start = datetime.fromisoformat(segment["start"])
            return start + timedelta(0, time_s - segment["start_s"])
    return None


def stamp_at(segments: Segments, time_s: float) -> str | None:
    moment = clock_at(segments, time_s)
    return moment.isoformat(timespec="milliseconds") if moment else None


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
    reviewed: Result | None = None
    """The same with the folder's corrections, if it has any. Its windows are condensed."""

    @property
    def verdict(self) -> str:
        return str(self.summary["verdict"])

    @property
    def beats_s(self) -> Doubles:
        """The times in a table named `beats`, if the model has one."""
        times: Doubles = self.events["beats"].time_s if "beats" in self.events else np.empty(0)
        return times

    def clock(self, time_s: float) -> datetime | None:
        """Return the time of day, if it is known."""
        return clock_at(self.summary["segments"], time_s)

    def waveform(self) -> Floats:
        """Return the reconstruction on the input's time axis, NaN where there is none."""
        return next(self.excerpts([(0, self.summary["duration_s"])]))

    def excerpts(self, spans_s: Iterable[tuple[float, float]]) -> Iterator[Floats]:
        """Yield parts of `waveform`, without holding it."""
        read = self.waveform_reader()
        for span_s in spans_s:
            first, stop = (round(time_s * self.channel.rate_hz) for time_s in span_s)
            yield read(first, stop)

    def waveform_reader(self) -> Callable[[int, int], Floats]:
        """Return a function from a first and a stop sample to that part of `waveform`."""
        if isinstance(self.stored, Path) and self.windows.reconstructed.any():
            return Excerpts(self.stored / f"{WAVEFORM}.hea").read
        return partial(_excerpt, [] if isinstance(self.stored, Path) else self.stored)


def _excerpt(stretches: Sequence[Stretch], first: int, stop: int) -> Floats:
    excerpt = np.full(stop - first, np.nan, np.float32)
    after, before = (bisect(stretches, at, key=lambda each: each.start) for at in (first, stop))
    for start, samples in stretches[max(0, after - 1) : before]:
        low, high = max(first, start), min(stop, start + len(samples))
        if low < high:
            excerpt[low - first : high - first] = samples[low - start : high - start]
    return excerpt
