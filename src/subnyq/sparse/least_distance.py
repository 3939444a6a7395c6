"""The lasso as a least-distance problem: slow, but exact where the Gram matrix is too coarse."""

from contextlib import suppress

import numpy as np

from subnyq.arrays import Doubles
from subnyq.errors import SubnyqError
from subnyq.kernels.matrices import Reals
from subnyq.sparse.duality import TOLERANCE, lower_bound
from subnyq.sparse.problem import Problem

# Relative penalties below this are near the rounding of the correlations they are compared with.
FAINT = 1e-10
ROUNDING = 1e-13  # of a correlation, relative to the terms that it sums
ATTEMPTS = 5


def solve(signal: Reals, problem: Problem, tolerance: float = TOLERANCE) -> Doubles:
    """The code (atoms,) of one signal (features,), exact up to rounding."""
    signal, (dictionary, penalty, _, positive) = problem.lengthened(signal)
    signal_scale, atom_scale = float(np.abs(signal).max()), float(np.abs(dictionary).max())
    if signal_scale == 0 or atom_scale == 0:
        return np.zeros(len(dictionary))
    target, atoms = signal / np.float64(signal_scale), dictionary / np.float64(atom_scale)
    penalty = penalty / signal_scale / atom_scale

    # A code of either sign is a non-negative one on the atoms and their opposites.
    atoms = atoms if positive else np.vstack([atoms, -atoms])

    # A faint penalty only chooses among equally good fits, and a larger one can show the choice.
    penalties = [penalty, FAINT] if penalty < FAINT else [penalty]
    code = min(
        (_checked_code(target, atoms, each, tolerance) for each in penalties),
        key=lambda code: _objective(target - code @ atoms, code, penalty),
    )
    code = (code if positive else np.subtract(*np.split(code, 2))) * signal_scale / atom_scale
    if not np.isfinite(code).all():
        raise SubnyqError("the codes overflow float64; rescale the signals or the atoms")
    return code


def _objective(residual: Doubles, code: Doubles, penalty: float) -> float:
    return float(0.5 * residual @ residual + penalty * np.abs(code).sum())


def _checked_code(signal: Doubles, atoms: Doubles, penalty: float, tolerance: float) -> Doubles:
    """Solve until the duality gap, less what rounding accounts for, meets the tolerance."""
    norms = np.linalg.norm(atoms, axis=1)
    random, nudged = np.random.default_rng(0), atoms
    for _ in range(ATTEMPTS):
        with suppress(RuntimeError):  # SciPy's way to say that it ran out of steps
            code = _project(signal, nudged, penalty)
            residual = signal - code @ atoms
            size = np.linalg.norm(signal) + np.abs(code) @ norms
            peak = (atoms @ residual - ROUNDING * size * norms).max()
            bound = lower_bound(float(residual @ residual), float(signal @ residual), peak, penalty)
            if _objective(residual, code, penalty) <= (1 + tolerance) * bound + ROUNDING * size**2:
                return code
        # Exact ties between atoms can derail the method, and the slightest nudge breaks them.
        nudged = atoms * (1 + ROUNDING * random.uniform(-1, 1, atoms.shape))
    raise SubnyqError(
        "rounding keeps lasso from converging; raise the penalty or drop near-copies of atoms"
    )


def _project(signal: Doubles, atoms: Doubles, penalty: float) -> Doubles:
    """Find the residual: the point nearest the signal whose correlations are at most the penalty.

    Lawson and Hanson reduce this to non-negative least squares, which ends in finitely many
    orthogonal steps. The multipliers of the constraints are the code.
    """
    from scipy.optimize import nnls  # slow to import, and seldom needed

    excess = atoms @ signal - penalty
    if excess.max() <= 0:
        return np.zeros(len(atoms))
    system = np.vstack([-atoms.T, excess])
    multipliers, _ = nnls(system, np.r_[np.zeros(len(signal)), 1], maxiter=100 * len(excess))
    code: Doubles = multipliers / (1 - excess @ multipliers)
    return code
