"""An exact active-set method: the fastest route for sparse codes and for small batches.

The atom that correlates most with the residual enters, and its coefficient grows while the active
ones move to keep their correlations at ±penalty. One that reaches zero on the way leaves. This is
Goldfarb and Idnani's method applied to the lasso's dual. The active atoms stay independent, so
duplicates and overcomplete dictionaries need no special care.
"""

import numpy as np

from subnyq.arrays import Doubles, Flags
from subnyq.jit import compiled, compiled_sums, inlined
from subnyq.kernels.matrices import Reals, aligned, combine, padded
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
)
from subnyq.sparse.duality import lower_bound

ROUNDING = 8 * float(np.finfo(np.float64).eps)
UNDERFLOW = 1e-290
DEPENDENT = 1e-12  # an atom with less of its energy outside the active span lies in that span
REFINEMENTS = 8
CACHED_ROWS = 4096  # of the Gram matrix


@compiled
def solve(
    signals: Reals,
    dictionary: Reals,
    penalty: float,
    tolerance: float,
    codes: Doubles,
    solved: Flags,
) -> None:
    """Write the code of each row that is not yet `solved`, and mark it if it is certified.

    A row is given up when rounding stalls it.
    """
    n_atoms, most_active = len(dictionary), min(dictionary.shape)
    most_steps = 12 * most_active + REFINEMENTS
    # Rows of the Gram matrix are computed on first use, so a small batch pays for few of them.
    gram = aligned(min(n_atoms, CACHED_ROWS + most_steps), n_atoms, np.float64)
    gram_row_of, cached = np.full(n_atoms, -1), 0
    vector = padded(1, signals.shape[1], np.float64)
    initial, explained = padded(2, n_atoms, np.float64).reshape(2, 1, -1)

    # The active atoms fill the first `count` slots of these. `inverse` is of their Gram matrix.
    slots = np.arange(most_active + 1)
    atoms, gram_rows = slots.copy(), slots.copy()
    values, signs, products, direction = padded(4, len(slots), np.float64).reshape(4, 1, -1)
    inverse = aligned(len(slots), len(slots), np.float64)

    for row in range(len(signals)):
        if solved[row]:
            continue
        if len(gram) < n_atoms and cached > CACHED_ROWS:
            gram_row_of[:], cached = -1, 0
        energy = _correlate(signals, row, dictionary, vector, initial, 0)
        count = refinements = 0
        for _ in range(most_steps):
            combine(values, gram_rows, count, gram, n_atoms, explained)
            peak, atom = _peak(initial, explained)

            overlap, fitted, size, spread, is_active = energy, 0.0, 0.0, 0.0, False
            for slot in range(count):
                value, active = values[0, slot], atoms[slot]
                overlap -= value * initial[0, active]
                fitted += value * explained[0, active]
                size += abs(value)
                spread += value**2 * gram[gram_rows[slot], active]
                is_active |= active == atom
            misfit = 2 * overlap - energy + fitted
            objective = 0.5 * misfit + penalty * size + ROUNDING * (energy + spread) + UNDERFLOW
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
                _correlate(dictionary, atom, dictionary, vector, gram, cached)
                gram_row_of[atom], cached = cached, cached + 1
            gram_row = gram_row_of[atom]
            sign = np.copysign(1.0, initial[0, atom] - explained[0, atom])
            excess, grown = peak - penalty, 0.0
            while True:
                for slot in range(count):
                    products[0, slot] = gram[gram_row, atoms[slot]]
                combine(products, slots, count, inverse, count, direction)
                novelty = gram[gram_row, atom]  # the atom's energy outside the active span
                for slot in range(count):
                    novelty -= products[0, slot] * direction[0, slot]
                step = excess / novelty if novelty > DEPENDENT * gram[gram_row, atom] else np.inf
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
                codes[row, atoms[slot]] = values[0, slot]


@compiled_sums
def _correlate(
    source: Reals, row: int, dictionary: Reals, vector: Doubles, out: Doubles, out_row: int
) -> float:
    """out[out_row] = dictionary @ source[row] in float64. Returns the energy of source[row]."""
    energy, last = 0.0, len(dictionary) - 1
    for column in range(source.shape[1]):
        vector[0, column] = source[row, column]
        energy += vector[0, column] ** 2
    for first in range(0, len(dictionary), 4):
        second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
        a = b = c = d = 0.0
        for column in range(source.shape[1]):
            a += vector[0, column] * dictionary[first, column]
            b += vector[0, column] * dictionary[second, column]
            c += vector[0, column] * dictionary[third, column]
            d += vector[0, column] * dictionary[fourth, column]
        out[out_row, first], out[out_row, second] = a, b
        out[out_row, third], out[out_row, fourth] = c, d
    for column in range(len(dictionary), out.shape[1]):
        out[out_row, column] = 0
    return energy


@inlined
def _peak(initial: Doubles, explained: Doubles) -> tuple[float, int]:
    """The largest correlation, |initial − explained|, and its atom."""
    zero = best = where = splat(0, initial)
    columns, stride = lane_numbers(initial), splat(lanes(initial), initial)
    for column in range(0, initial.shape[1], lanes(initial)):
        correlation = magnitude(load(initial, 0, column) - load(explained, 0, column))
        where = select(correlation, best, columns, where)
        best = select(correlation, best, correlation, best)
        columns = columns + stride
    peak = largest(best)
    return peak, int(largest(select(splat(peak, initial), best, zero, where)))


@inlined
def _add_outer(matrix: Doubles, count: int, vector: Doubles, scale: float) -> None:
    """matrix[:count, :count] += scale · vectorᵀ vector. The columns just beyond are clobbered."""
    for column in range(0, count, lanes(matrix)):
        scaled = splat(scale, matrix) * load(vector, 0, column)
        for row in range(count):
            entries = load(matrix, row, column)
            store(matrix, row, column, multiply_add(splat(vector[0, row], matrix), scaled, entries))


@inlined
def _grow_inverse(inverse: Doubles, count: int, direction: Doubles, novelty: float) -> None:
    """Border the inverse with one more atom."""
    scale = 1 / novelty
    _add_outer(inverse, count, direction, scale)
    for slot in range(count):
        inverse[count, slot] = inverse[slot, count] = -scale * direction[0, slot]
    inverse[count, count] = scale


@inlined
def _shrink_inverse(inverse: Doubles, count: int, leaving: int, scratch: Doubles) -> None:
    """Take one atom out of the inverse, and move the last into its slot."""
    last = count - 1
    for slot in range(count):
        scratch[0, slot] = inverse[leaving, slot]
    _add_outer(inverse, count, scratch, -1 / scratch[0, leaving])
    for slot in range(last):
        inverse[leaving, slot] = inverse[slot, leaving] = inverse[last, slot]
    inverse[leaving, leaving] = inverse[last, last]
