"""Over-relaxed ADMM with a cached inverse: the fastest route for many rows with dense codes.

It runs in its Douglas-Rachford form, on one `state` that is the sum of the sparse code and the
scaled dual. A step reflects the state, fits the signal by a ridge regression pulled towards that
reflection, and moves the state by the gap between the fit and the sparse code.
"""

from typing import NamedTuple

import numpy as np

from subnyq.arrays import Doubles, Flags, Floats
from subnyq.jit import borrowing, compiled, inlined
from subnyq.kernels.matrices import TILE, Reals, clip, copy_row, multiply, padded
from subnyq.kernels.simd import lanes, largest, load, magnitude, select, splat, store, total
from subnyq.sparse.duality import lower_bound
from subnyq.sparse.splitting import Splitting

ROW_SLACK = 10  # a row may miss the tolerance by this factor while its tile as a whole meets it
ROUNDING = 3 * float(np.finfo(np.float32).eps)
UNDERFLOW = 1e-30


class _Tile(NamedTuple):
    """A few rows of each, padded. All but the first two have a column for each atom."""

    signals: Floats
    middle: Floats  # between two factors
    initial: Floats  # the signals' correlations
    offset: Floats
    state: Floats
    reflected: Floats
    product: Floats
    pull: Floats  # from the reflection to the fit; times the weight, the fit's correlations
    fit: Floats
    excess: Floats  # of the pull over the scaled dual
    apart: Floats  # from the fit to the sparse code
    sums: Doubles  # for each row: its energy, objective, bound, and the most it may lack


ENERGY, OBJECTIVE, BOUND, LACKING = range(4)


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
    wide = padded(2 * TILE, signals.shape[1], np.float32).reshape(2, TILE, -1)
    w = padded(9 * TILE, codes.shape[1], np.float32).reshape(9, TILE, -1)
    # Unpacking them would hide that their rows are contiguous.
    tile = _Tile(
        wide[0], wide[1], w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], np.zeros((4, TILE))
    )
    return _solve(signals, splitting, tolerance, checks, codes, solved, tile)


@borrowing
def _solve(
    signals: Reals,
    splitting: Splitting,
    tolerance: float,
    checks: tuple[int, int, int],
    codes: Doubles,
    solved: Flags,
    tile: _Tile,
) -> int:
    steps = 0
    for first in range(0, len(signals), TILE):
        marks = solved[first : first + TILE]
        _start(signals[first : first + TILE], splitting, tile)
        steps = 0
        for check in range(*checks):
            while steps < max(check, 1):
                if steps:
                    _times(tile.reflected, splitting.synthesis, splitting.hat, tile)
                steps += 1
                _step(splitting, tile, steps >= check)
            if _certify(splitting, tile, tolerance, marks):
                break
        for row in range(len(marks)):
            code, state = codes[first + row], tile.state[row]
            low, high = _limits(splitting)
            for atom in range(len(code)):
                code[atom] = (state[atom] - min(max(state[atom], low), high)) * splitting.gain
    return steps


@inlined
def _limits(splitting: Splitting) -> tuple[np.float32, np.float32]:
    """The range of the scaled dual."""
    threshold = np.float32(splitting.penalty / splitting.weight)
    return np.float32(-np.inf) if splitting.positive else -threshold, threshold


@inlined
def _start(signals: Reals, splitting: Splitting, tile: _Tile) -> None:
    step, zero = lanes(tile.state), splat(0, tile.state)
    for row in range(len(signals)):
        copy_row(signals, row, tile.signals, row)
    multiply(tile.signals, splitting.analysis, tile.initial)
    multiply(
        tile.initial if splitting.is_chained else tile.signals, splitting.projection, tile.offset
    )
    for row in range(TILE):
        energies = zero
        for column in range(0, tile.signals.shape[1], step):
            energies = energies + load(tile.signals, row, column) * load(tile.signals, row, column)
        tile.sums[ENERGY, row] = total(energies)
        for column in range(0, tile.state.shape[1], step):
            store(tile.state, row, column, zero)
            store(tile.reflected, row, column, zero)
            store(tile.product, row, column, zero)


