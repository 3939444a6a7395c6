"""Over-relaxed ADMM with a cached inverse: the fastest route for many rows with dense codes.

It runs in its Douglas-Rachford form, on one `state` that is the sum of the sparse code and the
scaled dual. A step reflects the state, fits the signal by a ridge regression pulled towards that
reflection, and moves the state by the gap between the fit and the sparse code.
"""

from typing import NamedTuple

import numpy as np

from subnyq.arrays import Doubles, Flags, Floats
from subnyq.jit import compiled, inlined
from subnyq.kernels.matrices import TILE, Reals, clip, copy_row, multiply, pack, padded, serial_blas
from subnyq.kernels.simd import lanes, largest, load, magnitude, select, splat, store, total
from subnyq.sparse.duality import lower_bound

ROW_SLACK = 10  # a row may miss the tolerance by this factor while its tile as a whole meets it
ROUNDING = 3 * float(np.finfo(np.float32).eps)
UNDERFLOW = 1e-30


class Splitting(NamedTuple):
    """What ADMM needs for one dictionary D, divided by `scale`, and one penalty.

    The (atoms, atoms) products `gram` and `hat` are D @ analysis and D @ projection. For a very
    overcomplete dictionary it is cheaper to leave them as those factors, with D as `synthesis`.
    """

    analysis: Floats  # Dᵀ
    projection: Floats  # Dᵀ (D Dᵀ + weight·I)⁻¹
    gram: Floats
    hat: Floats
    synthesis: Floats
    scale: float
    penalty: float
    weight: float
    relaxation: float


def step_cost(atoms: int, features: int) -> int:
    """The multiply-adds of one step on one row."""
    return atoms * min(atoms, 2 * features)


@serial_blas()
def split(dictionary: Reals, penalty: float, threshold: float, relaxation: float) -> Splitting:
    """Prepare for steps that shrink codes by about `threshold`."""
    atoms = dictionary.astype(np.float64)
    energies = np.vecdot(atoms, atoms)
    scale = np.sqrt(energies.max())  # keeps the matrices in float32's range
    atoms /= scale
    count, features = atoms.shape
    # A weight far above the Gram matrix's eigenvalues would barely let the fit move.
    heaviest = 1.1 * energies.mean() / scale**2 * max(1, count / features) ** 0.5
    weight = np.clip(penalty / threshold / scale**2, 1e-4, heaviest)
    if count > features:
        projection = np.linalg.inv(atoms.T @ atoms + weight * np.eye(features)) @ atoms.T
    else:
        projection = atoms.T @ np.linalg.inv(atoms @ atoms.T + weight * np.eye(count))

    factors = pack(atoms.T), pack(projection)
    if step_cost(count, features) < count**2:
        products = *factors, pack(atoms)
    else:
        products = pack(atoms @ atoms.T), pack(atoms @ projection), pack(atoms[:0])
    numbers = float(scale), float(penalty / scale), float(weight), relaxation
    return Splitting(*factors, *products, *numbers)


