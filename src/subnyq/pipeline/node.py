"""The wearable's half of the loop: samples in, frames out."""

import math
import secrets
from collections.abc import Iterator
from datetime import datetime
from itertools import count

import numpy as np
from numpy.typing import ArrayLike

from subnyq.arrays import Floats
from subnyq.errors import SubnyqError
from subnyq.io import Resampler
from subnyq.link.frames import IS_FLAT, IS_MARKED, Header
from subnyq.pipeline.feed import Feed
from subnyq.pipeline.measurements import find_flat
from subnyq.pipeline.model import LevelName, Pipeline
from subnyq.pipeline.sender import Sender

_BOOTS = count(secrets.randbits(31))
"""For nodes that are given no boot count. Those of one process never share a session."""

AHEAD = 1024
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
        recipe, boot = pipeline.recipe, next(_BOOTS) if boot is None else boot
        if not (0 <= serial < 1 << 32 and 0 <= boot < 1 << 32):
            raise SubnyqError(f"serial is {serial} and boot is {boot}; each must fit 32 bits")
        self._sensor, self._signal, self._feed = pipeline.sensor, recipe.signal, feed
        self._report = recipe.link.report_every
        self._measures_ahead = self._sensor.refinable or level is not None
        key = pipeline.sensing_key
        header = Header(recipe.name, key, feed.mask, feed.lead, serial, boot, start)
        first_level = pipeline.controller(level, feed.mask).start
        self._sender = Sender(pipeline, header, first_level, is_pinned=level is not None)
        self._resampler = Resampler(feed.rate_hz, self._signal.rate_hz, len(feed.slots))
        self._raw: list[Floats] = []  # at the feed's rate
        self._samples = np.empty((0, feed.width), np.float32)  # at the model's, and not measured
        self._pushed = self._due = 0
        self._duration_s: float | None = None

    @property
    def is_idle(self) -> bool:
        """Whether there can be no frame before more samples come."""
        return self._pushed < self._due and not self._sender.outbox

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
        sender, report = self._sender, self._report
        while True:
            while sender.outbox:
                yield sender.outbox.popleft()
            ready, finishing = sender.measured - sender.clock, self._duration_s is not None
            if ready >= report or (finishing and ready and not self._unmeasured):
                sender.report(min(ready, report))
            elif self._raw and self._pushed >= self._due:
                self._resample()
            elif self._unmeasured >= (1 if finishing else report - ready):
                self._measure()
            elif self._duration_s is not None and not sender.has_ended:
                sender.end(round(self._duration_s * 1e6))
            else:
                # Resampling waits for a whole report too, since each call has its cost.
                due_s = (sender.clock + report) * self._signal.window_s
                self._due = math.floor(due_s * self._feed.rate_hz) - 1
                return

    def mark(self) -> None:
        """Note a press of the wearer's button, in the window that the next sample belongs to."""
        if self._duration_s is not None:
            raise SubnyqError("the recording is finished, so nothing can be marked in it")
        window = int(self._pushed / self._feed.rate_hz / self._signal.window_s + 1e-9)
        self._sender.flag([window], IS_MARKED)

    def skip(self, reports: int) -> None:
        """Stay off for so many reports, within invalid samples at the model's rate."""
        self._pushed += reports * self._report * self._signal.window
        self._sender.skip(reports * self._report)

    def finish(self, duration_s: float | None = None) -> Iterator[bytes]:
        """End the recording. Give its duration if the samples were resampled on the way here."""
        if self._duration_s is None:
            self._resample()
            self._queue(self._resampler.finish())
            self._duration_s = duration_s or self._pushed / self._feed.rate_hz
        return self.frames()

    def receive(self, data: bytes) -> None:
        """Act on the gateway's reply. Any answer leaves with the next frames."""
        if data:
            self._sender.receive(data)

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
        report, window = self._report, self._signal.window
        most = max(1, AHEAD // report) * report if self._measures_ahead else report
        size = min(self._unmeasured, most)
        size -= size % report * (self._duration_s is None)
        samples, self._samples = self._samples[: size * window], self._samples[size * window :]
        windows, sender = samples.reshape(size, window, -1), self._sender
        measured = self._sensor.measure(windows, sender.level)
        if self._sensor.refinable:
            flat = find_flat(windows, measured, self._signal.resolution)
            sender.flag((sender.measured + flat).tolist(), IS_FLAT)
        sender.add(measured)
