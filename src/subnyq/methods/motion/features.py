"""The network's inputs, in integer arithmetic that the float and int8 networks and the C share."""

import math
from typing import NamedTuple

import numpy as np

from subnyq.arrays import Flags, Floats, Indices
from subnyq.io.modalities import ACCELERATION, ROTATION
from subnyq.jit import compiled
from subnyq.methods.motion.sensor import Burst
from subnyq.pipeline.stages import Signal

EXTRA_CHANNELS = 3
"""Whether the gyroscope is on, and acceleration and rotation along gravity."""

EXTRA_SUMMARIES = 3
"""The burst's stride, samples and gyroscope samples."""

LARGEST_FEATURE = 256


class Precision(NamedTuple):
    """Binary places."""

    mean: int  # of a channel, in counts
    feature: int
    down: int  # of the unit vector along gravity
    gain: int  # beyond the feature's own


NODE = Precision(4, 16, 14, 16)
"""What the C's 32 bits hold."""

FLOAT = Precision(12, 26, 24, 20)
"""As good as floating point."""


class Features:
    def __init__(self, signal: Signal, scales: Floats, precision: Precision = FLOAT) -> None:
        """`scales` is (2, channels): each channel's usual mean, and its usual spread."""
        self.precision = precision
        self.gyroscopes = np.array(signal.gyroscopes)
        self.axes = signal.triple(ACCELERATION), signal.triple(ROTATION)
        offsets, spreads = scales.astype(np.float64)
        unit = signal.resolution / 2**precision.mean
        self.offsets, self.per_spread = np.rint(offsets / unit).astype(np.int64), unit / spreads
        self.gains = np.rint(self.per_spread * 2.0 ** (precision.feature + precision.gain)).astype(
            int
        )

    def fixed(self, counts: Indices, burst: Burst) -> tuple[Indices, Indices]:
        """Turn (windows, channels, burst) into features of the same length, and their means."""
        first = burst.samples - burst.gyroscope_samples
        return _features(counts, first, self.gyroscopes, self.gains, *self.axes, *self.precision)

    def __call__(self, counts: Indices, burst: Burst) -> tuple[Floats, Floats]:
        """Return the float network's signal and summary."""
        features, means = self.fixed(counts, burst)
        scaling = self.offsets, self.per_spread, self.gyroscopes, self.precision.feature
        return _as_floats(features, means, describe_burst(burst), *scaling)


def network_inputs(signal: Floats, summary: Floats, memory: Floats) -> dict[str, Floats]:
    """Shape the stored network's three inputs, which are images of height 1."""
    return {
        "signal": signal[:, :, None],
        "summary": summary[..., None, None],
        "memory": memory[..., None, None],
    }


def describe_burst(burst: Burst) -> tuple[float, float, float]:
    return math.log2(burst.stride) / 2, burst.samples / 24, burst.gyroscope_samples / 12


@compiled
def _features(
    counts: Indices,
    first_gyro_sample: int,
    gyroscopes: Flags,
    gains: Indices,
    acc: int,
    gyro: int,
    mean_bits: int,
    feature_bits: int,
    down_bits: int,
    gain_bits: int,
) -> tuple[Indices, Indices]:
    count, channels, length = counts.shape
    features = np.zeros((count, channels + EXTRA_CHANNELS, length), np.int64)
    means, largest = np.zeros((count, channels), np.int64), LARGEST_FEATURE << feature_bits
    for window in range(count):
        out, mean = features[window], means[window]
        for channel in range(channels):
            own = counts[window, channel]
            if not gyroscopes[channel]:
                mean[channel] = _divide(own.sum() << mean_bits, length)
            for step in range(first_gyro_sample if gyroscopes[channel] else 0, length):
                scaled = ((own[step] << mean_bits) - mean[channel]) * gains[channel] >> gain_bits
                out[channel, step] = min(max(scaled, -largest), largest)
        out[channels, first_gyro_sample:] = 1 << feature_bits
        if acc >= 0:
            x, y, z = _direction(mean[acc], mean[acc + 1], mean[acc + 2], down_bits)
            for row, at in ((channels + 1, acc), (channels + 2, gyro)):
                for step in range(length if at >= 0 else 0):
                    along = x * out[at, step] + y * out[at + 1, step] + z * out[at + 2, step]
                    out[row, step] = along >> down_bits
    return features, means


@compiled
def _divide(numerator: int, denominator: int) -> int:
    """Round towards zero, as C does."""
    return numerator // denominator if numerator >= 0 else -(-numerator // denominator)


@compiled
def _direction(x: int, y: int, z: int, bits: int) -> tuple[int, int, int]:
    # One bit more than the result's keeps the C's sum of squares within 32.
    divisor = 1
    while max(abs(x), abs(y), abs(z)) // divisor >= 2 << bits:
        divisor *= 2
    x, y, z = _divide(x, divisor), _divide(y, divisor), _divide(z, divisor)
    length = max(1, int(np.sqrt(x * x + y * y + z * z)))
    return _divide(x << bits, length), _divide(y << bits, length), _divide(z << bits, length)


@compiled
def _as_floats(
    features: Indices,
    means: Indices,
    burst: tuple[float, float, float],
    offsets: Indices,
    per_spread: np.ndarray,
    gyroscopes: Flags,
    bits: int,
) -> tuple[Floats, Floats]:
    signal, unit = np.empty(features.shape, np.float32), np.float32(2.0**-bits)
    source, target = features.reshape(-1), signal.reshape(-1)
    for at in range(len(source)):
        # A signed root keeps the sway of standing visible beside the swing of running.
        value = np.float32(source[at]) * unit
        target[at] = np.copysign(np.sqrt(abs(value)), value)
    count, channels = means.shape
    summary = np.empty((count, channels + EXTRA_SUMMARIES), np.float32)
    for window in range(count):
        for channel in range(channels):
            posture = (means[window, channel] - offsets[channel]) * per_spread[channel] / 2
            summary[window, channel] = 0 if gyroscopes[channel] else posture
        for index in range(EXTRA_SUMMARIES):
            summary[window, channels + index] = burst[index]
    return signal, summary
