"""The rhythm classifier, from a sensor's quantised rows to probabilities."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from subnyq.arrays import Flags, Floats, Indices
from subnyq.errors import SubnyqError
from subnyq.integer.arithmetic import CERTAIN, Softmax, rescale, saturate
from subnyq.integer.layers import Timing
from subnyq.integer.quantiser import quantise
from subnyq.stages.classifiers.base import Classifier, Decisions
from subnyq.stages.classifiers.rhythm import (
    CHUNK,
    CLIP,
    ENCODER_REACH,
    PREPARE_REACH,
    SCALE_REACH,
    STEPS_PER_WINDOW,
    RhythmSettings,
)
from subnyq.stages.measurements import DEAD, STEPS, Measurements
from subnyq.stages.sensors.nested_sums import NestedSumsSensor
from subnyq.stages.settings import Weights

MEAN_BITS = 4
"""Binary places of the coarse estimate, in counts."""

FEWEST_CELLS = 4
"""With fewer, a window's estimate would depend on more than its two neighbours."""


class IntegerRhythmClassifier(Classifier):
    def __init__(
        self, settings: RhythmSettings, sensor: NestedSumsSensor, weights: Weights
    ) -> None:
        if sensor.levels[0].rows < FEWEST_CELLS:
            raise SubnyqError(
                f"the sensor's level {sensor.levels[0].name} has no integer form; "
                f"train with sensor.levels that start at {FEWEST_CELLS} or more"
            )
        timings = {
            "signal": Timing(0, 1),
            "readable": Timing(ENCODER_REACH * STEPS_PER_WINDOW, STEPS_PER_WINDOW),
        }
        self.network = quantise(weights["network.onnx"], timings)
        (logits,) = self.network.outputs
        self.softmax = Softmax(weights["calibration"], logits.grid)
        self.past = self.future = PREPARE_REACH + logits.timing.first // STEPS_PER_WINDOW // 2
        self.shortest, self.cells = settings.shortest, settings.cells
        self._sensor = sensor
        self.signal, self.mask = (self.network.inputs[key].grid for key in timings)
        self.unit = round(self.signal.per_unit * 2**32)
        self.share = round(2**32 / (self.cells // 2 + 1))
        self.bounds = self.signal.nearest(-CLIP), self.signal.nearest(CLIP)

    def classify(self, measurements: Measurements, memory: Floats | None = None) -> Decisions:
        context = self.past + self.future
        starts = range(0, len(measurements) - context, CHUNK)
        logits = [self._logits(measurements[at : at + CHUNK + context]) for at in starts]
        levels = measurements.levels[self.past : -self.future].astype(np.int64)
        shares = self.softmax(np.concatenate(logits), levels)
        return Decisions((shares / CERTAIN).astype(np.float32))

    def _logits(self, measurements: Measurements) -> Indices:
        readable, inner = measurements.readable, slice(PREPARE_REACH, -PREPARE_REACH)
        detail = self._remove_baseline(self._estimate(measurements), readable)
        waveform = self._normalise(detail, readable)[inner].reshape(
            -1, self.cells // STEPS_PER_WINDOW
        )
        reached = np.arange(len(self._sensor.levels)) <= measurements.levels[inner, None]
        marks = np.where(reached, self.signal.nearest(1), self.signal.zero)
        mask = np.where(readable[inner, None], self.mask.nearest(1), self.mask.zero)
        signal = np.hstack([waveform, marks.repeat(STEPS_PER_WINDOW, axis=0)])
        return self.network(signal=signal, readable=mask[ENCODER_REACH:])[0]

    def _estimate(self, measurements: Measurements) -> Indices:
        """Return each cell's mean, (windows, cells)."""
        sensor = self._sensor
        steps = STEPS[np.minimum(measurements.exponents[:, None] + sensor.offsets, DEAD)]
        rows = measurements.values.astype(np.int64) * steps << MEAN_BITS
        held, cells = sensor.rows_by_level[measurements.levels, None], sensor.levels[0].rows
        means: Indices = rows[:, :cells] * cells // sensor.signal.window * (held > 0)
        while cells < self.cells:
            padded = _with_neighbours(means, measurements.readable, means[:, :1], means[:, -1:])
            slopes = (padded[:, :-2] - padded[:, 2:]) >> 3
            if cells < sensor.width:
                sent = rows[:, cells : 2 * cells] * cells // sensor.signal.window
                slopes = np.where(held > cells, sent, slopes)
            means = np.stack([means + slopes, means - slopes], axis=2).reshape(len(means), -1)
            cells *= 2
        return means

    def _remove_baseline(self, means: Indices, readable: Flags) -> Indices:
        half = self.cells // 4
        mirrored = means[:, half:0:-1], means[:, -2 : -2 - half : -1]
        padded = _with_neighbours(means, readable, *mirrored)
        totals = sliding_window_view(padded, 2 * half + 1, axis=1).sum(axis=2)
        return (means - rescale(totals, self.share)) * readable[:, None]

    def _normalise(self, detail: Indices, readable: Flags) -> Indices:
        near = np.ones(2 * SCALE_REACH + 1, np.int64)
        peaks = np.convolve(np.abs(detail).max(axis=1), near, "same")
        gains = np.convolve(readable, near, "same") * self.unit // np.maximum(peaks, 1)
        return saturate(rescale(detail, gains[:, None]) + self.signal.zero, *self.bounds)


def _with_neighbours(means: Indices, readable: Flags, left: Indices, right: Indices) -> Indices:
    """Extend each window into its neighbours, or by `left` and `right` where they are missing."""
    reach, joins = left.shape[1], (readable[:-1] & readable[1:])[:, None]
    padded = np.hstack([left, means, right])
    padded[1:, :reach] = np.where(joins, means[:-1, -reach:], left[1:])
    padded[:-1, -reach:] = np.where(joins, means[1:, :reach], right[:-1])
    return padded
