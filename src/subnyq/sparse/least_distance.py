"""The lasso as a least-distance problem: slow, but exact where the Gram matrix is too coarse."""

import numpy as np

from subnyq.arrays import Doubles
from subnyq.errors import SubnyqError
from subnyq.sparse.kernels import Reals

# Relative penalties below this are near the rounding of the correlations they are compared with.
FAINT = 1e-10


def solve(signal: Reals, dictionary: Reals, penalty: float) -> Doubles:
    """The code (atoms,) of one signal (features,), exact up to rounding."""
    signal_scale, atom_scale = float(np.abs(signal).max()), float(np.abs(dictionary).max())
    if signal_scale == 0 or atom_scale == 0:
        return np.zeros(len(dictionary))
    target, atoms = signal / np.float64(signal_scale), dictionary / np.float64(atom_scale)
    penalty = penalty / signal_scale / atom_scale

    def objective(code: Doubles) -> float:
        return float(0.5 * np.sum((target - code @ atoms) ** 2) + penalty * np.abs(code).sum())

    # A faint penalty only chooses among equally good fits, and a larger one can show the choice.
    penalties = [penalty, FAINT] if penalty < FAINT else [penalty]
    code = min((_project(target, atoms, each) for each in penalties), key=objective)
    return code * signal_scale / atom_scale


def _project(signal: Doubles, atoms: Doubles, penalty: float) -> Doubles:
    """Find the residual: the point nearest the signal whose correlations are within ±penalty.

    Lawson and Hanson reduce this to non-negative least squares, which ends in finitely many
    orthogonal steps. The multipliers of the two sets of constraints are the code's two signs.
    """
    from scipy.optimize import nnls  # slow to import, and seldom needed

    correlations = atoms @ signal
    if np.abs(correlations).max() <= penalty:
        return np.zeros(len(atoms))
    excess = np.concatenate([correlations, -correlations]) - penalty
    system = np.vstack([np.hstack([-atoms.T, atoms.T]), excess])
    try:
        multipliers, _ = nnls(system, np.r_[np.zeros(len(signal)), 1], maxiter=100 * len(excess))
    except RuntimeError as error:
        raise SubnyqError(
            "rounding keeps lasso from converging; raise the penalty or drop near-copies of atoms"
        ) from error
    positive, negative = np.split(multipliers, 2)
    code: Doubles = (positive - negative) / (1 - excess @ multipliers)
    return code
