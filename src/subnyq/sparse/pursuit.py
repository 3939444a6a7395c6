"""Orthogonal matching pursuit, from the Gram matrix alone (Rubinstein, Zibulevsky and Elad, 2008).

Each chosen atom adds a vector to an orthonormal basis, which is kept only as its correlations with
all atoms. Those hold the Cholesky factor, and update the residual's correlations.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from subnyq.arrays import Doubles, Indices
from subnyq.errors import SubnyqError
from subnyq.jit import borrowing, compiled, inlined
from subnyq.kernels.matrices import TILE, Reals, aligned, combine, padded
from subnyq.kernels.simd import lane_numbers, lanes, largest, load, magnitude, select, splat, store
from subnyq.sparse.checks import as_count, as_non_negative, as_signals_and_dictionary, check_finite
from subnyq.sparse.correlation import (
    CACHED_ROWS,
    Prepared,
    correlate,
    correlate_row,
    energy_of,
    gram_cache,
    prepare,
)
from subnyq.threads import in_threads


class _Precision(NamedTuple):
    dependent: float  # an atom with less of its energy outside the span so far lies in that span
    rounding: float  # of a signal's energy: a smaller gain would fit only rounding errors
    widest: float  # energies between this and its inverse can be multiplied three at a time


PRECISIONS = {4: _Precision(3e-5, 1e-10, 1e8), 8: _Precision(1e-12, 1e-20, 1e80)}
"""By the bytes in a number."""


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
        Dense float64 codes (rows, atoms), each the least-squares fit on its atoms. They are
        worked out in float32 if both inputs are.
    """
    rows, atoms = as_signals_and_dictionary(signals, dictionary)
    if n_nonzero is None and tolerance is None:
        raise SubnyqError("omp needs a limit: give n_nonzero, tolerance or both")
    most = min(atoms.shape)
    if n_nonzero is not None:
        most = min(most, as_count(n_nonzero, "n_nonzero"))
    enough = 0.0 if tolerance is None else as_non_negative(tolerance, "tolerance")
    limits = most, enough, bool(order_recursive)
    codes = _pursue(rows, atoms, limits)
    if codes is None:
        check_finite(atoms, "dictionary")
        check_finite(rows, "signals")
        codes = _pursue(rows.astype(np.float64), atoms.astype(np.float64), limits)
    if codes is None:
        raise SubnyqError("a norm is beyond 1e-40 to 1e40; rescale the signals or the atoms")
    return codes


def _pursue(rows: Reals, atoms: Reals, limits: tuple[int, float, bool]) -> Doubles | None:
    """Return None if a norm is too large or small for the precision."""
    codes, most, are_safe = np.zeros((len(rows), len(atoms))), limits[0], []
    shared = atoms, prepare(atoms, len(rows), most, atoms.dtype), PRECISIONS[atoms.itemsize]
    in_threads(
        lambda part: are_safe.append(_solve(rows[part], *shared, *limits, codes[part])),
        len(rows),
        len(rows) * (atoms.size + 2 * most**2 * len(atoms)),
        TILE,
    )
    return codes if all(are_safe) else None


@compiled
def _solve(
    signals: Reals,
    dictionary: Reals,
    prepared: Prepared,
    precision: _Precision,
    most: int,
    enough: float,
    order_recursive: bool,
    codes: Doubles,
) -> bool:
    """Fill in zeroed codes. Say whether every norm was safe."""
    (n_atoms, features), dtype = dictionary.shape, dictionary.dtype
    tile, initial = padded(TILE, features, dtype), padded(TILE, n_atoms, dtype)
    state = padded(3, n_atoms, dtype)
    energies, scratch = state[:1], padded(1, features, dtype)
    for atom in range(n_atoms):
        energies[0, atom] = _energy(dictionary, atom, precision.widest)
        if energies[0, atom] < 0:
            return False
    (gram, gram_row_of), cached = gram_cache(prepared.gram, n_atoms, most), 0
    basis, slots = aligned(most, n_atoms, dtype), np.arange(most)
    chosen, weights, shares = slots.copy(), np.empty((1, most), dtype), np.empty(most)
    novelties, explained = state[1:2], state[2:]

    for row in range(len(signals)):
        correlations = correlate_row(signals, row, dictionary, prepared.packed, tile, initial)
        error = energy = _energy(signals, row, precision.widest)
        if energy < 0:
            return False
        if cached > CACHED_ROWS:
            gram_row_of[:], cached = -1, 0
        for atom in range(n_atoms):
            novelties[0, atom] = energies[0, atom]
        count = 0
        while count < most and error > enough:
            atom = _best(correlations, energies, novelties, precision.dependent, order_recursive)
            if (
                atom < 0
                or correlations[0, atom] ** 2 <= precision.rounding * energy * novelties[0, atom]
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
        _back_substitute(basis, chosen, shares, count, codes[row])
    return True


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
def _back_substitute(basis: Reals, chosen: Indices, shares: Reals, count: int, code: Reals) -> None:
    for slot in range(count - 1, -1, -1):
        for later in range(slot + 1, count):
            shares[slot] -= basis[slot, chosen[later]] * shares[later]
        shares[slot] /= basis[slot, chosen[slot]]
        code[chosen[slot]] = shares[slot]
