"""What the sensors that read some samples and skip the rest share."""

from collections.abc import Sequence

import numpy as np

from subnyq.arrays import Flags, Floats, Integers
from subnyq.stages.measurements import Measurements, digitise
from subnyq.stages.sensors.base import Layout, Level, Sensor
from subnyq.stages.settings import Signal


class SamplingSensor(Sensor):
    """A level is a mask over (channels, samples). Its rows are the kept counts, by channel."""

    def __init__(self, signal: Signal, names: Sequence[str], masks: Sequence[Flags]) -> None:
        sizes = [int(mask.sum()) for mask in masks]
        super().__init__(signal, list(map(Level, names, sizes, sizes)))
        self.masks = masks
        self._places = [np.nonzero(mask) for mask in masks]
        turning = np.array(signal.gyroscopes)
        self._telling = np.flatnonzero(~turning | turning.all())
        self._reads_channel = np.array([mask.any(axis=1) for mask in masks])

    def usable(self, channels: int) -> Flags:
        absent = [not channels >> slot & 1 for slot in range(len(self.signal.channels))]
        return np.asarray(~self._reads_channel[:, absent].any(axis=1))

    def zero_filled(self, measurements: Measurements, level: int) -> Floats:
        """Return (windows, channels, samples) in physical units, with zeros for those skipped."""
        channels, times = self._places[level]
        shape = len(measurements), len(self.signal.channels), self.signal.window
        windows = np.zeros(shape, np.float32)
        windows[:, channels, times] = measurements.values[:, : len(times)] * self.signal.resolution
        return windows

    def layout(self, level: int) -> Layout:
        channels = self._places[level][0].astype(np.int32)
        return Layout(channels, np.diff(channels, prepend=-1) == 0)

    def _alive(self, windows: Floats, counts: Integers, valid: Flags, level: int) -> Flags:
        """Only samples that are read can be invalid. A gyroscope at rest may well be flat."""
        if not valid.all():
            channels, times = self._places[level]
            read = np.ascontiguousarray(windows[:, times, channels])
            valid = digitise(read[..., None], self.signal.resolution)[1]
        return super()._alive(windows, counts.take(self._telling, axis=2), valid, level)

    def _measure(self, counts: Integers, level: int) -> tuple[Integers, Integers]:
        channels, times = self._places[level]
        values = np.zeros((len(counts), self.width), np.int32)
        values[:, : len(times)] = counts[:, times, channels]
        return values, np.zeros(len(counts), np.int32)
