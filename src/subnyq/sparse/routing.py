"""`lasso`: picks the fastest route, and hands what one solver cannot certify to a surer one."""

import numpy as np
from numpy.typing import ArrayLike

from subnyq.arrays import Doubles, Flags
from subnyq.errors import SubnyqError
from subnyq.sparse import active_set, least_distance
from subnyq.sparse.admm import Admm
from subnyq.sparse.checks import as_dictionary, as_matrix, as_positive
from subnyq.sparse.duality import TOLERANCE
from subnyq.sparse.kernels import TILE, Reals, in_threads

PROBES = 3  # rows solved first, to see how dense the codes are
SMALL_BATCH = 2 * TILE  # too few rows to pay for ADMM's inverse
USUAL_STEPS = 30  # of ADMM, with its set-up for each row


def lasso(
    signals: ArrayLike, dictionary: ArrayLike, penalty: float, *, tolerance: float = TOLERANCE
) -> Doubles:
    """Minimise ½‖x − αD‖² + penalty·‖α‖₁ for each row x of `signals`.

    Args:
        signals: Shape (rows, features).
        dictionary: D, of shape (atoms, features). Atoms may have any norm, and may repeat.
        penalty: Any number above zero.
        tolerance: The summed objective ends within this share of its optimum, and each row's
            within ten times it.

    Returns:
        Dense codes (rows, atoms). They are float64, since rounding them to float32 can by itself
        cost more than the tolerance when the penalty is tiny.
    """
    dictionary = as_dictionary(dictionary)
    signals = as_matrix(signals, "signals", columns=dictionary.shape[1])
    if signals.dtype != dictionary.dtype:
        signals, dictionary = signals.astype(np.float64), dictionary.astype(np.float64)
    batch = _Batch(
        signals, dictionary, as_positive(penalty, "penalty"), as_positive(tolerance, "tolerance")
    )
    with np.errstate(
        all="ignore"
    ):  # a solver that overflows certifies nothing; the next takes over
        batch.solve()
    if not np.isfinite(batch.codes).all():
        raise SubnyqError("the codes overflow float64; rescale the signals or the atoms")
    return batch.codes


class _Batch:
    """The rows of one call, and which of them are solved so far."""

    def __init__(self, signals: Reals, dictionary: Reals, penalty: float, tolerance: float) -> None:
        self.signals, self.dictionary = signals, dictionary
        self.penalty, self.tolerance = penalty, tolerance
        self.codes: Doubles = np.empty((len(signals), len(dictionary)))
        self.solved: Flags = np.zeros(len(signals), np.bool_)

    def solve(self) -> None:
        rows, atoms = self.codes.shape
        self._active_set(slice(PROBES))
        if rows > PROBES:
            probed = self.codes[:PROBES][self.solved[:PROBES]]
            coefficients = np.abs(probed[probed != 0])
            active = len(coefficients) / max(1, np.count_nonzero(probed.any(axis=1)))
            # Costs are measured ones, in multiply-adds of a matrix product.
            row_cost = 4 * active**2 * (atoms + 2 * active)
            saving = row_cost - USUAL_STEPS * atoms**2
            if rows > SMALL_BATCH and rows * saving > 1e7 + 15 * atoms**3:
                self._admm(float(coefficients.mean()), most_steps=int(row_cost / atoms**2))
            left = 1 - np.count_nonzero(self.solved) / rows
            in_threads(self._active_set, rows, left * (row_cost + 8 * self.dictionary.size))
        for row in np.flatnonzero(~self.solved):
            self.codes[row] = least_distance.solve(self.signals[row], self.dictionary, self.penalty)

    def _active_set(self, rows: slice) -> None:
        problem = self.signals[rows], self.dictionary, self.penalty, self.tolerance
        active_set.solve(*problem, self.codes[rows], self.solved[rows])

    def _admm(self, typical_code: float, most_steps: int) -> None:
        """Try one tile, and go on to the rest if it took fewer steps than would break even."""
        admm = Admm(self.dictionary, self.penalty, typical_code)

        def solve(rows: slice, least_steps: int) -> int:
            limits = self.tolerance, least_steps, most_steps
            return admm.solve(self.signals[rows], *limits, self.codes[rows], self.solved[rows])

        steps = solve(slice(TILE), 1)
        if np.count_nonzero(self.solved[:TILE]) >= TILE - 1:
            # The trial also tells when stopping tests start to be worth their cost.
            least_steps = max(1, 4 * steps // 5)
            work = steps * len(self.dictionary) ** 2
            in_threads(lambda rows: solve(rows, least_steps), len(self.signals), work)
