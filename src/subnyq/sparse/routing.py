"""`lasso`: picks the fastest route, and hands what one solver cannot certify to a surer one."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from subnyq.arrays import Doubles, Flags
from subnyq.kernels.matrices import TILE, Reals
from subnyq.sparse import active_set, admm, least_distance
from subnyq.sparse.checks import as_dictionary, as_matrix, as_positive
from subnyq.sparse.duality import TOLERANCE
from subnyq.threads import in_threads

PROBES = 3  # rows solved first, to see how dense the codes are

# ADMM's threshold, as a multiple of the typical coefficient, and its over-relaxation. The first
# pair suits most problems; the second is faster on well-conditioned ones.
SETTINGS = [(1.35, 1.8), (0.45, 1.5)]
FEWEST_STEPS = 12  # that ADMM must be able to afford, for a trial to be worth while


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
    return batch.codes


class _Batch:
    """The rows of one call, and which of them are solved so far."""

    def __init__(self, signals: Reals, dictionary: Reals, penalty: float, tolerance: float) -> None:
        self.signals, self.dictionary = signals, dictionary
        self.penalty, self.tolerance = penalty, tolerance
        self.codes: Doubles = np.empty((len(signals), len(dictionary)))
        self.solved: Flags = np.zeros(len(signals), np.bool_)

    def solve(self) -> None:
        self._active_set(slice(PROBES))
        if len(self.signals) > PROBES:
            probed = self.codes[:PROBES][self.solved[:PROBES]]
            coefficients = np.abs(probed[probed != 0])
            active = len(coefficients) / max(1, int(probed.any(axis=1).sum()))
            # Costs are fitted to timings, and counted in multiply-adds of a matrix product.
            row_cost = active * (4 * active * (len(self.dictionary) + 2 * active) + 5_000)
            if active:
                self._admm(float(coefficients.mean()), row_cost)
            if left := np.count_nonzero(~self.solved):
                in_threads(
                    self._active_set,
                    len(self.signals),
                    left * (row_cost + 4 * self.dictionary.size),
                    TILE,
                )
        for row in np.flatnonzero(~self.solved):
            problem = self.signals[row], self.dictionary, self.penalty, self.tolerance
            self.codes[row] = least_distance.solve(*problem)

    def _active_set(self, rows: slice) -> None:
        problem = self.signals[rows], self.dictionary, self.penalty, self.tolerance
        active_set.solve(*problem, self.codes[rows], self.solved[rows])

    def _admm(self, typical_code: float, active_set_cost: float) -> None:
        """Try ADMM on one tile, and go on to the rest if it beats the active set's cost a row."""
        rows, shape = len(self.signals), self.dictionary.shape
        step_cost = admm.step_cost(*shape)
        set_up_cost = 1e7 + 20 * min(shape) ** 3 + 200 * step_cost
        affordable = int((active_set_cost - set_up_cost / rows) / step_cost)
        if affordable < FEWEST_STEPS:
            return

        def solve(splitting: admm.Splitting, checks: tuple[int, int, int], part: slice) -> int:
            outputs = self.codes[part], self.solved[part]
            return admm.solve(self.signals[part], splitting, self.tolerance, checks, *outputs)

        best, steps = None, affordable
        for threshold, relaxation in SETTINGS:
            splitting = admm.split(
                self.dictionary, self.penalty, threshold * typical_code, relaxation
            )
            taken = solve(splitting, (2, steps, 2), slice(TILE))
            if np.count_nonzero(~self.solved[:TILE]) <= 1:
                best, steps = splitting, max(taken, 3)
            if rows * steps * step_cost < 2 * set_up_cost:
                break  # too little work is left for another trial to pay
        if best:
            # The trial also tells when stopping tests start to be worth their cost.
            checks = 4 * steps // 5, affordable, 1 + steps // 10
            in_threads(
                partial(solve, best, checks),
                rows,
                rows * (steps * step_cost + 4 * self.dictionary.size),
                TILE,
            )
