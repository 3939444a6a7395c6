"""A small network on the kept samples of a burst, with a memory of the windows before.

Its work grows with the burst. The memory lets a cheap level confirm what a dear one found.
"""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from subnyq.arrays import Flags, Floats
from subnyq.io.modalities import ACCELERATION, ROTATION
from subnyq.jit import compiled
from subnyq.stages.classifiers.base import Classifier, ClassifierSettings, Decisions, calibrate
from subnyq.stages.measurements import MISSING, Measurements
from subnyq.stages.network import Network
from subnyq.stages.sensors.base import Sensor
from subnyq.stages.sensors.bursts import Burst, BurstSensor
from subnyq.stages.settings import Share, Signal, Weights

EXTRA_CHANNELS = 3
"""Whether the gyroscope is on, and acceleration and rotation along gravity."""

EXTRA_SUMMARIES = 3
"""The burst's stride, samples and gyroscope samples."""


class MotionSettings(ClassifierSettings):
    needs: ClassVar = {"sensor": ("bursts",)}

    kind: Literal["motion"]
    width: int = Field(default=64, ge=4, le=512)
    memory: int = Field(default=32, ge=2, le=256)
    updates: int = Field(default=1000, ge=2)
    learning_rate: float = Field(default=0.01, gt=0)
    tilt: float = Field(default=0.1, ge=0)
    any_way_up: bool = False
    splice: Share = 0.5

    def build(self, sensor: Sensor, weights: Weights) -> "MotionClassifier":
        assert isinstance(sensor, BurstSensor)
        return MotionClassifier(self, sensor, weights)


class MotionClassifier(Classifier):
    def __init__(self, settings: MotionSettings, sensor: BurstSensor, weights: Weights) -> None:
        self.code_size = settings.memory
        self.class_count = weights["calibration"].shape[1] - 1
        self._sensor = sensor
        self._features = Features(sensor.signal, weights["scales"])
        self._network = Network(weights["network.onnx"])
        self._calibration = weights["calibration"]

    def classify(self, measurements: Measurements, memory: Floats | None = None) -> Decisions:
        count = len(measurements)
        probabilities = np.zeros((count, self.class_count), np.float32)
        memories = np.zeros((count + 1, self.code_size), np.float32)
        memories[0] = 0 if memory is None else memory
        for at, level in enumerate(measurements.levels):
            if level != MISSING:  # after a gap the memory starts empty
                now = slice(at, at + 1)
                logits, memories[at + 1] = self.step(measurements[now], level, memories[now])
                probabilities[at] = self.calibrate(logits, level)
        return Decisions(probabilities, memories[1:])

    def step(self, measurements: Measurements, level: int, memory: Floats) -> tuple[Floats, Floats]:
        """Take unrelated windows, each with its memory, and return logits and new memories."""
        sensor = self._sensor
        signal, summary = self._features(sensor.kept(measurements, level), sensor.bursts[level])
        output = self._network(
            signal=signal[:, :, None],
            summary=summary[..., None, None],
            memory=memory[..., None, None],
        )[..., 0, 0]
        return output[:, : -self.code_size], output[:, -self.code_size :]

    def calibrate(self, logits: Floats, level: int) -> Floats:
        return calibrate(logits, self._calibration[level])


class Features:
    """Makes the network's inputs, for training and for running."""

    def __init__(self, signal: Signal, scales: Floats) -> None:
        """`scales` is (2, channels): each channel's usual mean, and its usual spread."""
        self._offsets, self._gains = scales[0], 1 / scales[1]
        self._gyroscopes = np.array(signal.gyroscopes)
        self._axes = signal.triple(ACCELERATION), signal.triple(ROTATION)

    def __call__(self, kept: Floats, burst: Burst) -> tuple[Floats, Floats]:
        """Turn (windows, channels, burst) into a signal of the same length, and a summary."""
        shape = np.log2(burst.stride) / 2, burst.samples / 24, burst.gyroscope_samples / 12
        first_turning = burst.samples - burst.gyroscope_samples
        return _features(
            kept, first_turning, shape, self._gyroscopes, self._offsets, self._gains, *self._axes
        )


@compiled
def _features(
    kept: Floats,
    first_turning: int,
    shape: tuple[float, float, float],
    gyroscopes: Flags,
    offsets: Floats,
    gains: Floats,
    acc: int,
    gyro: int,
) -> tuple[Floats, Floats]:
    count, channels, length = kept.shape
    signal = np.zeros((count, channels + EXTRA_CHANNELS, length), np.float32)
    summary = np.zeros((count, channels + EXTRA_SUMMARIES), np.float32)
    means = np.zeros(channels, np.float32)
    for window in range(count):
        out = signal[window]
        for channel in range(channels):
            if not gyroscopes[channel]:
                means[channel] = kept[window, channel].mean()
                summary[window, channel] = (means[channel] - offsets[channel]) * gains[channel] / 2
            for step in range(first_turning if gyroscopes[channel] else 0, length):
                out[channel, step] = (kept[window, channel, step] - means[channel]) * gains[channel]
        out[channels, first_turning:] = 1
        if acc >= 0:
            gravity = np.sqrt(means[acc] ** 2 + means[acc + 1] ** 2 + means[acc + 2] ** 2) + 1e-6
            for axis in range(3):
                down = np.float32(means[acc + axis] / gravity)
                for step in range(length):
                    out[channels + 1, step] += down * out[acc + axis, step]
                    if gyro >= 0:
                        out[channels + 2, step] += down * out[gyro + axis, step]
        # A signed root keeps the sway of standing visible beside the swing of running.
        for channel in range(len(out)):
            for step in range(length):
                out[channel, step] = np.copysign(
                    np.sqrt(abs(out[channel, step])), out[channel, step]
                )
        for index in range(EXTRA_SUMMARIES):
            summary[window, channels + index] = shape[index]
    return signal, summary
