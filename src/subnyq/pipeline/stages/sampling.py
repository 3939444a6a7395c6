"""What the sensors that read some samples and skip the rest share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from subnyq.arrays import Flags, Floats, Indices, Integers
from subnyq.jit import compiled
from subnyq.pipeline.measurements import DEAD, FULL_SCALE, MISSING, Measurements, to_counts
from subnyq.pipeline.settings import Signal
from subnyq.pipeline.stages.sensor import Level, RowGroups, Sensor


class SamplingSensor(Sensor):
    """A level is a mask over (channels, samples). Its rows are the kept counts, by channel."""

    capability = "reads some samples and skips the rest"

    def __init__(self, signal: Signal, names: Sequence[str], masks: Sequence[Flags]) -> None:
        sizes = [int(mask.sum()) for mask in masks]
        super().__init__(signal, list(map(Level, names, sizes, sizes, strict=True)))
        self.masks = masks
        self._places = [np.nonzero(mask) for mask in masks]
        self._flatness_rows = [self._find_flatness_rows(own) for own, _ in self._places]
        self._channels = [sum(1 << at for at in set(own.tolist())) for own, _ in self._places]

    def channels_read(self, level: int) -> int:
        return self._channels[level]

    def definition(self) -> list[NDArray[Any]]:
        return list(self.masks)

    def zero_filled(self, measurements: Measurements, level: int) -> Floats:
        """Return (windows, channels, samples) in physical units, with zeros for those skipped."""
        channels, times = self._places[level]
        shape = len(measurements), len(self.signal.channels), self.signal.window
        windows = np.zeros(shape, np.float32)
        windows[:, channels, times] = measurements.values[:, : len(times)] * self.signal.resolution
        return windows

    def row_groups(self, level: int) -> RowGroups:
        channels = self._places[level][0].astype(np.int32)
        return RowGroups(channels, np.diff(channels, prepend=-1) == 0)

    def measure(self, windows: Floats, level: int) -> Measurements:
        channels, times = self._places[level]
        return self.measure_reads(to_counts(windows[:, times, channels], self.signal), level)

    def measure_reads(self, counts: Indices, level: int) -> Measurements:
        """Take the (windows, rows) that were read, which are all that a real node has.

        A window is dead if a read failed, or if no channel moves by more than `flat_below`.
        A gyroscope's noise doesn't vouch for a stuck accelerometer, so it counts only if alone.
        """
        flatness = *self._flatness_rows[level], self.signal.least_swing
        return Measurements(*_judge_reads(counts, *flatness, level, self.width))

    def _find_flatness_rows(self, channels: Indices) -> tuple[Indices, Indices]:
        """Return the rows that show a dead sensor, and the first row of each one's channel."""
        gyroscopes = np.array(self.signal.gyroscopes)[channels]
        telling = np.flatnonzero(~gyroscopes | gyroscopes.all())
        return telling, np.searchsorted(channels, channels[telling])


@compiled
def _judge_reads(
    counts: Indices, telling: Indices, firsts: Indices, least_swing: float, level: int, width: int
) -> tuple[Integers, Integers, Integers]:
    values = np.zeros((len(counts), width), np.int32)
    exponents, levels = (
        np.full(len(counts), DEAD, np.int32),
        np.full(len(counts), MISSING, np.int32),
    )
    for window, own in enumerate(counts):
        moves, fails = False, False
        for at in range(len(telling)):
            moves |= abs(own[telling[at]] - own[firsts[at]]) > least_swing
        for count in own:
            fails |= abs(count) > FULL_SCALE
        if moves and not fails:
            exponents[window], levels[window] = 0, level
            for row in range(len(own)):
                values[window, row] = own[row]
    return values, exponents, levels
