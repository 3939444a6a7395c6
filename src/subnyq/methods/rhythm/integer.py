"""The rhythm classifier in the arithmetic of the C."""

import numpy as np

from subnyq.arrays import Floats, Indices
from subnyq.errors import SubnyqError
from subnyq.integer.arithmetic import CERTAIN, Softmax, saturate
from subnyq.integer.layers import Timing
from subnyq.integer.quantiser import quantise
from subnyq.methods.rhythm.classifier import CHUNK, ENCODER_REACH
from subnyq.methods.rhythm.inputs import CLIP, PREPARE_REACH, STEPS_PER_WINDOW, normalise
from subnyq.pipeline.stages import (
    Classifier,
    CoarseEstimator,
    Decisions,
    Measurements,
    Weights,
)

MEAN_BITS = 4
"""Binary places of the coarse estimate, in counts."""

FEWEST_CELLS = 4
"""With fewer, a window's estimate would depend on more than its two neighbours."""


class IntegerRhythmClassifier(Classifier):
    def __init__(
        self, sensor: CoarseEstimator, weights: Weights, cells: int, shortest: int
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
        self.softmax = Softmax(weights["calibration"], logits.quantisation)
        self.past = self.future = PREPARE_REACH + logits.timing.first // STEPS_PER_WINDOW // 2
        self.shortest, self.cells = shortest, cells
        # Rows that are never sent cost next to nothing, so take all that the network reads.
        within = np.flatnonzero(sensor.nominal_rows[:-1] <= cells)
        self.level_alone = sensor.levels[within.max(initial=0)].name
        self._sensor = sensor
        self.signal, self.mask = (self.network.inputs[key].quantisation for key in timings)
        self.unit = round(self.signal.per_unit * 2**32)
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
        means = self._sensor.estimate_counts(measurements, self.cells, MEAN_BITS)
        scaled = normalise(means, measurements.levels, self.unit)[inner] + self.signal.zero
        waveform = saturate(scaled, *self.bounds).reshape(-1, self.cells // STEPS_PER_WINDOW)
        reached = np.arange(len(self._sensor.levels)) <= measurements.levels[inner, None]
        marks = np.where(reached, self.signal.nearest(1), self.signal.zero)
        mask = np.where(readable[inner, None], self.mask.nearest(1), self.mask.zero)
        signal = np.hstack([waveform, marks.repeat(STEPS_PER_WINDOW, axis=0)])
        return self.network(signal=signal, readable=mask[ENCODER_REACH:])[0]