@compiled
def solve(
    signals: Reals,
    splitting: Splitting,
    tolerance: float,
    checks: tuple[int, int, int],
    codes: Doubles,
    solved: Flags,
) -> int:
    """Write the codes, mark those that are certified, and return the last tile's steps.

    `checks` is the range (start, stop, stride) of steps after which a tile is tested.
    """
    analysis, projection, gram, hat, synthesis, scale, penalty, weight, relaxation = splitting
    tile, middle = padded(2 * TILE, signals.shape[1], np.float32).reshape(2, TILE, -1)
    work = padded(8 * TILE, codes.shape[1], np.float32).reshape(8, TILE, -1)
    state, reflected, initial, offset, product, sparse, smooth, pull = work
    low, high = splat(-penalty / weight, work), splat(penalty / weight, work)
    objectives, bounds = np.zeros((2, TILE))
    steps = 0
    for first in range(0, len(signals), TILE):
        count = min(TILE, len(signals) - first)
        for row in range(count):
            copy_row(signals, first + row, tile, row)
        multiply(tile, analysis, initial)
        multiply(tile, projection, offset)
        for row in range(TILE):
            for column in range(0, state.shape[1], lanes(work)):
                for matrix in (state, reflected, product):
                    store(matrix, row, column, splat(0, work))

        steps = 0
        for check in range(*checks):
            while steps < check:
                if steps:
                    _times(reflected, synthesis, hat, middle, product)
                steps += 1
                for row in range(count):
                    for column in range(0, state.shape[1], lanes(work)):
                        change = load(offset, row, column) - load(product, row, column)
                        before = load(state, row, column)
                        gap = change - clip(before, low, high)
                        after = before + splat(relaxation, work) * gap
                        dual = clip(after, low, high)
                        if steps == check:
                            store(pull, row, column, change)
                            store(smooth, row, column, load(reflected, row, column) + change)
                            store(sparse, row, column, after - dual)
                        store(state, row, column, after)
                        store(reflected, row, column, after - dual - dual)
            _times(sparse, synthesis, gram, middle, product)
            for row in range(count):
                objectives[row], bounds[row] = _bracket(
                    row, tile, initial, sparse, product, smooth, pull, penalty, weight
                )
            if _mark(objectives, bounds, tolerance, solved[first : first + count]):
                break
        for row in range(count):
            for atom in range(codes.shape[1]):
                codes[first + row, atom] = sparse[row, atom] * (1 / scale)
    return steps


@inlined
def _times(codes: Floats, synthesis: Floats, matrix: Floats, middle: Floats, out: Floats) -> None:
    """out = codes @ synthesis @ matrix, where an empty `synthesis` is left out."""
    if len(synthesis):
        multiply(codes, synthesis, middle)
        multiply(middle, matrix, out)
    else:
        multiply(codes, matrix, out)


@inlined
def _bracket(
    row: int,
    signals: Floats,
    initial: Floats,
    sparse: Floats,
    explained: Floats,
    smooth: Floats,
    pull: Floats,
    penalty: float,
    weight: float,
) -> tuple[float, float]:
    """The sparse code's objective, rounded up, and a lower bound from the smooth fit's residual.

    That residual bounds far better than the sparse code's own, and its correlations come free:
    they are weight · pull.
    """
    energies = objective = squares = gains = alignments = peaks = splat(0, signals)
    for column in range(0, signals.shape[1], lanes(signals)):
        energies = energies + load(signals, row, column) * load(signals, row, column)
    for column in range(0, sparse.shape[1], lanes(signals)):
        code, fit = load(sparse, row, column), load(smooth, row, column)
        correlation, change = load(initial, row, column), load(pull, row, column)
        slope = splat(0.5, signals) * load(explained, row, column) - correlation
        objective = objective + code * slope + splat(penalty, signals) * magnitude(code)
        squares = squares + code * code + fit * fit
        gains, alignments = gains + fit * correlation, alignments + fit * change
        peaks = select(peaks, magnitude(change), peaks, magnitude(change))
    energy = total(energies)
    overlap = energy - total(gains)
    misfit = overlap - weight * total(alignments)
    rounding = ROUNDING * (energy + total(squares)) + UNDERFLOW
    bound = lower_bound(misfit, overlap, weight * largest(peaks), penalty)
    return 0.5 * energy + total(objective) + rounding, bound


@inlined
def _mark(objectives: Doubles, bounds: Doubles, tolerance: float, solved: Flags) -> bool:
    """Mark the rows of a tile that are certified, and say whether all are."""
    slack, worst_is_near = 0.0, True
    for row in range(len(solved)):
        slack += (1 + tolerance) * bounds[row] - objectives[row]
        worst_is_near &= objectives[row] < (1 + ROW_SLACK * tolerance) * bounds[row]
    together = slack > 0 and worst_is_near
    for row in range(len(solved)):
        solved[row] = together or objectives[row] < (1 + tolerance) * bounds[row]
    return together
