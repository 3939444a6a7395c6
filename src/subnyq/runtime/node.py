"""The wearable's half of the loop: samples in, frames out."""

from collections import deque
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from subnyq.arrays import Floats
from subnyq.errors import SubnyqError
from subnyq.io import Resampler
from subnyq.io.entropy import encode_windows
from subnyq.io.frames import BLOCK, OVERHEAD, TOTALS, Frame, FrameReader, FrameWriter, Kind
from subnyq.io.stream import StreamHeader
from subnyq.runtime.feed import Feed
from subnyq.runtime.pipeline import LevelName, Pipeline
from subnyq.stages.measurements import DEAD, Measurements

MOST_WINDOWS = 255


class Node:
    """Senses at one level until the gateway asks for another.

    `push` and `finish` return iterators that sense the next windows only when asked for the next
    frame. A reply passed to `receive` inside the loop thus acts as it would on a live link.
    """

    def __init__(self, pipeline: Pipeline, feed: Feed, level: LevelName | None = None) -> None:
        recipe = pipeline.recipe
        self._sensor, self._link, self._signal = pipeline.sensor, recipe.link, recipe.signal
        self._layouts = [self._sensor.layout(index) for index in range(len(self._sensor.levels))]
        self._level = pipeline.controller(level, feed.mask).start
        self._feed, self._pinned = feed, level is not None
        self._resampler = Resampler(feed.rate_hz, self._signal.rate_hz, len(feed.slots))
        self._writer = FrameWriter(pipeline.key)
        self._reader = FrameReader(pipeline.key, largest=OVERHEAD)
        header = StreamHeader(
            recipe.name, pipeline.key, self._link.frame_bytes, feed.mask, feed.lead
        )
        self._outbox = deque([header.pack()])
        self._unsensed: deque[Floats] = deque()
        self._kept: deque[tuple[int, Measurements]] = deque()
        self._waiting = self._pushed = self._clock = self._heard = 0
        self._duration_s: float | None = None
        self._ended = False

    def push(self, samples: ArrayLike) -> Iterator[bytes]:
        """Take (samples,) or (samples, channels) in the model's units, NaN where invalid."""
        if self._duration_s is not None:
            raise SubnyqError("the recording is finished; start a new monitor for the next one")
        block = self._feed.check(samples)
        self._pushed += len(block)
        self._queue(self._resampler.push(block))
        return self._frames()

    def skip(self, reports: int) -> None:
        """Stay off for so many reports, once all that was pushed has been sensed."""
        self._clock += reports * self._link.report_every
        self._pushed += reports * self._link.report_every * self._signal.window
        self._kept.clear()

    def finish(self, duration_s: float | None = None) -> Iterator[bytes]:
        """End the recording. Give its duration if the samples were resampled on the way here."""
        if self._duration_s is None:
            self._queue(self._resampler.finish())
            self._duration_s = duration_s or self._pushed / self._feed.rate_hz
        return self._frames()

    def receive(self, data: bytes) -> None:
        """Act on the gateway's reply. Any answer leaves with the next frames."""
        if not data or self._pinned:
            return
        self._heard += len(data)
        for request in self._reader.read(data, last=True):
            if request.kind != Kind.REQUEST or request.level >= len(self._layouts):
                continue
            if self._sensor.channels_read(request.level) & ~self._feed.mask:
                continue
            if request.windows:
                self._send_kept(request)
            else:
                self._level = request.level
        if self._ended:
            self._send_end()

    def _queue(self, block: Floats) -> None:
        if len(block):
            self._unsensed.append(self._feed.widen(block))
            self._waiting += len(block)

    def _frames(self) -> Iterator[bytes]:
        while True:
            ready = self._waiting // self._signal.window
            finishing = self._duration_s is not None
            if self._outbox:
                yield self._outbox.popleft()
            elif ready >= self._link.report_every or (finishing and ready):
                self._report(min(ready, self._link.report_every))
            elif finishing and not self._ended:
                self._send_end()
            else:
                return

    def _report(self, count: int) -> None:
        windows = self._take(count * self._signal.window).reshape(count, self._signal.window, -1)
        measurements = self._sensor.measure(windows, self._level)
        self._send(Kind.LIVE, self._level, self._clock, measurements, 0)
        if self._sensor.nested:
            self._kept.append((self._clock, measurements))
        self._clock += count
        while self._kept and self._kept[0][0] + len(self._kept[0][1]) <= self._oldest_kept:
            self._kept.popleft()

    @property
    def _oldest_kept(self) -> int:
        return max(0, self._clock - self._link.keep)

    def _take(self, count: int) -> Floats:
        self._waiting -= count
        parts = []
        while count:
            block = self._unsensed.popleft()
            if len(block) > count:
                self._unsensed.appendleft(block[count:])
            parts.append(block[:count])
            count -= len(parts[-1])
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _send_kept(self, request: Frame) -> None:
        first = max(request.first, self._oldest_kept, self._kept[0][0] if self._kept else 0)
        stop = min(request.first + request.windows, self._clock)
        start_row = request.start_block * BLOCK
        if self._kept and first < stop and start_row < self._sensor.levels[request.level].rows:
            base = self._kept[0][0]
            kept = Measurements.join([measurements for _, measurements in self._kept])
            self._send(Kind.KEPT, request.level, first, kept[first - base : stop - base], start_row)

    def _send(
        self, kind: Kind, level: int, first: int, measurements: Measurements, start_row: int
    ) -> None:
        """Fill frames with whole windows, and cut a window only if it overflows one alone."""
        rows = self._sensor.levels[level].rows
        capacity = self._link.frame_bytes - OVERHEAD

        def encode(count: int, start: int, stop: int) -> tuple[np.ndarray, int, int]:
            values, exponents = measurements.values, measurements.exponents
            part = slice(done, done + count)
            return encode_windows(
                values[part], exponents[part], DEAD, start, stop, *self._layouts[level], capacity
            )

        done, start = 0, start_row
        while done < len(measurements):
            stop = rows
            payload, count, overflow = encode(
                MOST_WINDOWS if start == start_row else 1, start, stop
            )
            if not count:
                stop = overflow // BLOCK * BLOCK
                payload, count, _ = encode(1, start, stop)
            blocks = start // BLOCK, -(-stop // BLOCK)
            frame = Frame(kind, level, first + done, count, *blocks, payload.tobytes())
            self._outbox.append(self._writer.write(frame))
            done, start = (done + count, start_row) if stop == rows else (done, stop)

    def _send_end(self) -> None:
        assert self._duration_s is not None
        self._ended = True
        totals = TOTALS.pack(round(self._duration_s * 1e6), self._heard % 2**32)
        self._outbox.append(self._writer.write(Frame(Kind.END, first=self._clock, payload=totals)))
