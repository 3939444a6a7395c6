"""A convolutional network that labels each window from the coarse estimate around it."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from subnyq.arrays import Floats, Integers
from subnyq.jit import compiled
from subnyq.stages.classifiers.base import Classifier, ClassifierSettings, Decisions, calibrate
from subnyq.stages.measurements import MISSING, Measurements
from subnyq.stages.network import Network, in_threads
from subnyq.stages.sensors.base import Sensor
from subnyq.stages.sensors.nested_sums import NestedSumsSensor
from subnyq.stages.settings import Share, Weights

STEPS_PER_WINDOW = 32
"""Time steps of the network's input. The cells within a step are its channels."""

ENCODER_REACH = 4
"""Windows on each side that the convolutions see."""

SCALE_REACH = 2
"""Windows on each side whose peaks set the gain."""

PREPARE_REACH = SCALE_REACH + 1
"""Removing the baseline looks into one window more."""

CLIP = 3.0

CHUNK = 512
"""Windows a call, so that the activations stay in the cache."""


class RhythmSettings(ClassifierSettings):
    needs: ClassVar = {"sensor": ("nested-sums",)}
    learns_unreadable: ClassVar = True

    kind: Literal["rhythm"]
    cells: Literal[32, 64, 128, 256, 512, 1024] = 64
    width: int = Field(default=64, ge=4, le=512)
    pooling: int = Field(default=12, ge=2, le=100)
    shortest: int = Field(default=9, ge=1)
    updates: int = Field(default=2000, ge=1)
    learning_rate: float = Field(default=0.008, gt=0)
    stretch: float = Field(default=1.25, ge=1, le=2)
    flip: bool = True
    splice: Share = 0.15
    noise: Share = 0.35
    retime: Share = 0
    prevalence: float = Field(default=0, ge=0, lt=1)

    @property
    def context(self) -> int:
        return PREPARE_REACH + ENCODER_REACH + self.pooling

    def build(self, sensor: Sensor, weights: Weights) -> "RhythmClassifier":
        assert isinstance(sensor, NestedSumsSensor)
        return RhythmClassifier(self, sensor, weights)


class RhythmClassifier(Classifier):
    def __init__(
        self, settings: RhythmSettings, sensor: NestedSumsSensor, weights: Weights
    ) -> None:
        self.past = self.future = settings.context
        self.shortest = settings.shortest
        self._cells = settings.cells
        self._sensor = sensor
        self._network = Network(weights["network.onnx"])
        self._calibration = weights["calibration"]

    def logits(self, measurements: Measurements) -> Floats:
        span = CHUNK + self.past + self.future
        starts = range(0, len(measurements) - self.past - self.future, CHUNK)
        return np.concatenate(
            in_threads(lambda at: self._run(measurements[at : at + span]), starts)
        )

    def classify(self, measurements: Measurements, memory: Floats | None = None) -> Decisions:
        levels = measurements.levels[self.past : -self.future]
        return Decisions(calibrate(self.logits(measurements), self._calibration[levels]))

    def _run(self, measurements: Measurements) -> Floats:
        trim = PREPARE_REACH * STEPS_PER_WINDOW
        signal = prepare(self._sensor, measurements, self._cells)[:, trim:-trim]
        edge = PREPARE_REACH + ENCODER_REACH
        readable = measurements.readable[edge:-edge].astype(np.float32)
        logits = self._network(signal=signal[None, :, None], readable=readable[None, None, None])
        return logits[0, :, 0].T


def prepare(sensor: NestedSumsSensor, measurements: Measurements, cells: int) -> Floats:
    """Return the network's input, (channels, steps), for training and for running.

    The first channels hold the coarse estimate, without its baseline and scaled by the nearby
    peaks. The others mark, for each level, where the measurements reach it.
    """
    estimate = sensor.estimate(measurements, cells)
    return _normalise(estimate, measurements.levels, len(sensor.levels))


@compiled
def _normalise(estimate: Floats, levels: Integers, level_count: int) -> Floats:
    count, cells = estimate.shape
    detail, peaks = _remove_baseline(estimate, levels)
    phases = cells // STEPS_PER_WINDOW
    signal = np.zeros((phases + level_count, count, STEPS_PER_WINDOW), np.float32)
    for window in range(count):
        if levels[window] == MISSING:
            continue
        total, used = np.float32(1e-12), 0
        for other in range(max(0, window - SCALE_REACH), min(count, window + SCALE_REACH + 1)):
            total += peaks[other]
            used += levels[other] != MISSING
        gain = np.float32(used / total)
        for phase in range(phases):
            for step in range(STEPS_PER_WINDOW):
                value = detail[window, step * phases + phase] * gain
                signal[phase, window, step] = min(max(value, -CLIP), CLIP)
        signal[phases : phases + levels[window] + 1, window] = 1
    return signal.reshape(len(signal), -1)


@compiled
def _remove_baseline(estimate: Floats, levels: Integers) -> tuple[Floats, Floats]:
    """Subtract a moving average half a window long, and find each window's peak."""
    count, cells = estimate.shape
    half = cells // 4
    detail = np.zeros_like(estimate)
    peaks = np.zeros(count, np.float32)
    padded = np.empty(cells + 2 * half, np.float64)
    share = 1 / (2 * half + 1)
    for window in range(count):
        if levels[window] == MISSING:
            continue
        own = estimate[window]
        joins_left = window > 0 and levels[window - 1] != MISSING
        joins_right = window + 1 < count and levels[window + 1] != MISSING
        for cell in range(half):
            before = estimate[window - 1, cells - half + cell] if joins_left else own[half - cell]
            after = estimate[window + 1, cell] if joins_right else own[cells - 2 - cell]
            padded[cell], padded[half + cells + cell] = before, after
        for cell in range(cells):
            padded[half + cell] = own[cell]
        total = padded[: 2 * half].sum()
        peak = 0.0
        for cell in range(cells):
            total += padded[cell + 2 * half]
            value = own[cell] - total * share
            total -= padded[cell]
            detail[window, cell] = value
            peak = max(peak, abs(value))
        peaks[window] = peak
    return detail, peaks
