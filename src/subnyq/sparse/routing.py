"""`lasso`: picks the fastest route, and hands what one solver cannot certify to a surer one."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from subnyq.arrays import Doubles, Flags
from subnyq.kernels.matrices import TILE, Reals, serial_blas
from subnyq.sparse import active_set, admm, descent, least_distance
from subnyq.sparse.checks import (
    as_non_negative,
    as_positive,
    as_signals_and_dictionary,
    check_finite,
)
from subnyq.sparse.correlation import PRECISIONS, Prepared, prepare, unprepared
from subnyq.sparse.duality import TOLERANCE
from subnyq.sparse.problem import Problem, as_weights
from subnyq.sparse.splitting import Splitter, Splitting, rank, step_cost
from subnyq.threads import in_threads

SINGLE, DOUBLE = np.dtype(np.float32), np.dtype(np.float64)

PROBES = 3  # rows solved first, to see how dense the codes are
FEW_ROWS = 64  # of which one is enough, as it is solved without the Gram matrix

# ADMM's threshold, as a multiple of the typical coefficient, and its over-relaxation. The first
# pair suits most problems; the second is faster on well-conditioned ones.
SETTINGS = [(1.35, 1.8), (0.45, 1.5)]
SLOW_STEPS = 30  # that show a problem not to be well conditioned
FEWEST_ATOMS = 12  # in a code, for a trial of coordinate descent to be worth while
FEWEST_STEPS = 12  # that ADMM must be able to afford, for a trial to be worth while


def lasso(
    signals: ArrayLike,
    dictionary: ArrayLike,
    penalty: float,
    *,
    ridge: float = 0,
    positive: bool = False,
    weights: ArrayLike | None = None,
    tolerance: float = TOLERANCE,
) -> Doubles:
    """Minimise ½‖x − αD‖² + penalty·‖α‖₁ for each row x of `signals`.

    Args:
        signals: Shape (rows, features).
        dictionary: D, of shape (atoms, features). Atoms may have any norm, and may repeat.
        penalty: Any number above zero.
        ridge: Adds ½·ridge·‖α‖², which makes it the elastic net.
        positive: Keep every coefficient at zero or above.
        weights: One an atom, which multiplies its penalty. 0 leaves an atom free of it.
        tolerance: The summed objective ends within this share of its optimum, and each row's
            within ten times it.

    Returns:
        Dense codes (rows, atoms). They are float64, since rounding them to float32 can by itself
        cost more than the tolerance when the penalty is tiny.
    """
    signals, dictionary = as_signals_and_dictionary(signals, dictionary)
    ridges = np.full(len(dictionary) * (as_non_negative(ridge, "ridge") > 0), float(ridge))
    problem = Problem(dictionary, as_positive(penalty, "penalty"), ridges, bool(positive))
    tolerance = as_positive(tolerance, "tolerance")
    # A solver that overflows certifies nothing, and the next takes over.
    with np.errstate(all="ignore"):
        if weights is None:
            return _Batch(signals, problem, tolerance).solve()
        check_finite(dictionary, "dictionary")
        check_finite(signals, "signals")
        return _weighted(signals, problem, as_weights(weights, problem), tolerance)


def _weighted(signals: Reals, problem: Problem, weights: Doubles, tolerance: float) -> Doubles:
    """A weight is a shorter atom. Free atoms are projected out, and fitted to what is left."""
    if weights.all():
        ridges = problem.ridges / weights[: len(problem.ridges)] ** 2
        scaled = problem._replace(dictionary=problem.dictionary / weights[:, None], ridges=ridges)
        return _Batch(signals.astype(np.float64, copy=False), scaled, tolerance).solve() / weights
    signals, plain = problem.lengthened(signals)
    is_free, atoms = weights == 0, plain.dictionary.astype(np.float64)
    free, others = atoms[is_free], atoms[~is_free]
    fit, codes = np.linalg.pinv(free), np.zeros((len(signals), len(atoms)))
    if len(others):
        rest = plain._replace(dictionary=others - others @ fit @ free)
        left = signals - signals @ fit @ free
        codes[:, ~is_free] = _weighted(left, rest, weights[~is_free], tolerance)
    codes[:, is_free] = (signals - codes @ atoms) @ fit
    return codes


class _Batch:
    """The rows of one call, and which of them are solved so far."""

    def __init__(self, signals: Reals, problem: Problem, tolerance: float) -> None:
        self.signals, self.problem, self.tolerance = signals, problem, tolerance
        self.dictionary = problem.dictionary
        self._precisions = (SINGLE, DOUBLE) if signals.dtype == SINGLE else (DOUBLE,)
        self.codes: Doubles = np.empty((len(signals), len(self.dictionary)))
        self.solved: Flags = np.zeros(len(signals), np.bool_)

    def solve(self) -> Doubles:
        rows = len(self.signals)
        probes = min(rows, PROBES if rows > FEW_ROWS else 1)
        for dtype in self._precisions:
            self._active_set(unprepared(dtype), slice(probes))
            if probes == np.count_nonzero(self.solved[:probes]):
                break
        if rows > probes:
            probed = self.codes[:probes][self.solved[:probes]]
            coefficients = np.abs(probed[probed != 0])
            active = len(coefficients) / max(1, int(probed.any(axis=1).sum()))
            # Costs are fitted to timings, and counted in multiply-adds of a matrix product.
            row_cost = active * (4 * active * (len(self.dictionary) + 2 * active) + 5_000)
            if active:
                self._iterate(float(coefficients.mean()), row_cost, active)
            for dtype in self._precisions:
                if left := int(np.count_nonzero(~self.solved)):
                    prepared = self._prepare(left, active, dtype)
                    work = left * (row_cost + 4 * self.dictionary.size)
                    in_threads(partial(self._active_set, prepared), rows, work, TILE)
        if not rows or np.count_nonzero(self.solved) < rows:
            # No route certifies a row with a value that isn't finite, so these passes can wait.
            check_finite(self.dictionary, "dictionary")
            check_finite(self.signals, "signals")
            for row in np.flatnonzero(~self.solved):
                self.codes[row] = least_distance.solve(
                    self.signals[row], self.problem, self.tolerance
                )
        return self.codes

    def _active_set(self, prepared: Prepared, rows: slice) -> None:
        limits = PRECISIONS[prepared.gram.itemsize], self.tolerance
        outputs = self.codes[rows], self.solved[rows]
        active_set.solve(self.signals[rows], self.problem, prepared, *limits, *outputs)

    def _prepare(self, rows: int, atoms_used: float, dtype: np.dtype[Any]) -> Prepared:
        prepared = prepare(self.dictionary, rows, atoms_used, dtype)
        if len(prepared.gram) and len(self.problem.ridges):
            prepared.gram[np.diag_indices(len(prepared.gram))] += self.problem.ridges
        return prepared

    def _iterate(self, typical_code: float, active_set_cost: float, active: float) -> None:
        """Try descent and ADMM on one tile. Go on with the cheaper, if it beats the active set."""
        rows, cost = len(self.signals), np.inf

        def descend(part: slice, is_trial: bool = False) -> float:
            limits = self.tolerance, active_set_cost * (1 if is_trial else 2), is_trial
            outputs = self.codes[part], self.solved[part]
            return descent.solve(self.signals[part], self.problem, prepared, *limits, *outputs)

        # Sparse codes leave the active set little to lose, and dense ones converge slowly.
        is_promising = FEWEST_ATOMS <= active <= len(self.dictionary) / 4
        if is_promising and len((prepared := self._prepare(rows, active, SINGLE)).gram):
            cost = descend(slice(TILE), is_trial=True)
        is_done = self._admm(typical_code, min(cost, active_set_cost))
        if not is_done and cost < 0.8 * active_set_cost:
            work = rows * (cost + self.dictionary.size)
            in_threads(descend, rows, work, TILE)

    def _admm(self, typical_code: float, rival_cost: float) -> bool:
        """Say whether it beat that cost a row, and so went on to all rows."""
        rows, cost = len(self.signals), step_cost(self.problem)
        set_up_cost = 1e7 + 20 * rank(self.problem) ** 3 + 200 * cost
        affordable = int((rival_cost - set_up_cost / rows) / cost)
        if affordable < FEWEST_STEPS:
            return False

        def solve(splitting: Splitting, checks: tuple[int, int, int], part: slice) -> int:
            outputs = self.codes[part], self.solved[part]
            return admm.solve(self.signals[part], splitting, self.tolerance, checks, *outputs)

        best, steps = None, affordable
        with serial_blas():
            splitter = Splitter(self.problem)
            for threshold, relaxation in SETTINGS:
                splitting = splitter.split(
                    splitter.weight_for(threshold * typical_code), relaxation
                )
                taken = solve(splitting, (1, steps, 1), slice(TILE))
                if np.count_nonzero(~self.solved[:TILE]) <= 1:
                    best, steps = splitting, taken
                is_settled = best and not 1 < steps <= SLOW_STEPS
                if is_settled or rows * steps * cost < 2 * set_up_cost:
                    break  # another trial would not pay
        if best:
            # The trial also tells when stopping tests start to be worth their cost.
            checks = steps - steps // 10, affordable, 1 + steps // 25
            work = rows * (steps * cost + 4 * self.dictionary.size)
            in_threads(partial(solve, best, checks), rows, work, TILE)
        return best is not None
