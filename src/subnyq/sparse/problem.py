"""The lasso and its variants in the one form that the solvers take."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from subnyq.arrays import Doubles
from subnyq.errors import SubnyqError
from subnyq.kernels.matrices import Reals
from subnyq.sparse.checks import as_reals


class Problem(NamedTuple):
    """Minimise ½‖x − αD‖² + penalty·‖α‖₁ + ½ Σ ridgeⱼ·αⱼ², perhaps with α ≥ 0."""

    dictionary: Reals
    penalty: float
    ridges: Doubles = np.empty(0)  # one an atom, or none
    positive: bool = False

    def lengthened(self, signals: Reals) -> tuple[Reals, Problem]:
        """Return the same problem without ridges: each becomes a feature that only its atom has."""
        if not len(self.ridges):
            return signals, self
        dictionary = np.hstack([self.dictionary, np.diag(np.sqrt(self.ridges))])
        padding = np.zeros((*signals.shape[:-1], len(dictionary)))
        plain = Problem(dictionary, self.penalty, positive=self.positive)
        return np.concatenate([signals, padding], axis=-1), plain


def as_weights(values: ArrayLike, problem: Problem) -> Doubles:
    atoms = len(problem.dictionary)
    if np.asarray(values, object).shape != (atoms,):
        raise SubnyqError(f"weights must hold one number for each of the {atoms} atoms")
    column = np.asarray(values, object)[:, None].tolist()
    weights: Doubles = as_reals(column, "weights", 1)[:, 0].astype(np.float64)
    if (is_bad := ~np.isfinite(weights) | (weights < 0)).any():
        raise SubnyqError(f"weight {is_bad.argmax()} must be a finite number of 0 or more")
    if problem.positive and not weights.all():
        raise SubnyqError("with positive=True no weight may be 0; give a small one")
    return weights
