"""Coordinate descent on the Gram matrix, in float32: the fastest route for incoherent atoms."""

import numpy as np

from subnyq.arrays import Doubles, Flags, Floats, Indices
from subnyq.jit import borrowing, compiled, inlined
from subnyq.kernels.matrices import TILE, Reals, padded
from subnyq.kernels.simd import lanes, largest, load, magnitude, multiply_add, select, splat, store
from subnyq.sparse.correlation import Prepared, correlate_row, energy_of
from subnyq.sparse.duality import lower_bound
from subnyq.sparse.problem import Problem

ROUNDING = float(np.finfo(np.float32).eps)
WIDEST = 1e12  # energies between this and its inverse neither overflow nor lose bits
NEGLIGIBLE = 0.25  # of the tolerance: a smaller move of an atom's own correlation isn't made
CODE, CORRELATIONS, INVERSES = range(3)  # the rows of `work`


@compiled
def solve(
    signals: Reals,
    problem: Problem,
    prepared: Prepared,
    tolerance: float,
    budget: float,
    is_trial: bool,
    codes: Doubles,
    solved: Flags,
) -> float:
    """Write and mark the codes that are certified within `budget`, and return their mean cost.

    Costs are counted as in `routing`. `prepared` is in float32, with the ridges in its Gram matrix.
    A trial stops at an infinite cost once more rows have failed than not.
    """
    gram, n_atoms = prepared.gram, len(problem.dictionary)
    tile = padded(TILE, signals.shape[1], np.float32)
    correlated, work = padded(TILE, n_atoms, np.float32), padded(3, n_atoms, np.float32)
    visited = np.empty(n_atoms + 1, np.int64)
    for atom in range(n_atoms):
        energy = energy_of(problem.dictionary, atom)
        if energy and not 1 / WIDEST < energy < WIDEST:
            return np.inf
        work[INVERSES, atom] = 1 / gram[atom, atom] if energy else 0
    spent, failures = 0.0, 0
    for row in range(len(signals)):
        initial = correlate_row(signals, row, problem.dictionary, prepared.packed, tile, correlated)
        energy, cost = energy_of(signals, row), np.inf
        if 1 / WIDEST < energy < WIDEST:
            limits = problem.penalty, problem.positive, tolerance, budget
            cost = _descend(initial, energy, gram, work, visited, *limits)
        if cost < budget:
            solved[row] = True
            for atom in range(n_atoms):
                codes[row, atom] = work[CODE, atom]
        spent, failures = spent + min(cost, 2 * budget), failures + (cost >= budget)
        if is_trial and 2 * failures > row + 1:
            return np.inf
    return spent / len(signals)


@borrowing
def _descend(
    initial: Floats,
    energy: float,
    gram: Floats,
    work: Floats,
    visited: Indices,
    penalty: float,
    positive: bool,
    tolerance: float,
    budget: float,
) -> float:
    """Sweep the atoms that are in use or should be, until the code is certified or too dear."""
    n_atoms, high = len(gram), np.float32(penalty)
    low, least = np.float32(-np.inf) if positive else -high, NEGLIGIBLE * tolerance * penalty
    for column in range(0, work.shape[1], lanes(work)):
        store(work, CODE, column, splat(0, work))
        store(work, CORRELATIONS, column, load(initial, 0, column))
    code, correlations, cost, moves, count = work[CODE], work[CORRELATIONS], 0.0, 0, 0
    while cost < budget:
        peak, outside = _peaks(work, positive)
        if outside > high:
            count = 0
            for atom in range(n_atoms):
                visited[count], own = atom, correlations[atom]
                count += (code[atom] != 0) | (own > high) | (own < low)
            cost += 100 * n_atoms
        overlap, explained, size, spread = energy, 0.0, 0.0, 0.0
        for atom in visited[:count]:
            value = np.float64(code[atom])
            overlap, explained = (
                overlap - value * initial[0, atom],
                explained + value * correlations[atom],
            )
            size, spread = size + abs(value), spread + value * value * gram[atom, atom]
        misfit, drift = overlap - explained, ROUNDING * (3 + np.sqrt(moves)) * (energy + spread)
        bound = lower_bound(misfit, overlap, peak, penalty)
        if 0.5 * misfit + penalty * size + drift < (1 + tolerance) * bound:
            return cost
        before = moves
        for atom in visited[:count]:
            alone = correlations[atom] + code[atom] * gram[atom, atom]
            change = (alone - min(max(alone, low), high)) * work[INVERSES, atom] - code[atom]
            if abs(change) * gram[atom, atom] > least:
                code[atom], moves, step = code[atom] + change, moves + 1, splat(-change, work)
                for column in range(0, work.shape[1], lanes(work)):
                    old = load(work, CORRELATIONS, column)
                    store(
                        work,
                        CORRELATIONS,
                        column,
                        multiply_add(step, load(gram, atom, column), old),
                    )
        if moves == before:
            break
        cost += (moves - before) * (3 * n_atoms + 500) + 150 * count
    return np.inf


@inlined
def _peaks(work: Floats, positive: bool) -> tuple[float, float]:
    """The largest correlation of all, and of the atoms not in use."""
    peaks = outside = zero = splat(0, work)
    for column in range(0, work.shape[1], lanes(work)):
        own = load(work, CORRELATIONS, column)
        size = own if positive else magnitude(own)
        unused = select(magnitude(load(work, CODE, column)), zero, zero, size)
        peaks, outside = select(peaks, size, peaks, size), select(outside, unused, outside, unused)
    return float(largest(peaks)), float(largest(outside))
