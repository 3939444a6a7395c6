"""The stopping test of every solver: a lower bound on the optimum, by duality."""

import numpy as np

from subnyq.arrays import Doubles, Flags
from subnyq.jit import compiled
from subnyq.kernels.matrices import Reals

TOLERANCE = 1e-3


@compiled
def lower_bound(misfit: float, overlap: float, peak: float, penalty: float) -> float:
    """A value that no code's objective is below, from any residual r of the signal x.

    `misfit` is ‖r‖², `overlap` is x·r and `peak` is r's largest correlation with an atom. Shrunk
    until no correlation exceeds the penalty, r is a point of the dual problem; this is its value.
    """
    shrink = penalty / max(peak, penalty)
    return shrink * overlap - 0.5 * shrink**2 * misfit


def certified_rows(
    signals: Reals, dictionary: Doubles, codes: Reals, penalty: float, tolerance: float
) -> Flags:
    """Which rows are provably within `tolerance` of their optimum, judged in float64."""
    residuals = signals - codes @ dictionary
    misfits = np.vecdot(residuals, residuals)
    peaks = np.abs(residuals @ dictionary.T).max(axis=1)
    bounds = _lower_bounds(misfits, np.vecdot(signals, residuals), peaks, penalty)
    objectives = 0.5 * misfits + penalty * np.abs(codes).sum(axis=1, dtype=np.float64)
    certified: Flags = objectives <= (1 + tolerance) * bounds
    return certified


@compiled
def _lower_bounds(misfits: Doubles, overlaps: Doubles, peaks: Doubles, penalty: float) -> Doubles:
    rows = range(len(peaks))
    return np.array([lower_bound(misfits[i], overlaps[i], peaks[i], penalty) for i in rows])
