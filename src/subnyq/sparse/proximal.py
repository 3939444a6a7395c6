"""FISTA, the accelerated proximal gradient method (Algorithm 2 of TS-CAR)."""

import math

import numpy as np
from numpy.typing import ArrayLike

from subnyq.arrays import Doubles, Floats
from subnyq.errors import SubnyqError
from subnyq.jit import compiled
from subnyq.kernels.matrices import (
    TILE,
    Reals,
    clip,
    copy_row,
    multiply,
    pack,
    padded,
    serial_blas,
)
from subnyq.kernels.simd import lanes, load, splat, store
from subnyq.sparse.checks import as_count, as_dictionary, as_matrix, as_positive
from subnyq.sparse.duality import TOLERANCE, certified_rows
from subnyq.threads import in_threads

# Steps between stopping tests. Momentum restarts at each, and doubling finds the period that suits.
ROUNDS = [25 * 2**doubling for doubling in range(11)]


class Fista:
    """FISTA on ½‖x − αD‖² + penalty·‖α‖₁, prepared once for a dictionary (atoms, features).

    Attributes:
        lipschitz: L, the largest eigenvalue of D Dᵀ. The step is 1/L.
    """

    @serial_blas()
    def __init__(self, dictionary: ArrayLike, penalty: float) -> None:
        self.dictionary = as_dictionary(dictionary).astype(np.float64)
        self.penalty = as_positive(penalty, "penalty")
        gram = self.dictionary @ self.dictionary.T
        # Computed in full, because an estimate that falls short makes the steps diverge.
        self.lipschitz = float(np.linalg.eigvalsh(gram)[-1]) or 1.0
        # A gradient step is then: point @ transition + signal @ projection.
        self._transition = pack(np.eye(len(gram)) - gram / self.lipschitz)
        self._projection = pack(self.dictionary.T / self.lipschitz)

    def solve(
        self,
        signals: ArrayLike,
        *,
        steps: int | None = None,
        tolerance: float = TOLERANCE,
        start: ArrayLike | None = None,
    ) -> Floats:
        """Code signals (rows, features), and return float32 codes (rows, atoms).

        Args:
            steps: Take exactly this many steps. A row's result is then the same to the bit in any
                batch and on any number of threads.
            tolerance: Without `steps`, go on until each row's objective is provably within this
                share of its optimum.
            start: Codes (rows, atoms) to start from, in place of zeros.
        """
        atoms, features = self.dictionary.shape
        signals = as_matrix(signals, "signals", columns=features)
        if start is None:
            codes = np.zeros((len(signals), atoms), np.float32)
        else:
            codes = as_matrix(start, "start", columns=atoms).astype(np.float32)
            if len(codes) != len(signals):
                raise SubnyqError(f"start has {len(codes)} rows, but signals has {len(signals)}")
        if steps is not None:
            return self._advance(signals, codes, as_count(steps, "steps", least=0))

        tolerance = as_positive(tolerance, "tolerance")
        rows = np.arange(len(signals))
        for length in ROUNDS:
            codes[rows] = self._advance(signals[rows], codes[rows], length)
            problem = signals[rows], self.dictionary, codes[rows], self.penalty
            rows = rows[~certified_rows(*problem, tolerance)]
            if len(rows) == 0:
                return codes
        raise SubnyqError(
            f"FISTA left {len(rows)} of {len(signals)} rows short of tolerance {tolerance:g} after "
            f"{sum(ROUNDS)} steps; raise the tolerance or the penalty, or use lasso"
        )

    def _advance(self, signals: Reals, codes: Floats, steps: int) -> Floats:
        threshold = self.penalty / self.lipschitz
        setting = self._projection, self._transition, threshold, momenta(steps)
        in_threads(
            lambda part: _iterate(signals[part], codes[part], *setting),
            len(signals),
            len(signals) * steps * self._transition.size,
            TILE,
        )
        if not np.isfinite(codes).all():
            raise SubnyqError("the codes overflow float32; rescale the signals, or use lasso")
        return codes


def fista(
    signals: ArrayLike,
    dictionary: ArrayLike,
    penalty: float,
    *,
    steps: int | None = None,
    tolerance: float = TOLERANCE,
    start: ArrayLike | None = None,
) -> Floats:
    """Code signals (rows, features) on a dictionary (atoms, features); see `Fista.solve`."""
    return Fista(dictionary, penalty).solve(signals, steps=steps, tolerance=tolerance, start=start)


@compiled
def momenta(steps: int) -> Doubles:
    """The weight that each step gives to the change it has just made."""
    weights, kappa = np.empty(steps), 1.0
    for step in range(steps):
        previous, kappa = kappa, (1 + math.sqrt(1 + 4 * kappa**2)) / 2
        weights[step] = (previous - 1) / kappa
    return weights


@compiled
def _iterate(
    signals: Reals,
    codes: Floats,
    projection: Floats,
    transition: Floats,
    threshold: float,
    weights: Doubles,
) -> None:
    """Advance `codes` in place, one tile of rows at a time so that all of it stays in cache."""
    tile = padded(TILE, signals.shape[1], codes.dtype)
    work = padded(4 * TILE, codes.shape[1], codes.dtype)
    parts = work.reshape(4, TILE, -1)  # unpacking it would hide that their rows are contiguous
    offset, current, point, product = parts[0], parts[1], parts[2], parts[3]
    low, high = splat(-threshold, work), splat(threshold, work)
    for first in range(0, len(signals), TILE):
        count = min(TILE, len(signals) - first)
        for row in range(count):
            copy_row(signals, first + row, tile, row)
            copy_row(codes, first + row, current, row)
            copy_row(codes, first + row, point, row)
        multiply(tile, projection, offset)
        for weight in weights:
            momentum = splat(weight, work)
            multiply(point, transition, product)
            for row in range(count):
                for column in range(0, work.shape[1], lanes(work)):
                    moved = load(product, row, column) + load(offset, row, column)
                    shrunk = moved - clip(moved, low, high)
                    change = shrunk - load(current, row, column)
                    store(point, row, column, shrunk + momentum * change)
                    store(current, row, column, shrunk)
        for row in range(count):
            copy_row(current, row, codes, first + row)
