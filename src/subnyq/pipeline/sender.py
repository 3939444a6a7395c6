"""The node's end of the link: it keeps recent windows, frames them, and answers requests."""

from collections import deque
from collections.abc import Iterable

import numpy as np

from subnyq.columns import runs
from subnyq.link.frames import (
    END,
    FINER,
    HEADER,
    HEADER_EVERY,
    IS_MARKED,
    LIVE,
    MOST_WINDOWS,
    OVERHEAD,
    REMEMBERED_REQUESTS,
    REQUEST,
    WHOLE,
    Frame,
    Header,
    write_frame,
    write_numbers,
)
from subnyq.link.reader import FrameReader
from subnyq.pipeline.measurements import DEAD, Measurements
from subnyq.pipeline.model import Pipeline


class Sender:
    def __init__(self, model: Pipeline, header: Header, level: int, *, is_pinned: bool) -> None:
        self.level = level
        self.clock = self.measured = 0
        """The windows that have been reported, and those that are ready to be."""
        self.outbox = deque[bytes]()
        self._sensor, self._link, self._header = model.sensor, model.recipe.link, header
        self._is_pinned, self._room = is_pinned, self._link.room
        self._reader = FrameReader(header.key, OVERHEAD)
        self._answered: dict[int, Frame] = {}  # the latest requests, by their number
        self._kept, self._base = self._blank(0), 0  # with the window in its first row
        self._flags: dict[int, int] = {}  # of the few windows that have any
        self._heard = 0
        self._microseconds: int | None = None
        self._post(header.pack())

    @property
    def has_ended(self) -> bool:
        return self._microseconds is not None

    def add(self, new: Measurements) -> None:
        count, kept, row = len(new), self._kept, self.measured - self._base
        if row + count <= len(kept.levels):
            rows = slice(row, row + count)
            kept.values[rows], kept.exponents[rows] = new.values, new.exponents
        else:
            # With as much room to spare as is kept, each window is moved about once.
            oldest = max(self._base, self.clock - self._link.keep)
            old = kept[oldest - self._base : row]
            self._kept, self._base = Measurements.join([old, new, self._blank(len(old))]), oldest
        self.measured += count

    def flag(self, windows: Iterable[int], flag: int) -> None:
        """Flag windows that have not been reported."""
        for window in windows:
            self._flags[window] = self._flags.get(window, 0) | flag

    def report(self, windows: int) -> None:
        first, self.clock = self.clock, self.clock + windows
        self._kept.levels[first - self._base : self.clock - self._base] = self.level
        if first and first % HEADER_EVERY < self._link.report_every:
            self._post(self._header.pack())
        if self._flags:
            oldest = min(first, self.clock - self._link.keep)
            for window in range(oldest - self._link.report_every, oldest):
                self._flags.pop(window, None)
            self._send_whole(first, self.clock)
        else:
            self._send(WHOLE, self.level, first, self.clock)

    def skip(self, windows: int) -> None:
        """Pass dead windows. The last are sent, or the gateway would ask for them."""
        self._kept = self._blank(min(self._link.keep, windows))
        self.clock = self.measured = self.clock + windows
        self._base = self.clock - len(self._kept)
        self._flags = {window: own for window, own in self._flags.items() if window >= self._base}
        self._send(WHOLE, self.level, self._base, self.clock)

    def end(self, microseconds: int) -> None:
        self._microseconds, header = microseconds, self._header
        totals = write_numbers(microseconds, self._heard % 2**32)
        marked = self._flags.get(self.clock, 0) & IS_MARKED
        frame = Frame(END, header.session, marked, self.clock, payload=totals)
        self._post(write_frame(frame, header.key))

    def receive(self, data: bytes) -> None:
        self._heard += len(data)
        answered = False
        for request in self._reader.read(data):
            if isinstance(request, Frame) and self._is_new(request):
                self._answer(request)
                answered = True
        if answered and self._microseconds is not None:
            self.end(self._microseconds)

    def _is_new(self, request: Frame) -> bool:
        is_own = request.kind == REQUEST and request.session == self._header.session
        if not is_own or len(request.payload) != 1:
            return False
        slot = request.payload[0] % REMEMBERED_REQUESTS
        is_new, self._answered[slot] = self._answered.get(slot) != request, request
        return is_new

    def _answer(self, request: Frame) -> None:
        sensor, level, base = self._sensor, request.level, request.base
        first = max(request.first, self.clock - self._link.keep, self._base)
        stop = min(request.first + request.windows, self.clock)
        if base == HEADER:
            self._post(self._header.pack())
        elif level >= len(sensor.levels):
            return
        elif not request.windows:
            if not (self._is_pinned or sensor.channels_read(level) & ~self._header.channels):
                self.level = level
        elif base == WHOLE and first < stop:
            self._send_whole(first, stop)
        elif 0 <= base < level and sensor.refinable and not self._is_pinned:
            self._send(base, level, first, stop)

    def _send_whole(self, first: int, stop: int) -> None:
        levels = self._kept.levels[first - self._base : stop - self._base]
        flags = np.array([self._flags.get(window, 0) for window in range(first, stop)])
        for start, end in np.transpose(runs(levels, flags)).tolist():
            self._send(WHOLE, int(levels[start]), first + start, first + end, int(flags[start]))

    def _send(self, base: int, level: int, first: int, stop: int, flags: int = 0) -> None:
        kind, coder, header = LIVE if base == WHOLE else FINER, self._sensor.coder, self._header
        while first < stop:
            rows = slice(first - self._base, min(stop, first + MOST_WINDOWS) - self._base)
            values, exponents = self._kept.values[rows], self._kept.exponents[rows]
            payload, windows = coder.encode(values, exponents, base, level, self._room)
            frame = Frame(kind, header.session, level, first, windows, base, payload, flags)
            self._post(write_frame(frame, header.key))
            first += windows

    def _post(self, frame: bytes) -> None:
        size = self._link.frame_bytes
        if len(frame) <= size:
            self.outbox.append(frame)
        else:
            self.outbox.extend(frame[at : at + size] for at in range(0, len(frame), size))

    def _blank(self, count: int) -> Measurements:
        values = np.zeros((count, self._sensor.width), np.int32)
        return Measurements(values, *(np.full(count, own, np.int32) for own in (DEAD, self.level)))
