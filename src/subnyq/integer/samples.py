"""Samples as a node gets them: whole counts of the signal's resolution."""

import numpy as np

from subnyq.arrays import Floats, Indices
from subnyq.integer.arithmetic import rescale
from subnyq.pipeline.measurements import FULL_SCALE
from subnyq.pipeline.settings import Signal

GAIN_BITS = 24
"""Binary places of an ADC's gain, which is in counts a step."""

UNIT_GAIN = 1 << GAIN_BITS

ADC_BITS = 24


def from_adc(readings: Indices, gain: int, signal: Signal) -> Floats:
    """Return what the C sensor makes of ADC readings, in physical units, NaN where invalid."""
    valid = np.abs(readings) < 1 << (ADC_BITS - 1)
    shifted = readings * valid << (32 - GAIN_BITS)
    valid &= rescale(np.abs(shifted), gain) <= FULL_SCALE
    return np.where(valid, rescale(shifted, gain) * signal.resolution, np.nan).astype(np.float32)
