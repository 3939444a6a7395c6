"""What a real motion sensor can be told: a rate, a time on, and whether the gyroscope joins in."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from subnyq.arrays import Indices
from subnyq.pipeline.device import Duty
from subnyq.pipeline.stages import (
    Measurements,
    SamplingSensor,
    Signal,
)

SHORTEST_BURST = 4


class Burst(NamedTuple):
    """Samples at the end of a window, where they are freshest and start-up fits before them."""

    stride: int
    samples: int
    gyroscope_samples: int  # the last of them

    def times(self, window: int) -> slice:
        return slice(window - 1 - (self.samples - 1) * self.stride, window, self.stride)


class BurstSensor(SamplingSensor):
    capability = "reads one burst of samples a window"

    def __init__(self, signal: Signal, bursts: Sequence[Burst]) -> None:
        self.bursts = tuple(bursts)
        names, masks = [], []
        for burst in bursts:
            mask = np.zeros((len(signal.channels), signal.window), bool)
            kept = mask[:, burst.times(signal.window)]
            kept[:] = True
            kept[signal.gyroscopes, : burst.samples - burst.gyroscope_samples] = False
            gyroscope = f"-g{burst.gyroscope_samples}" if burst.gyroscope_samples else ""
            names.append(f"{signal.rate_hz / burst.stride:.3g}Hz-a{burst.samples}{gyroscope}")
            masks.append(mask)
        super().__init__(signal, names, masks)
        self._read = [
            mask[:, each.times(signal.window)] for mask, each in zip(masks, bursts, strict=True)
        ]

    def kept(self, measurements: Measurements, level: int) -> Indices:
        """Return (windows, channels, burst) in counts, with zeros where the gyroscope was off."""
        read = self._read[level]
        counts = np.zeros((len(measurements), *read.shape), np.int64)
        counts[:, read] = measurements.values[:, : self.levels[level].rows]
        return counts

    def duty(self, level: int | None) -> Duty | None:
        if level is None:
            return super().duty(level)
        stride, samples, gyroscope_samples = self.bursts[level]
        rate_hz = self.signal.rate_hz / stride
        return Duty(rate_hz, samples / rate_hz, gyroscope_samples / rate_hz)
