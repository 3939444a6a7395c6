"""The outputs of the beat head, for each quarter window."""

import numpy as np

from subnyq.arrays import Floats, Indices, Integers
from subnyq.jit import compiled
from subnyq.pipeline.stages import beats
from subnyq.pipeline.stages.beats import PEAK, PER_LOGIT, SIGNS
from subnyq.pipeline.stages.linear import ESTIMATE_BITS

QUARTERS, NOISE, VENTRICULAR_RHYTHM = beats.QUARTERS, beats.NOISE, beats.VENTRICULAR_RHYTHM
BEAT = slice(beats.BEAT, beats.VENTRICULAR_BEAT)
VENTRICULAR_BEAT = slice(beats.VENTRICULAR_BEAT, VENTRICULAR_RHYTHM)

OUTPUTS = PEAK + 2
ATRIAL_BEAT = slice(PEAK, OUTPUTS)
"""Learned only so that the shared layers tell early beats from AF."""


@compiled
def as_signs(outputs: Floats, peaks: Indices, first: int) -> Integers:
    """Join the head's outputs to the peaks of the windows from `first` on."""
    signs = np.empty((len(outputs), SIGNS), np.int32)
    for row in range(len(outputs)):
        for column in range(PEAK):
            signs[row, column] = np.rint(outputs[row, column] * np.float32(PER_LOGIT))
        signs[row, PEAK] = peaks[first + row // QUARTERS, row % QUARTERS] >> ESTIMATE_BITS - 4
    return signs
