"""The gateway's store of recent windows, filled from frames."""

from dataclasses import dataclass

import numpy as np

from subnyq.arrays import Flags, Floats, Integers
from subnyq.columns import Columns
from subnyq.io.entropy import decode_windows
from subnyq.io.frames import BLOCK, Frame, Kind
from subnyq.jit import compiled
from subnyq.stages.measurements import DEAD, MISSING, Measurements
from subnyq.stages.sensors.base import Sensor

SPARE = 256
"""Windows allocated ahead, so that the store is rarely copied."""


@dataclass
class Slots(Columns):
    values: Integers
    exponents: Integers
    rows: Integers  # leading rows received
    live: Integers  # the level as first sent, which is all that the classifier sees
    held: Integers  # the level after refinement
    asked: Integers  # when refinement was last asked for
    labels: Integers
    confidence: Floats
    codes: Floats

    @property
    def as_sent(self) -> Measurements:
        return Measurements(self.values, self.exponents, self.live)

    @property
    def refined(self) -> Measurements:
        return Measurements(self.values, self.exponents, self.held)


class Inbox:
    """Windows by their number in the recording. Those that never came are missing."""

    def __init__(self, sensor: Sensor, code_size: int, first: int) -> None:
        self._sensor = sensor
        self._code_size = code_size
        self._layouts = [sensor.layout(level) for level in range(len(sensor.levels))]
        self._base = self._needed = first
        self._slots = self._blank(0)

    def view(self, start: int, stop: int) -> Slots:
        self._reach(stop)
        return self._slots[start - self._base : stop - self._base]

    def forget(self, before: int) -> None:
        self._needed = max(self._needed, before)

    def store(self, frame: Frame) -> bool:
        """File a frame's rows, and say whether it was sound."""
        if frame.level >= len(self._layouts):
            return False
        level_rows = self._sensor.levels[frame.level].rows
        start, stop = frame.start_block * BLOCK, min(frame.stop_block * BLOCK, level_rows)
        self._reach(frame.first + frame.windows)
        slots = self._slots
        return start < stop and _store(
            np.frombuffer(frame.payload, np.uint8),
            frame.first - self._base,
            frame.windows,
            start,
            stop,
            frame.level if stop == level_rows else MISSING,
            frame.kind == Kind.LIVE,
            *self._layouts[frame.level],
            slots.values,
            slots.exponents,
            slots.rows,
            slots.live,
            slots.held,
        )

    def _reach(self, stop: int) -> None:
        lacking = stop - self._base - len(self._slots.rows)
        if lacking > 0:
            dropped = min(self._needed - self._base, len(self._slots))
            kept = self._slots[dropped:]
            self._slots = Slots.join([kept, self._blank(lacking + max(SPARE, len(kept)))])
            self._base += dropped

    def _blank(self, count: int) -> Slots:
        def filled(value: int) -> Integers:
            return np.full(count, value, np.int32)

        return Slots(
            values=np.zeros((count, self._sensor.width), np.int32),
            exponents=filled(0),
            rows=filled(0),
            live=filled(MISSING),
            held=filled(MISSING),
            asked=filled(-(1 << 30)),
            labels=filled(0),
            confidence=np.zeros(count, np.float32),
            codes=np.zeros((count, self._code_size), np.float32),
        )


@compiled
def _store(
    payload: np.ndarray,
    first: int,
    count: int,
    start: int,
    stop: int,
    completes: int,
    is_live: bool,
    groups: Integers,
    follows: Flags,
    values: Integers,
    exponents: Integers,
    rows: Integers,
    live: Integers,
    held: Integers,
) -> bool:
    new_values = np.empty((count, stop), np.int32)
    new_exponents = np.empty(count, np.int32)
    if not decode_windows(payload, new_values, new_exponents, DEAD, start, stop, groups, follows):
        return False
    for index in range(count):
        window = first + index
        # Rows are of use only if those before them came.
        usable = start <= rows[window] < stop and (is_live or live[window] != MISSING)
        if usable and new_exponents[index] != DEAD:
            for row in range(start, stop):
                values[window, row] = new_values[index, row]
            exponents[window], rows[window] = new_exponents[index], stop
            held[window] = max(held[window], completes)
            if is_live:
                live[window] = completes
    return True
