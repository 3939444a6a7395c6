"""The wearable's half of the loop: samples in, frames out."""

import math
import secrets
from collections import deque
from collections.abc import Iterator
from datetime import datetime
from itertools import count

import numpy as np
from numpy.typing import ArrayLike

from subnyq.arrays import Floats
from subnyq.columns import runs
from subnyq.errors import SubnyqError
from subnyq.io import Resampler
from subnyq.link.frames import (
    END,
    FINER,
    HEADER,
    HEADER_EVERY,
    LIVE,
    MOST_WINDOWS,
    OVERHEAD,
    REMEMBERED_REQUESTS,
    REQUEST,
    SESSIONS,
    WHOLE,
    Frame,
    Header,
    session_of,
    write_frame,
    write_numbers,
)
from subnyq.link.reader import FrameReader
from subnyq.pipeline.feed import Feed
from subnyq.pipeline.measurements import DEAD
from subnyq.pipeline.model import LevelName, Pipeline

_BOOTS = count(secrets.randbelow(SESSIONS))
"""For nodes that are given no boot count. Those of one process never share a session."""

AHEAD = 256
"""Windows measured in one call, where no request can change what is measured."""


class Node:
    """Senses at one level until the gateway asks for another.

    `push` and `finish` return iterators that report the next windows only when asked for the next
    packet. A reply passed to `receive` inside the loop thus acts as it would on a live link.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        feed: Feed,
        level: LevelName | None = None,
        *,
        serial: int = 0,
        boot: int | None = None,
        start: datetime | None = None,
    ) -> None:
        if not 0 <= serial < 1 << 32:
            raise SubnyqError(f"the serial number is {serial}; give one of 32 bits, or 0 for none")
        recipe, self._key = pipeline.recipe, pipeline.sensing_key
        self._sensor, self._link, self._signal = pipeline.sensor, recipe.link, recipe.signal
        self._level = pipeline.controller(level, feed.mask).start
        self._feed, self._pinned, self._keep = feed, level is not None, self._link.keep
        self._resampler = Resampler(feed.rate_hz, self._signal.rate_hz, len(feed.slots))
        self._reader, self._room = FrameReader(self._key, OVERHEAD), self._link.room
        self._answered: dict[int, Frame] = {}  # the latest requests, by their number
        self._session = session_of(serial, next(_BOOTS) if boot is None else boot)
        header = Header(recipe.name, self._key, self._session, feed.mask, feed.lead, serial, start)
        self._header, self._outbox = header.pack(), deque[bytes]()
        self._post(self._header)
        self._raw: list[Floats] = []  # at the feed's rate
        self._samples = np.empty((0, feed.width), np.float32)  # at the model's, and not measured
        self._values = np.empty((0, self._sensor.width), np.int32)
        self._exponents = np.empty(0, np.int32)
        self._levels = np.empty(0, np.int32)  # at which each was reported
        self._base = 0  # the window in the first row of those three
        self._pushed = self._due = self._clock = self._heard = 0
        self._duration_s: float | None = None
        self._ended = False

    @property
    def is_idle(self) -> bool:
        """Whether there can be no frame before more samples come."""
        return self._pushed < self._due and not self._outbox

    def push(self, samples: ArrayLike) -> Iterator[bytes]:
        """Take (samples,) or (samples, channels) in the model's units, NaN where invalid."""
        self.take(self._feed.check(samples))
        return self.frames()

    def take(self, block: Floats) -> None:
        """Do the first half of `push`, for (samples, channels) that the caller won't change."""
        if self._duration_s is not None:
            raise SubnyqError("the recording is finished; start a new monitor for the next one")
        self._pushed += len(block)
        self._raw.append(block)

    def frames(self) -> Iterator[bytes]:
        report = self._link.report_every
        while True:
            while self._outbox:
                yield self._outbox.popleft()
            measured = self._base + len(self._exponents) - self._clock
            finishing = self._duration_s is not None
            if measured >= report or (finishing and measured and not self._unmeasured):
                self._report(min(measured, report))
            elif self._raw and self._pushed >= self._due:
                self._resample()
            elif self._unmeasured >= (1 if finishing else report - measured):
                self._measure()
            elif finishing and not self._ended:
                self._send_end()
            else:
                # Resampling waits for a whole report too, since each call has its cost.
                due_s = (self._clock + report) * self._signal.window_s
                self._due = math.floor(due_s * self._feed.rate_hz) - 1
                return

    def skip(self, reports: int) -> None:
        """Stay off for so many reports, within invalid samples at the model's rate."""
        skipped = reports * self._link.report_every
        self._clock, self._pushed = (
            self._clock + skipped,
            self._pushed + skipped * self._signal.window,
        )
        kept = min(self._keep, skipped)  # or the gateway would ask for them
        self._base, self._values = (
            self._clock - kept,
            np.zeros((kept, self._sensor.width), np.int32),
        )
        self._exponents = np.full(kept, DEAD, np.int32)
        self._levels = np.full(kept, self._level, np.int32)
        self._send(WHOLE, self._level, self._base, self._clock)

    def finish(self, duration_s: float | None = None) -> Iterator[bytes]:
        """End the recording. Give its duration if the samples were resampled on the way here."""
        if self._duration_s is None:
            self._resample()
            self._queue(self._resampler.finish())
            self._duration_s = duration_s or self._pushed / self._feed.rate_hz
        return self.frames()

    def receive(self, data: bytes) -> None:
        """Act on the gateway's reply. Any answer leaves with the next frames."""
        if not data:
            return
        self._heard += len(data)
        answered = False
        for request in self._reader.read(data):
            if isinstance(request, Frame) and self._is_new(request):
                self._answer(request)
                answered = True
        if self._ended and answered:
            self._send_end()

    def _is_new(self, request: Frame) -> bool:
        if request.kind != REQUEST or request.session != self._session or len(request.payload) != 1:
            return False
        slot = request.payload[0] % REMEMBERED_REQUESTS
        is_new, self._answered[slot] = self._answered.get(slot) != request, request
        return is_new

    def _answer(self, request: Frame) -> None:
        sensor, level, base = self._sensor, request.level, request.base
        first = max(request.first, self._clock - self._keep, self._base)
        stop = min(request.first + request.windows, self._clock)
        if base == HEADER:
            self._post(self._header)
        elif level >= len(sensor.levels):
            return
        elif not request.windows:
            if not (self._pinned or sensor.channels_read(level) & ~self._feed.mask):
                self._level = level
        elif base == WHOLE and first < stop:
            levels = self._levels[first - self._base : stop - self._base]
            for start, end in np.transpose(runs(levels)).tolist():
                self._send(WHOLE, int(levels[start]), first + start, first + end)
        elif 0 <= base < level and sensor.refinable and not self._pinned:
            self._send(base, level, first, stop)

    @property
    def _unmeasured(self) -> int:
        return len(self._samples) // self._signal.window

    def _resample(self) -> None:
        if raw := self._raw:
            self._raw = []
            self._queue(self._resampler.push(raw[0] if len(raw) == 1 else np.concatenate(raw)))

    def _queue(self, block: Floats) -> None:
        wide = self._feed.widen(block)
        self._samples = np.concatenate([self._samples, wide]) if len(self._samples) else wide

    def _measure(self) -> None:
        report, window = self._link.report_every, self._signal.window
        most = (
            max(1, AHEAD // report) * report if self._sensor.refinable or self._pinned else report
        )
        size = min(self._unmeasured, most)
        size -= size % report * (self._duration_s is None)
        samples, self._samples = self._samples[: size * window], self._samples[size * window :]
        new = self._sensor.measure(samples.reshape(size, window, -1), self._level)
        spent = max(0, self._clock - self._keep - self._base)
        self._values = np.concatenate([self._values[spent:], new.values], dtype=np.int32)
        self._exponents = np.concatenate([self._exponents[spent:], new.exponents], dtype=np.int32)
        self._levels = np.concatenate([self._levels[spent:], new.levels], dtype=np.int32)
        self._base += spent

    def _report(self, windows: int) -> None:
        first, self._clock = self._clock, self._clock + windows
        self._levels[first - self._base : self._clock - self._base] = self._level
        if first and first % HEADER_EVERY < self._link.report_every:
            self._post(self._header)
        self._send(WHOLE, self._level, first, self._clock)

    def _send(self, base: int, level: int, first: int, stop: int) -> None:
        kind, coder = LIVE if base == WHOLE else FINER, self._sensor.coder
        while first < stop:
            rows = slice(first - self._base, min(stop, first + MOST_WINDOWS) - self._base)
            values, exponents = self._values[rows], self._exponents[rows]
            payload, windows = coder.encode(values, exponents, base, level, self._room)
            frame = Frame(kind, self._session, level, first, windows, base, payload)
            self._post(write_frame(frame, self._key))
            first += windows

    def _send_end(self) -> None:
        assert self._duration_s is not None
        self._ended = True
        totals = write_numbers(round(self._duration_s * 1e6), self._heard % 2**32)
        self._post(
            write_frame(Frame(END, self._session, 0, self._clock, payload=totals), self._key)
        )

    def _post(self, frame: bytes) -> None:
        size = self._link.frame_bytes
        if len(frame) <= size:
            self._outbox.append(frame)
        else:
            self._outbox.extend(frame[at : at + size] for at in range(0, len(frame), size))
