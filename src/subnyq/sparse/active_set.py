"""An exact active-set method: the fastest route for sparse codes and for small batches.

The atom that correlates most with the residual enters, and its coefficient grows while the active
ones move to keep their correlations at ±penalty. One that reaches zero on the way leaves. This is
Goldfarb and Idnani's method applied to the lasso's dual. The active atoms stay independent, so
duplicates and overcomplete dictionaries need no special care.
"""

import numpy as np

from subnyq.arrays import Doubles, Flags
from subnyq.jit import compiled, inlined
from subnyq.kernels.matrices import TILE, Reals, aligned, combine, padded
from subnyq.kernels.simd import (
    lane_numbers,
    lanes,
    largest,
    load,
    magnitude,
    multiply_add,
    select,
    splat,
    store,
    total,
)
from subnyq.sparse.correlation import (
    CACHED_ROWS,
    Precision,
    Prepared,
    correlate,
    correlate_row,
    energy_of,
    gram_cache,
)
from subnyq.sparse.duality import lower_bound
from subnyq.sparse.problem import Problem

UNDERFLOW = 1e-290
REFINEMENTS = 8


@compiled
def solve(
    signals: Reals,
    problem: Problem,
    prepared: Prepared,
    precision: Precision,
    tolerance: float,
    codes: Doubles,
    solved: Flags,
) -> None:
    """Write the code of each row that is not yet `solved`, and mark it if it is certified.

    A row is given up when rounding stalls it. A prepared Gram matrix must hold the ridges.
    """
    dictionary, penalty, ridges, positive = problem
    dtype = prepared.gram.dtype
    epsilon, dependent, _, widest, is_last = precision
    n_atoms = len(dictionary)
    # A ridge makes all atoms independent.
    most_active = min(n_atoms, max(dictionary.shape[1], CACHED_ROWS if len(ridges) else 0))
    most_steps = 12 * most_active + REFINEMENTS
    (gram, gram_row_of), cached = gram_cache(prepared.gram, n_atoms, most_steps), 0
    tile = padded(TILE, signals.shape[1], dtype)
    scratch = padded(1, signals.shape[1], dtype)
    correlated, explained = padded(TILE, n_atoms, dtype), padded(1, n_atoms, dtype)

    # The active atoms fill the first `count` slots of these. `inverse` is of their Gram matrix.
    slots = np.arange(most_active + 1)
    atoms, gram_rows = slots.copy(), slots.copy()
    work = padded(4, len(slots), dtype)  # unpacking it would hide that its rows are contiguous
    values, signs, products, direction = work[:1], work[1:2], work[2:3], work[3:]
    inverse = aligned(len(slots), len(slots), dtype)

    for row in range(len(signals)):
        if solved[row - row % TILE :][:TILE].all():
            continue
        initial = correlate_row(signals, row, dictionary, prepared.packed, tile, correlated)
        energy = energy_of(signals, row)
        strongest = _strongest(initial)
        if solved[row] or not np.isfinite(energy + strongest):
            continue
        # In float32, rounding must stay well under the penalty, and nothing may overflow.
        is_in_range = energy < widest and penalty > 1 / widest
        if not (is_last or (is_in_range and epsilon * strongest < 0.1 * tolerance * penalty)):
            continue
        if len(gram) < n_atoms and cached > CACHED_ROWS:
            gram_row_of[:], cached = -1, 0
        count = refinements = 0
        for _ in range(most_steps):
            combine(values, gram_rows, count, gram, n_atoms, explained)
            peak, atom = _peak(initial, explained, positive)

            overlap, fitted, size, spread, is_active = energy, 0.0, 0.0, 0.0, False
            for slot in range(count):
                value, active = values[0, slot], atoms[slot]
                overlap -= value * initial[0, active]
                fitted += value * explained[0, active]
                size += abs(value)
                spread += value**2 * gram[gram_rows[slot], active]
                is_active |= active == atom
            misfit = 2 * overlap - energy + fitted
            objective = 0.5 * misfit + penalty * size + 8 * epsilon * (energy + spread) + UNDERFLOW
            bound = lower_bound(misfit, overlap, peak, penalty)
            if objective < (1 + tolerance) * bound or (count == 0 and peak <= penalty):
                solved[row] = True
                break

            if is_active or not peak > penalty:  # only rounding is left: refine by Newton's method
                refinements += 1
                if refinements > REFINEMENTS:
                    break
                for slot in range(count):
                    correlation = initial[0, atoms[slot]] - explained[0, atoms[slot]]
                    products[0, slot] = correlation - penalty * signs[0, slot]
                combine(products, slots, count, inverse, count, direction)
                for slot in range(count):
                    values[0, slot] += direction[0, slot]
                continue

            if gram_row_of[atom] < 0:
                correlate(dictionary, atom, dictionary, scratch, gram, cached)
                if len(ridges):
                    gram[cached, atom] += ridges[atom]
                gram_row_of[atom], cached = cached, cached + 1
            gram_row = gram_row_of[atom]
            if not (is_last or 1 / widest < gram[gram_row, atom] < widest):
                break
            sign = np.copysign(1.0, initial[0, atom] - explained[0, atom])
            excess, grown = peak - penalty, 0.0
            while True:
                for slot in range(count):
                    products[0, slot] = gram[gram_row, atoms[slot]]
                combine(products, slots, count, inverse, count, direction)
                novelty = gram[gram_row, atom]  # the atom's energy outside the active span
                for slot in range(count):
                    novelty -= products[0, slot] * direction[0, slot]
                step = excess / novelty if novelty > dependent * gram[gram_row, atom] else np.inf
                leaving = -1
                for slot in range(count):
                    speed = sign * signs[0, slot] * direction[0, slot]
                    if abs(values[0, slot]) < step * speed:
                        step, leaving = abs(values[0, slot]) / speed, slot
                for slot in range(count):
                    values[0, slot] -= step * sign * direction[0, slot]
                excess, grown = excess - step * novelty, grown + step
                if leaving < 0:
                    break
                _shrink_inverse(inverse, count, leaving, direction)
                count -= 1
                atoms[leaving], gram_rows[leaving] = atoms[count], gram_rows[count]
                values[0, leaving], signs[0, leaving] = values[0, count], signs[0, count]
            if count == most_active or step == np.inf:
                break
            _grow_inverse(inverse, count, direction, novelty)
            atoms[count], gram_rows[count] = atom, gram_row
            values[0, count], signs[0, count] = sign * grown, sign
            count += 1

        if solved[row]:
            codes[row] = 0
            for slot in range(count):
                value = values[0, slot]  # refinement may have taken it a hair past zero
                codes[row, atoms[slot]] = max(value, 0) if positive else value


