"""The wearable's half of the loop: samples in, frames out."""

import math
from collections import deque
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from subnyq.arrays import Floats
from subnyq.errors import SubnyqError
from subnyq.io import Resampler
from subnyq.link.coder import encode_windows
from subnyq.link.frames import BLOCK, OVERHEAD, TOTALS, Frame, FrameReader, FrameWriter, Kind
from subnyq.link.stream import StreamHeader
from subnyq.pipeline.feed import Feed
from subnyq.pipeline.measurements import DEAD
from subnyq.pipeline.model import LevelName, Pipeline

MOST_WINDOWS = 255

AHEAD = 256
"""Windows measured in one call, where no request can change what is measured."""


class Node:
    """Senses at one level until the gateway asks for another.

    `push` and `finish` return iterators that report the next windows only when asked for the next
    frame. A reply passed to `receive` inside the loop thus acts as it would on a live link.
    """

    def __init__(self, pipeline: Pipeline, feed: Feed, level: LevelName | None = None) -> None:
        recipe = pipeline.recipe
        self._sensor, self._link, self._signal = pipeline.sensor, recipe.link, recipe.signal
        self._groups = [self._sensor.row_groups(at) for at in range(len(self._sensor.levels))]
        self._level = pipeline.controller(level, feed.mask).start
        self._feed, self._pinned = feed, level is not None
        self._keep = self._link.keep if self._sensor.refinable else 0
        self._resampler = Resampler(feed.rate_hz, self._signal.rate_hz, len(feed.slots))
        self._writer = FrameWriter(pipeline.key)
        self._reader = FrameReader(pipeline.key, OVERHEAD)
        header = StreamHeader(
            recipe.name, pipeline.key, self._link.frame_bytes, feed.mask, feed.lead
        )
        self._outbox = deque([header.pack()])
        self._payload = np.empty(self._link.frame_bytes - OVERHEAD, np.uint8)
        self._raw: list[Floats] = []  # at the feed's rate
        self._samples = np.empty((0, feed.width), np.float32)  # at the model's, and not measured
        self._values = np.empty((0, self._sensor.width), np.int32)
        self._exponents = np.empty(0, np.int32)
        self._base = 0  # the window in the first row of those two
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
                count = min(measured, report)
                self._send(Kind.LIVE, self._level, self._clock, count, 0)
                self._clock += count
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
        self._clock = self._base = self._clock + reports * self._link.report_every
        self._pushed += reports * self._link.report_every * self._signal.window
        self._values, self._exponents = self._values[:0], self._exponents[:0]

    def finish(self, duration_s: float | None = None) -> Iterator[bytes]:
        """End the recording. Give its duration if the samples were resampled on the way here."""
        if self._duration_s is None:
            self._resample()
            self._queue(self._resampler.finish())
            self._duration_s = duration_s or self._pushed / self._feed.rate_hz
        return self.frames()

    def receive(self, data: bytes) -> None:
        """Act on the gateway's reply. Any answer leaves with the next frames."""
        if not data or self._pinned:
            return
        self._heard += len(data)
        for request in self._reader.read(data, last=True):
            if request.kind != Kind.REQUEST or request.level >= len(self._groups):
                continue
            if self._sensor.channels_read(request.level) & ~self._feed.mask:
                continue
            if request.windows:
                self._send_kept(request)
            else:
                self._level = request.level
        if self._ended:
            self._send_end()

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
        count = min(self._unmeasured, most)
        count -= count % report * (self._duration_s is None)
        samples, self._samples = self._samples[: count * window], self._samples[count * window :]
        new = self._sensor.measure(samples.reshape(count, window, -1), self._level)
        spent = max(0, self._clock - self._keep - self._base)
        self._values = np.concatenate([self._values[spent:], new.values], dtype=np.int32)
        self._exponents = np.concatenate([self._exponents[spent:], new.exponents], dtype=np.int32)
        self._base += spent

    def _send_kept(self, request: Frame) -> None:
        first = max(request.first, self._clock - self._keep, self._base)
        stop = min(request.first + request.windows, self._clock)
        start_row = request.start_block * BLOCK
        if first < stop and start_row < self._sensor.levels[request.level].rows:
            self._send(Kind.KEPT, request.level, first, stop - first, start_row)

    def _send(self, kind: Kind, level: int, first: int, windows: int, start_row: int) -> None:
        """Fill frames with whole windows, and cut a window only if it overflows one alone."""
        rows, start, end = self._sensor.levels[level].rows, start_row, first + windows
        coding = self._values, self._exponents, DEAD, *self._groups[level], self._payload
        while first < end:
            place, stop = first - self._base, rows
            wanted = min(end - first, MOST_WINDOWS) if start == start_row else 1
            size, count, overflow = encode_windows(place, wanted, start, stop, *coding)
            if not count:
                stop = overflow // BLOCK * BLOCK
                size, count, _ = encode_windows(place, 1, start, stop, *coding)
            payload = self._payload[:size].tobytes()
            frame = Frame(kind, level, first, count, start // BLOCK, -(-stop // BLOCK), payload)
            self._outbox.append(self._writer.write(frame))
            first, start = (first + count, start_row) if stop == rows else (first, stop)

    def _send_end(self) -> None:
        assert self._duration_s is not None
        self._ended = True
        totals = TOTALS.pack(round(self._duration_s * 1e6), self._heard % 2**32)
        self._outbox.append(self._writer.write(Frame(Kind.END, first=self._clock, payload=totals)))
