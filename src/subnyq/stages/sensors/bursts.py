"""What a real motion sensor can be told: a rate, a time on, and whether the gyroscope joins in."""

from collections.abc import Sequence
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from subnyq.arrays import Floats
from subnyq.stages.device import Duty
from subnyq.stages.measurements import Measurements
from subnyq.stages.sensors.sampling import SamplingSensor
from subnyq.stages.settings import Signal, StageSettings, Weights

SHORTEST_BURST = 4


class Burst(NamedTuple):
    """Samples at the end of a window, where they are freshest and start-up fits before them."""

    stride: int
    samples: int
    gyroscope_samples: int  # the last of them

    def times(self, window: int) -> slice:
        return slice(window - 1 - (self.samples - 1) * self.stride, window, self.stride)


class BurstsSettings(StageSettings):
    needs: ClassVar = {"classifier": ("motion",)}

    kind: Literal["bursts"]
    bursts: tuple[Burst, ...] = ()
    """The levels. By default training chooses them."""

    def check(self, signal: Signal) -> None:
        for stride, samples, gyroscope_samples in self.bursts:
            fits = stride >= 1 and (samples - 1) * stride < signal.window
            if not fits or samples < SHORTEST_BURST or not 0 <= gyroscope_samples <= samples:
                raise ValueError(
                    "a burst is [stride, samples, gyroscope samples], with at least "
                    f"{SHORTEST_BURST} samples, and must fit the window"
                )

    def build(self, signal: Signal, weights: Weights) -> "BurstSensor":
        return BurstSensor(signal, [Burst(*row) for row in weights["bursts"].tolist()])


class BurstSensor(SamplingSensor):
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

    def kept(self, measurements: Measurements, level: int) -> Floats:
        """Return (windows, channels, burst), with zeros where the gyroscope was off."""
        times = self.bursts[level].times(self.signal.window)
        return np.ascontiguousarray(self.zero_filled(measurements, level)[..., times])

    def duty(self, level: int | None) -> Duty | None:
        if level is None:
            return super().duty(level)
        stride, samples, gyroscope_samples = self.bursts[level]
        rate_hz = self.signal.rate_hz / stride
        return Duty(rate_hz, samples / rate_hz, gyroscope_samples / rate_hz)
