"""The stopping test of every solver: a proof, by duality, that a code is near the optimum."""

import numpy as np

from subnyq.arrays import Flags
from subnyq.sparse.kernels import Reals, compiled, inlined

TOLERANCE = 1e-3
DOUBLE_ROUNDING = float(np.finfo(np.float64).eps)


@inlined
def is_certified(
    misfit: float,
    size: float,
    alignment: float,
    peak: float,
    penalty: float,
    tolerance: float,
    rounding: float,
) -> bool:
    """Whether the objective of a code α is provably within `tolerance` of the optimum.

    With residual r and correlations c = r Dᵀ: `misfit` is ‖r‖², `size` is ‖α‖₁, `alignment` is
    α·c and `peak` is max |c|. The residual, shrunk until no correlation exceeds the penalty, is a
    dual point, and its value is a lower bound. `rounding` is added to the gap between the two.
    """
    shrink = penalty / max(peak, penalty)
    objective = 0.5 * misfit + penalty * size
    gap = 0.5 * (1 - shrink) ** 2 * misfit + penalty * size - shrink * alignment
    return gap + rounding <= tolerance * (objective - gap)


def certified_rows(
    signals: Reals, dictionary: Reals, codes: Reals, penalty: float, tolerance: float
) -> Flags:
    """Apply the stopping test to each row, in float64 and from the true residuals."""
    atoms, codes = dictionary.astype(np.float64), codes.astype(np.float64)
    residuals = signals - codes @ atoms
    return _certified_rows(residuals, residuals @ atoms.T, codes, penalty, tolerance)


@compiled
def _certified_rows(
    residuals: Reals, correlations: Reals, codes: Reals, penalty: float, tolerance: float
) -> Flags:
    certified = np.empty(len(codes), np.bool_)
    for row, code in enumerate(codes):
        misfit, size = (residuals[row] ** 2).sum(), np.abs(code).sum()
        alignment, peak = (code * correlations[row]).sum(), np.abs(correlations[row]).max()
        certified[row] = is_certified(misfit, size, alignment, peak, penalty, tolerance, 0.0)
    return certified
