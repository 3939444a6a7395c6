"""The activity node's classifier, on the kept samples alone."""

import numpy as np

from subnyq.arrays import Floats, Indices
from subnyq.integer.arithmetic import (
    CERTAIN,
    Softmax,
    divide,
    fixed,
    rescale,
    saturate,
    square_root,
)
from subnyq.integer.layers import Timing
from subnyq.integer.quantiser import quantise
from subnyq.io.modalities import ACCELERATION, ROTATION
from subnyq.stages.classifiers.base import Classifier, Decisions
from subnyq.stages.classifiers.motion import EXTRA_CHANNELS, EXTRA_SUMMARIES, Features
from subnyq.stages.measurements import MISSING, Measurements
from subnyq.stages.sensors.bursts import BurstSensor
from subnyq.stages.settings import Weights

MEAN_BITS = 4
"""Binary places of a channel's mean, in counts."""

FEATURE_BITS = 16
LARGEST_FEATURE = 1 << 24
DOWN_BITS = 14
"""Binary places of the unit vector along gravity."""


class IntegerMotionClassifier(Classifier):
    def __init__(self, sensor: BurstSensor, weights: Weights) -> None:
        timings = {"signal": Timing(0, 1), "summary": Timing(), "memory": Timing()}
        self.network = quantise(weights["network.onnx"], timings, {"memory": (-1, 1)})
        self.softmax = Softmax(weights["calibration"], self.network.outputs[0].grid)
        self.code_size = self.network.inputs["memory"].channels
        self._sensor, signal = sensor, sensor.signal
        self.gyroscopes = np.array(signal.gyroscopes)
        self.acceleration, self.rotation = signal.triple(ACCELERATION), signal.triple(ROTATION)
        self.signal, self.summary = (self.network.inputs[key].grid for key in ("signal", "summary"))

        offsets, spreads = weights["scales"].astype(np.float64)
        part, unit = "a channel's scale", signal.resolution / 2**MEAN_BITS
        self.offsets = fixed(offsets / unit, 0, part)
        self.gains = fixed(unit / spreads, FEATURE_BITS + 16, part)
        self.summary_gains = fixed(unit / spreads / 2 * self.summary.per_unit, 24, part)
        self.root_gain = int(fixed(4 * self.signal.per_unit**2, 24 - FEATURE_BITS, part))
        features = Features(signal, weights["scales"])
        self.shapes = []
        """For each level, the end of the summary, which describes the burst."""
        for burst in sensor.bursts:
            _, summary = features(np.zeros((1, len(offsets), burst.samples), np.float32), burst)
            self.shapes.append(list(map(self.summary.nearest, summary[0, -EXTRA_SUMMARIES:])))

    def classify(self, measurements: Measurements, memory: Floats | None = None) -> Decisions:
        count, zero = len(measurements), self.network.inputs["memory"].grid.zero
        probabilities = np.zeros((count, self.network.outputs[0].channels), np.float32)
        # Memories are kept relative to their zero, so that zeros are an empty memory.
        memories = np.zeros((count + 1, self.code_size), np.float32)
        memories[0] = 0 if memory is None else memory
        for at, level in enumerate(measurements.levels):
            if level != MISSING:
                signal, summary = self._features(measurements.values[at], level)
                before = memories[at, None].astype(np.int64) + zero
                logits, after = self.network(signal=signal, summary=summary[None], memory=before)
                probabilities[at] = self.softmax(logits, level[None]) / CERTAIN
                memories[at + 1] = after - zero
        return Decisions(probabilities, memories[1:])

    def _features(self, values: Indices, level: int) -> tuple[Indices, Indices]:
        """Return the signal, (steps, channels), and the summary."""
        sensor, channels = self._sensor, len(self.gyroscopes)
        burst = sensor.bursts[level]
        kept = np.zeros((channels, burst.samples), np.int64)
        read = sensor.masks[level][:, burst.times(sensor.signal.window)]
        kept[read] = values[: sensor.levels[level].rows]
        kept = kept.T << MEAN_BITS
        means = divide(kept.sum(axis=0), burst.samples) * ~self.gyroscopes

        features = np.zeros((burst.samples, channels + EXTRA_CHANNELS), np.int64)
        scaled = (kept - means) * self.gains >> 16
        features[:, :channels] = saturate(scaled, -LARGEST_FEATURE, LARGEST_FEATURE)
        features[burst.samples - burst.gyroscope_samples :, channels] = 1 << FEATURE_BITS
        if self.acceleration >= 0:
            down = _direction(means[self.acceleration : self.acceleration + 3])
            for column, start in enumerate((self.acceleration, self.rotation), channels + 1):
                if start >= 0:
                    features[:, column] = features[:, start : start + 3] @ down >> DOWN_BITS
        twice = square_root(np.minimum(np.abs(features) * self.root_gain >> 24, 1 << 18))
        signal = saturate(np.sign(features) * ((twice + 1) >> 1) + self.signal.zero)

        posture = rescale((means - self.offsets) << 8, self.summary_gains) * ~self.gyroscopes
        return signal, np.concatenate([saturate(posture + self.summary.zero), self.shapes[level]])


def _direction(vector: Indices) -> Indices:
    # Fifteen bits each keep the sum of squares within 32.
    vector = divide(vector, 1 << max(0, int(np.abs(vector).max()).bit_length() - 15))
    return divide(vector << DOWN_BITS, max(1, int(square_root(vector @ vector))))
