"""Over-relaxed ADMM with a cached inverse: the fastest route for many rows with dense codes."""

import numpy as np

from subnyq.arrays import Doubles, Flags, Floats
from subnyq.sparse.duality import lower_bound
from subnyq.sparse.kernels import (
    TILE,
    Reals,
    clip,
    compiled,
    compiled_sums,
    copy_row,
    multiply,
    pack,
    padded,
    peak_correlation,
)
from subnyq.sparse.simd import lanes, load, splat, store

RELAXATION = 1.8
ROW_SLACK = 10  # a row may miss the tolerance by this factor while its tile as a whole meets it
CHECK_EVERY = 6  # steps; a stopping test costs about three
ROUNDING = float(np.finfo(np.float32).eps)
UNDERFLOW = 1e-30


class Admm:
    """The matrices that ADMM needs for one dictionary and penalty.

    `typical_code` is the usual size of a coefficient that is not zero. Steps converge fastest when
    the splitting weight makes the threshold, penalty / weight, about that size.
    """

    def __init__(self, dictionary: Reals, penalty: float, typical_code: float) -> None:
        atoms = dictionary.astype(np.float64)
        scale = np.sqrt(np.vecdot(atoms, atoms).max())  # keeps the matrices in float32's range
        atoms /= scale
        gram = atoms @ atoms.T
        weight = np.clip(
            0.8 * penalty / scale**2 / typical_code, 1e-4, 1.2 * gram.diagonal().mean()
        )
        inverse = np.linalg.inv(gram + weight * np.eye(len(gram)))
        self._matrices = pack(atoms.T), pack(gram), pack(atoms.T @ inverse), pack(weight * inverse)
        self._numbers = float(scale), float(penalty / scale), float(weight)

    def solve(
        self,
        signals: Reals,
        tolerance: float,
        least_steps: int,
        most_steps: int,
        codes: Doubles,
        solved: Flags,
    ) -> int:
        """Write the codes and mark those certified; tiles with all rows `solved` are skipped.

        Returns the steps that the last tile took.
        """
        limits = tolerance, least_steps, most_steps
        return _solve(signals, *self._matrices, *self._numbers, *limits, codes, solved)


@compiled
def _solve(
    signals: Reals,
    analysis: Floats,
    gram: Floats,
    projection: Floats,
    resolvent: Floats,
    scale: float,
    penalty: float,
    weight: float,
    tolerance: float,
    least_steps: int,
    most_steps: int,
    codes: Doubles,
    solved: Flags,
) -> int:
    """ADMM in its Douglas-Rachford form, whose one `state` is the sparse code plus its dual."""
    tile = padded(TILE, signals.shape[1], np.float32)
    work = padded(7 * TILE, codes.shape[1], np.float32).reshape(7, TILE, -1)
    state, reflected, initial, offset, product, sparse, smooth = work
    low, high = splat(-penalty / weight, work), splat(penalty / weight, work)
    relaxation = splat(RELAXATION, work)
    objectives, bounds, unused = np.zeros((3, TILE))
    steps = 0
    for first in range(0, len(signals), TILE):
        count = min(TILE, len(signals) - first)
        done = solved[first : first + count]
        if done.all():
            continue
        for row in range(count):
            copy_row(signals, first + row, tile, row)
        multiply(tile, analysis, initial)
        multiply(tile, projection, offset)
        work[:2].reshape(-1)[:] = 0
        for steps in range(1, most_steps + 1):
            multiply(reflected, resolvent, product)
            for row in range(count):
                for column in range(0, state.shape[1], lanes(work)):
                    fitted = load(product, row, column) + load(offset, row, column)
                    before = load(state, row, column)
                    after = before + relaxation * (fitted - before + clip(before, low, high))
                    dual = clip(after, low, high)
                    store(state, row, column, after)
                    store(reflected, row, column, after - dual - dual)
                    store(sparse, row, column, after - dual)
                    store(smooth, row, column, fitted)
            if steps < least_steps or (steps - least_steps) % CHECK_EVERY:
                continue

            # The least-squares iterate's residual is nearly dual feasible, so it bounds far better
            # than the sparse iterate's own.
            _assess(tile, initial, gram, sparse, product, penalty, objectives, unused)
            _assess(tile, initial, gram, smooth, product, penalty, unused, bounds)
            allowance = tolerance
            if objectives[:count].sum() < (1 + tolerance) * bounds[:count].sum():
                allowance *= ROW_SLACK
            done[:] = objectives[:count] < (1 + allowance) * bounds[:count]
            if done.all():
                break
            done[:] = objectives[:count] < (1 + tolerance) * bounds[:count]
            if steps + CHECK_EVERY > most_steps:
                break
        for row in range(count):
            for atom in range(codes.shape[1]):
                codes[first + row, atom] = sparse[row, atom] / scale
    return steps


@compiled_sums
def _assess(
    signals: Floats,
    initial: Floats,
    gram: Floats,
    codes: Floats,
    explained: Floats,
    penalty: float,
    objectives: Doubles,
    bounds: Doubles,
) -> None:
    """Each row's objective, rounded up, and the lower bound that its residual gives."""
    multiply(codes, gram, explained)
    for row in range(TILE):
        energy = gain = fitted = size = 0.0
        for column in range(signals.shape[1]):
            energy += np.float64(signals[row, column]) ** 2
        for atom in range(codes.shape[1]):
            value = np.float64(codes[row, atom])
            gain += value * initial[row, atom]
            fitted += value * explained[row, atom]
            size += abs(value)
        misfit = energy - 2 * gain + fitted
        peak = peak_correlation(initial, explained, row)[0]
        objectives[row] = 0.5 * misfit + penalty * size + ROUNDING * (energy + size**2) + UNDERFLOW
        bounds[row] = lower_bound(misfit, energy - gain, peak, penalty)
