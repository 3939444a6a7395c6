"""Orthogonal matching pursuit, from the Gram matrix alone (Rubinstein, Zibulevsky and Elad, 2008).

Each chosen atom adds a vector to an orthonormal basis, which is kept only as its correlations with
all atoms. Those hold the Cholesky factor, and update the residual's correlations.
"""

import numpy as np
from numpy.typing import ArrayLike

from subnyq.arrays import Doubles, Flags, Indices
from subnyq.errors import SubnyqError
from subnyq.jit import borrowing, compiled, inlined
from subnyq.kernels.matrices import TILE, Reals, aligned, combine, padded
from subnyq.kernels.simd import lane_numbers, lanes, largest, load, magnitude, select, splat, store
from subnyq.sparse.checks import as_count, as_non_negative, as_signals_and_dictionary, check_finite
from subnyq.sparse.correlation import (
    CACHED_ROWS,
    PRECISIONS,
    Precision,
    Prepared,
    correlate,
    correlate_row,
    energy_of,
    gram_cache,
    prepare,
)
from subnyq.threads import in_threads

MOST_DOUBT = 0.01  # the share of a row's error that may be down to rounding


def omp(
    signals: ArrayLike,
    dictionary: ArrayLike,
    *,
    n_nonzero: int | None = None,
    tolerance: float | None = None,
    order_recursive: bool = False,
) -> Doubles:
    """Code each row greedily, until it meets a limit or no atom can lower its error.

    Args:
        signals: Shape (rows, features).
        dictionary: D, of shape (atoms, features). Atoms may have any norm, and may repeat.
        n_nonzero: The most atoms in a code.
        tolerance: Stop once the squared error ‖x − αD‖² is at most this.
        order_recursive: Take the atom that lowers the error most, as SPAMS does. By default, take
            the one nearest in angle to the residual, as scikit-learn does.

    Returns:
        Dense float64 codes (rows, atoms), each the least-squares fit on its atoms.
    """
    rows, atoms = as_signals_and_dictionary(signals, dictionary)
    if n_nonzero is None and tolerance is None:
        raise SubnyqError("omp needs a limit: give n_nonzero, tolerance or both")
    most = min(atoms.shape)
    if n_nonzero is not None:
        most = min(most, as_count(n_nonzero, "n_nonzero"))
    enough = 0.0 if tolerance is None else as_non_negative(tolerance, "tolerance")
    limits = most, enough, bool(order_recursive)
    codes, solved = _pursue(rows, atoms, limits)
    if not solved.all():
        check_finite(atoms, "dictionary")
        check_finite(rows, "signals")
        left = rows[~solved].astype(np.float64)
        codes[~solved], solved = _pursue(left, atoms.astype(np.float64), limits)
    if not solved.all():
        raise SubnyqError("a norm is beyond 1e-40 to 1e40; rescale the signals or the atoms")
    return codes


def _pursue(rows: Reals, atoms: Reals, limits: tuple[int, float, bool]) -> tuple[Doubles, Flags]:
    """Work in the inputs' precision, and say for which rows that was enough."""
    codes, solved = np.zeros((len(rows), len(atoms))), np.zeros(len(rows), np.bool_)
    shared = atoms, prepare(atoms, len(rows), limits[0], atoms.dtype), PRECISIONS[atoms.itemsize]
    in_threads(
        lambda part: _solve(rows[part], *shared, *limits, codes[part], solved[part]),
        len(rows),
        len(rows) * (atoms.size + 2 * limits[0] ** 2 * len(atoms)),
        TILE,
    )
    return codes, solved