@inlined
def _strongest(correlations: Reals) -> float:
    """The largest magnitude, or NaN if any is not finite."""
    zero = peaks = faults = splat(0, correlations)
    for column in range(0, correlations.shape[1], lanes(correlations)):
        size = magnitude(load(correlations, 0, column))
        peaks, faults = select(size, peaks, size, peaks), faults + size * zero
    return float(largest(peaks) + total(faults))


@inlined
def _peak(initial: Reals, explained: Reals, positive: bool) -> tuple[float, int]:
    """The largest correlation, |initial − explained|, and its atom."""
    zero = best = where = splat(0, initial)
    columns, stride = lane_numbers(initial), splat(lanes(initial), initial)
    for column in range(0, initial.shape[1], lanes(initial)):
        correlation = load(initial, 0, column) - load(explained, 0, column)
        if not positive:
            correlation = magnitude(correlation)
        where = select(correlation, best, columns, where)
        best = select(correlation, best, correlation, best)
        columns = columns + stride
    peak = largest(best)
    return peak, int(largest(select(splat(peak, initial), best, zero, where)))


@inlined
def _add_outer(matrix: Reals, count: int, vector: Reals, scale: float) -> None:
    """matrix[:count, :count] += scale · vectorᵀ vector. The columns just beyond are clobbered."""
    for column in range(0, count, lanes(matrix)):
        scaled = splat(scale, matrix) * load(vector, 0, column)
        for row in range(count):
            entries = load(matrix, row, column)
            store(matrix, row, column, multiply_add(splat(vector[0, row], matrix), scaled, entries))


@inlined
def _grow_inverse(inverse: Reals, count: int, direction: Reals, novelty: float) -> None:
    """Border the inverse with one more atom."""
    scale = 1 / novelty
    _add_outer(inverse, count, direction, scale)
    for slot in range(count):
        inverse[count, slot] = inverse[slot, count] = -scale * direction[0, slot]
    inverse[count, count] = scale


@inlined
def _shrink_inverse(inverse: Reals, count: int, leaving: int, scratch: Reals) -> None:
    """Take one atom out of the inverse, and move the last into its slot."""
    last = count - 1
    for slot in range(count):
        scratch[0, slot] = inverse[leaving, slot]
    _add_outer(inverse, count, scratch, -1 / scratch[0, leaving])
    for slot in range(last):
        inverse[leaving, slot] = inverse[slot, leaving] = inverse[last, slot]
    inverse[leaving, leaving] = inverse[last, last]
