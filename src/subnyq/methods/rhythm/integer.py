"""The rhythm classifier in the arithmetic of the C."""

import numpy as np

from subnyq.arrays import Floats, Indices
from subnyq.errors import SubnyqError
from subnyq.integer.arithmetic import CERTAIN, Softmax, saturate
from subnyq.integer.layers import Timing
from subnyq.integer.quantiser import quantise
from subnyq.methods.rhythm.classifier import BEAT_REACH, CHUNK, ENCODER_REACH
from subnyq.methods.rhythm.inputs import CLIP, PREPARE_REACH, STEPS_PER_WINDOW, normalise
from subnyq.pipeline.stages import (
    Classifier,
    CoarseEstimator,
    Decisions,
    Measurements,
    Weights,
)
from subnyq.pipeline.stages.beats import PEAK, PER_LOGIT, QUARTERS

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
        logits, *beats = self.network.outputs
        if beats:
            self.beat_delay = PREPARE_REACH + BEAT_REACH
            self.sign_unit = round(PER_LOGIT / beats[0].quantisation.per_unit * 2**16)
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
        parts = [self._outputs(measurements[at : at + CHUNK + context]) for at in starts]
        logits, *signs = map(np.concatenate, zip(*parts, strict=True))
        levels = measurements.levels[self.past : -self.future].astype(np.int64)
        shares = self.softmax(logits, levels)
        return Decisions((shares / CERTAIN).astype(np.float32), beats=signs[0] if signs else None)

    def _outputs(self, measurements: Measurements) -> list[Indices]:
        """Return logits, and as many windows of signs, up to the last that has them."""
        readable, inner = measurements.readable, slice(PREPARE_REACH, -PREPARE_REACH)
        means = self._sensor.estimate_counts(measurements, self.cells, MEAN_BITS)
        scaled, peaks = normalise(means, measurements.levels, self.unit)
        waveform = saturate(scaled[inner] + self.signal.zero, *self.bounds).reshape(
            -1, self.cells // STEPS_PER_WINDOW
        )
        reached = np.arange(len(self._sensor.levels)) <= measurements.levels[inner, None]
        marks = np.where(reached, self.signal.nearest(1), self.signal.zero)
        mask = np.where(readable[inner, None], self.mask.nearest(1), self.mask.zero)
        signal = np.hstack([waveform, marks.repeat(STEPS_PER_WINDOW, axis=0)])
        logits, *beats = self.network(signal=signal, readable=mask[ENCODER_REACH:])
        if not self.beat_delay:
            return [logits]
        count, zero = QUARTERS * len(logits), self.network.outputs[1].quantisation.zero
        signs = ((beats[0][-count:, :PEAK] - zero) * self.sign_unit + 2**15) >> 16
        own_peaks = peaks[: -self.beat_delay].ravel()[-count:]
        return [logits, np.column_stack([signs, own_peaks]).astype(np.int32)]