@compiled
def _solve(
    signals: Reals,
    dictionary: Reals,
    prepared: Prepared,
    precision: Precision,
    most: int,
    enough: float,
    order_recursive: bool,
    codes: Doubles,
    solved: Flags,
) -> None:
    """Fill in zeroed codes, and mark those that can be trusted."""
    (n_atoms, features), dtype = dictionary.shape, dictionary.dtype
    tile, initial = padded(TILE, features, dtype), padded(TILE, n_atoms, dtype)
    state = padded(3, n_atoms, dtype)
    energies, scratch = state[:1], padded(1, features, dtype)
    for atom in range(n_atoms):
        energies[0, atom] = _energy(dictionary, atom, precision.widest)
        if energies[0, atom] < 0:
            return
    (gram, gram_row_of), cached = gram_cache(prepared.gram, n_atoms, most), 0
    basis, slots = aligned(most, n_atoms, dtype), np.arange(most)
    chosen, weights, shares = slots.copy(), np.empty((1, most), dtype), np.empty(most)
    values = np.empty(most)
    novelties, explained = state[1:2], state[2:]

    for row in range(len(signals)):
        correlations = correlate_row(signals, row, dictionary, prepared.packed, tile, initial)
        error = energy = _energy(signals, row, precision.widest)
        if energy < 0:
            continue
        if cached > CACHED_ROWS:
            gram_row_of[:], cached = -1, 0
        for atom in range(n_atoms):
            novelties[0, atom] = energies[0, atom]
        count = 0
        while count < most and error > enough:
            atom = _best(correlations, energies, novelties, precision.dependent, order_recursive)
            if (
                atom < 0
                or correlations[0, atom] ** 2 <= precision.least_gain * energy * novelties[0, atom]
            ):
                break
            if gram_row_of[atom] < 0:
                correlate(dictionary, atom, dictionary, scratch, gram, cached)
                gram_row_of[atom], cached = cached, cached + 1
            for slot in range(count):
                weights[0, slot] = basis[slot, atom]
            combine(weights, slots, count, basis, n_atoms, explained)
            scale = 1 / np.sqrt(novelties[0, atom])
            share = correlations[0, atom] * scale
            _extend(gram, gram_row_of[atom], explained, scale, basis, count)
            _deflate(basis, count, share, correlations, novelties)
            novelties[0, atom] = 0
            chosen[count], shares[count], error = atom, share, error - share**2
            count += 1
        fit = basis, chosen, shares, energies, values
        doubt = _fit(*fit, count, energy, precision.epsilon)
        is_sure = doubt <= MOST_DOUBT * max(error, enough)
        if precision.is_last and not is_sure:
            count = _surest_count(*fit, count, energy, precision.epsilon)
        solved[row] = precision.is_last or (is_sure and (count == most or error <= enough))
        for slot in range(count):
            codes[row, chosen[slot]] = values[slot]


@inlined
def _energy(matrix: Reals, row: int, widest: float) -> float:
    """Return −1 for one that is not safe."""
    energy = energy_of(matrix, row)
    is_safe = 1 / widest < energy < widest or not matrix[row].any()
    return energy if is_safe else -1.0


@inlined
def _best(
    correlations: Reals,
    energies: Reals,
    novelties: Reals,
    dependent: float,
    order_recursive: bool,
) -> int:
    """Find the first atom, outside the span so far, of the largest correlation² / energy, or −1."""
    zero = best = where = splat(0, energies)
    best_energy, least = splat(1, energies), splat(dependent, energies)
    columns, stride = lane_numbers(energies), splat(lanes(energies), energies)
    for column in range(0, energies.shape[1], lanes(energies)):
        correlation, novelty = load(correlations, 0, column), load(novelties, 0, column)
        energy = load(energies, 0, column)
        square = select(novelty, least * energy, correlation * correlation, zero)
        if order_recursive:
            energy = magnitude(novelty)
        own, other = square * best_energy, best * energy  # the ratios, without dividing
        where = select(own, other, columns, where)
        best, best_energy = (
            select(own, other, square, best),
            select(own, other, energy, best_energy),
        )
        columns = columns + stride
    ratios = best / best_energy
    peak = largest(ratios)
    first = select(splat(peak, energies), ratios, splat(-np.inf, energies), zero - where)
    return -int(largest(first)) if peak > 0 else -1


@inlined
def _extend(gram: Reals, row: int, explained: Reals, scale: float, basis: Reals, slot: int) -> None:
    for column in range(0, basis.shape[1], lanes(basis)):
        new = load(gram, row, column) - load(explained, 0, column)
        store(basis, slot, column, new * splat(scale, basis))


@inlined
def _deflate(basis: Reals, slot: int, share: float, correlations: Reals, novelties: Reals) -> None:
    for column in range(0, basis.shape[1], lanes(basis)):
        new = load(basis, slot, column)
        store(correlations, 0, column, load(correlations, 0, column) - new * splat(share, basis))
        store(novelties, 0, column, load(novelties, 0, column) - new * new)


@borrowing
def _fit(
    basis: Reals,
    chosen: Indices,
    shares: Doubles,
    energies: Reals,
    values: Doubles,
    count: int,
    energy: float,
    epsilon: float,
) -> float:
    """Find the first `count` coefficients, and return how far rounding may move the error."""
    for slot in range(count - 1, -1, -1):
        left = shares[slot]
        for later in range(slot + 1, count):
            left -= basis[slot, chosen[later]] * values[later]
        values[slot] = left / basis[slot, chosen[slot]]
        energy += values[slot] ** 2 * energies[0, chosen[slot]]
    return float(epsilon * np.sqrt(count) * energy)


@borrowing
def _surest_count(
    basis: Reals,
    chosen: Indices,
    shares: Doubles,
    energies: Reals,
    values: Doubles,
    count: int,
    energy: float,
    epsilon: float,
) -> int:
    """Nearly dependent atoms take huge coefficients. Drop the last ones, if they may do harm."""
    best, least, error = 0, energy, energy
    for kept in range(1, count + 1):
        error -= shares[kept - 1] ** 2
        doubt = _fit(basis, chosen, shares, energies, values, kept, energy, epsilon)
        if abs(error) + doubt < least:
            best, least = kept, abs(error) + doubt
    _fit(basis, chosen, shares, energies, values, best, energy, epsilon)
    return best