@inlined
def _step(splitting: Splitting, tile: _Tile, is_checked: bool) -> None:
    state, reflected, (least, most) = tile.state, tile.reflected, _limits(splitting)
    low, high, relaxation = (
        splat(least, state),
        splat(most, state),
        splat(splitting.relaxation, state),
    )
    for row in range(TILE):
        for column in range(0, state.shape[1], lanes(state)):
            pull = load(tile.offset, row, column) - load(tile.product, row, column)
            before = load(state, row, column)
            after = before + relaxation * (pull - clip(before, low, high))
            dual = clip(after, low, high)
            if is_checked:
                fit = load(reflected, row, column) + pull
                store(tile.pull, row, column, pull)
                store(tile.excess, row, column, pull - dual)
                store(tile.fit, row, column, fit)
                store(tile.apart, row, column, after - dual - fit)
            store(state, row, column, after)
            store(reflected, row, column, after - dual - dual)


@inlined
def _times(codes: Floats, synthesis: Floats, matrix: Floats, tile: _Tile) -> None:
    """tile.product = codes @ synthesis @ matrix, where an empty `synthesis` is left out."""
    if len(synthesis):
        multiply(codes, synthesis, tile.middle)
    multiply(tile.middle if len(synthesis) else codes, matrix, tile.product)


@inlined
def _certify(splitting: Splitting, tile: _Tile, tolerance: float, solved: Flags) -> bool:
    """Mark the rows that are certified, and say whether all are.

    The sparse code's objective is the fit's, expanded to second order. The last term is worked out
    only if neither leaving it out nor bounding it settles the matter.
    """
    if len(splitting.inverse):
        multiply(tile.excess, splitting.inverse, tile.product)
    for row in range(len(solved)):
        _bracket(splitting, tile, row)
    if _mark(tile.sums, 1, tolerance, solved):
        return True
    if not _mark(tile.sums, 0, tolerance, solved):
        return _mark(tile.sums, 1, tolerance, solved)
    _times(tile.apart, splitting.synthesis, splitting.gram, tile)
    for row in range(len(solved)):
        terms = splat(0, tile.apart)
        for column in range(0, tile.apart.shape[1], lanes(tile.apart)):
            terms = terms + load(tile.apart, row, column) * load(tile.product, row, column)
        tile.sums[LACKING, row] = 0.5 * total(terms)
    return _mark(tile.sums, 1, tolerance, solved)


@inlined
def _bracket(splitting: Splitting, tile: _Tile, row: int) -> None:
    """The fit's residual bounds far better than the code's own, and its correlations are free."""
    like, (least, most) = tile.state, _limits(splitting)
    penalty, weight = splitting.penalty, splitting.weight
    threshold, low = splat(most, like), splat(least, like)
    gains = alignments = peaks = slopes = distances = squares = duals = splat(0, like)
    for column in range(0, like.shape[1], lanes(like)):
        state, fit = load(tile.state, row, column), load(tile.fit, row, column)
        pull, apart = load(tile.pull, row, column), load(tile.apart, row, column)
        dual = clip(state, low, threshold)
        code, size = state - dual, pull if splitting.positive else magnitude(pull)
        gains, alignments = gains + fit * load(tile.initial, row, column), alignments + fit * pull
        peaks = select(peaks, size, peaks, size)
        slopes = slopes + threshold * magnitude(code) - pull * apart
        distances, squares = distances + apart * apart, squares + code * code + fit * fit
        halved = splat(0.5 * weight, like) * load(tile.excess, row, column)
        duals = duals + dual * fit - halved * load(tile.product, row, column)
    energy = tile.sums[ENERGY, row]
    overlap = energy - total(gains)
    misfit = overlap - weight * total(alignments)
    rounding = ROUNDING * (energy + total(squares)) + UNDERFLOW
    if len(splitting.inverse):  # ADMM's own dual is feasible, and some residual has just that
        bound = 0.5 * misfit + weight * total(duals)
    else:
        bound = lower_bound(misfit, overlap, weight * largest(peaks), penalty)
    tile.sums[OBJECTIVE, row] = 0.5 * misfit + weight * total(slopes) + rounding
    tile.sums[BOUND, row] = bound
    tile.sums[LACKING, row] = 0.5 * splitting.lipschitz * total(distances)


@inlined
def _mark(sums: Doubles, lacking: int, tolerance: float, solved: Flags) -> bool:
    slack, worst_is_near = 0.0, True
    for row in range(len(solved)):
        objective, bound = sums[OBJECTIVE, row] + lacking * sums[LACKING, row], sums[BOUND, row]
        slack += (1 + tolerance) * bound - objective
        worst_is_near &= objective < (1 + ROW_SLACK * tolerance) * bound
        solved[row] = objective < (1 + tolerance) * bound
    together = slack > 0 and worst_is_near
    for row in range(len(solved)):
        solved[row] |= together
    return together
