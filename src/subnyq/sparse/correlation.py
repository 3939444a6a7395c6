"""Correlations with the atoms, for the solvers that take one row at a time."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from subnyq.arrays import Indices
from subnyq.jit import compiled, compiled_sums, inlined
from subnyq.kernels.matrices import TILE, Reals, aligned, copy_row, in_strips, multiply, padded

CACHED_ROWS = 4096  # of the Gram matrix


class Precision(NamedTuple):
    epsilon: float
    dependent: float  # an atom with less of its energy outside the span so far lies in that span
    least_gain: float  # of a signal's energy: a smaller one would fit only rounding errors
    widest: float  # energies between this and its inverse can be multiplied three at a time
    is_last: bool  # whether there is no finer one to pass a doubtful row to


PRECISIONS = {
    4: Precision(float(np.finfo(np.float32).eps), 3e-5, 1e-10, 1e8, False),
    8: Precision(float(np.finfo(np.float64).eps), 1e-12, 1e-20, 1e80, True),
}
"""By the bytes in a number."""


@compiled_sums
def correlate(
    source: Reals, row: int, dictionary: Reals, vector: Reals, out: Reals, out_row: int
) -> None:
    """out[out_row] = dictionary @ source[row]."""
    last = len(dictionary) - 1
    copy_row(source, row, vector, 0)
    for first in range(0, len(dictionary), 4):
        second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
        a = b = c = d = out.dtype.type(0)
        for column in range(source.shape[1]):
            a += vector[0, column] * dictionary[first, column]
            b += vector[0, column] * dictionary[second, column]
            c += vector[0, column] * dictionary[third, column]
            d += vector[0, column] * dictionary[fourth, column]
        out[out_row, first], out[out_row, second] = a, b
        out[out_row, third], out[out_row, fourth] = c, d
    for column in range(len(dictionary), out.shape[1]):
        out[out_row, column] = 0


@inlined
def correlate_tile(
    source: Reals, first: int, packed: Reals, tile: Reals, out: Reals, skipped: int = 0
) -> None:
    """Correlate the rows from `first` on, as many as fill `tile`."""
    for row in range(min(TILE, len(source) - first)):
        copy_row(source, first + row, tile, row)
    multiply(tile, packed, out, skipped)


@compiled
def gram_matrix(dictionary: Reals, packed: Reals) -> Reals:
    """Return D Dᵀ, with padded rows."""
    count, features = dictionary.shape
    gram: Reals = aligned(count + TILE, count, packed.dtype)
    tile = padded(TILE, features, packed.dtype)
    for first in range(0, count, TILE):
        correlate_tile(dictionary, first, packed, tile, gram[first : first + TILE], first)
        for column in range(first):
            for row in range(first, min(first + TILE, count)):
                gram[row, column] = gram[column, row]
    return gram[:count]


class Prepared(NamedTuple):
    """What is worth working out in advance for a batch. Either may be empty."""

    packed: Reals  # for `correlate_tile`, which is several times faster than `correlate`
    gram: Reals


@cache
def unprepared(dtype: np.dtype[Any]) -> Prepared:
    return Prepared(np.empty((0, 0), dtype), np.empty((0, 0), dtype))


def prepare(dictionary: Reals, rows: int, atoms_used: float, dtype: np.dtype[Any]) -> Prepared:
    """Without a Gram matrix, a solver computes each of its rows on first use."""
    if rows < TILE:
        return unprepared(dtype)
    packed = in_strips(dictionary, dtype)
    is_worth_it = len(dictionary) <= min(CACHED_ROWS, 4 * rows * atoms_used)
    return (
        Prepared(packed, gram_matrix(dictionary, packed))
        if is_worth_it
        else Prepared(packed, packed[:0])
    )


@inlined
def gram_cache(gram: Reals, n_atoms: int, most_a_row: int) -> tuple[Reals, Indices]:
    """Return room for the Gram matrix's rows, and each atom's place in it or −1."""
    if len(gram):
        return gram, np.arange(n_atoms)
    return aligned(min(n_atoms, CACHED_ROWS + most_a_row), n_atoms, gram.dtype), np.full(
        n_atoms, -1
    )


@inlined
def correlate_row(
    signals: Reals, row: int, dictionary: Reals, packed: Reals, tile: Reals, out: Reals
) -> Reals:
    """Return a row's correlations, as a row of `out`. Each tile's first row must come first."""
    if not len(packed):
        correlate(signals, row, dictionary, tile, out, row % TILE)
    elif row % TILE == 0:
        correlate_tile(signals, row, packed, tile, out)
    return out[row % TILE : row % TILE + 1]


@compiled_sums
def energy_of(matrix: Reals, row: int) -> float:
    energy = 0.0
    for column in range(matrix.shape[1]):
        energy += np.float64(matrix[row, column]) ** 2
    return energy
