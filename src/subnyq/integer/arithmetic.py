"""Fixed-point steps that every part shares. Shifts round down, as they do in the C."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from subnyq.arrays import Floats, Indices
from subnyq.errors import SubnyqError
from subnyq.pipeline import episode_rule

LOWEST, HIGHEST = -128, 127
CERTAIN = episode_rule.CERTAIN

HALVING_TERMS = 22662, 7574, 1296
"""2^−x = 1 − x(a − x(b − xc)) to within 0.0002 for x from 0 to 1, in units of 2^−15."""


class Quantisation(NamedTuple):
    """How int8 stands for real values: integer = real × per_unit + zero."""

    per_unit: float
    zero: int

    @classmethod
    def covering(cls, low: float, high: float) -> Self:
        low, high = min(low, 0), max(high, 0)
        per_unit = (HIGHEST - LOWEST) / max(high - low, 0.25)
        if per_unit >= 16:  # a whole number costs little here, and makes masks and ±1 exact
            per_unit = int(per_unit)
        return cls(per_unit, round(LOWEST - low * per_unit))

    def nearest(self, real: float) -> int:
        return int(np.clip(np.rint(real * self.per_unit) + self.zero, LOWEST, HIGHEST))


def fixed(real: ArrayLike, bits: int, part: str) -> Indices:
    """Return constants with `bits` binary places, which must fit 32 bits."""
    scaled = np.rint(np.asarray(real, np.float64) * 2.0**bits)
    if not (np.abs(scaled) < 2**31).all():
        raise SubnyqError(f"{part} is out of range for 32-bit arithmetic; train the model again")
    whole: Indices = scaled.astype(np.int64)
    return whole


def saturate(values: Indices, low: int = LOWEST, high: int = HIGHEST) -> Indices:
    return np.minimum(np.maximum(values, low), high)


def rescale(values: Indices, multiplier: Indices | int) -> Indices:
    """Multiply by `multiplier` / 2^32, and round."""
    return (values * multiplier + (1 << 31)) >> 32


def square_root(values: Indices) -> Indices:
    """Round down. Doubles do this exactly for 32-bit values."""
    return np.sqrt(values).astype(np.int64)


def halve(times: Indices) -> Indices:
    """Return `CERTAIN` halved `times` / 2^16 times."""
    first, second, third = HALVING_TERMS
    part = times & 0xFFFF
    slope = first - ((second - (third * part >> 16)) * part >> 16)
    halved: Indices = (CERTAIN - (slope * part >> 16)) >> np.minimum(times >> 16, 16)
    return halved


class Softmax:
    """Turns int8 logits into calibrated probabilities."""

    def __init__(self, calibration: Floats, quantisation: Quantisation) -> None:
        doublings = calibration.astype(np.float64) / np.log(2)
        self.gains = fixed(doublings[:, 0] / quantisation.per_unit, 16, "the calibration")
        self.biases = fixed(doublings[:, 1:], 16, "the calibration")
        # A difference of two scores must fit too.
        fixed(256 * np.abs(self.gains) + 2 * np.abs(self.biases).max(), 0, "the calibration")

    def __call__(self, logits: Indices, levels: Indices) -> Indices:
        """Take (windows, classes) and each window's level. The logits' zero cancels out."""
        scores = logits * self.gains[levels, None] + self.biases[levels]
        odds = halve(scores.max(axis=1, keepdims=True) - scores)
        shares: Indices = odds * CERTAIN // odds.sum(axis=1, keepdims=True)
        return shares
