"""Matrices laid out for SIMD, and their products."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from subnyq.arrays import Floats, Indices
from subnyq.jit import borrowing, compiled, inlined
from subnyq.kernels.simd import (
    VECTOR_BYTES,
    lanes,
    load,
    multiply_add,
    opaque,
    select,
    splat,
    store,
)

Reals = NDArray[np.floating[Any]]

TILE = 8  # rows that `multiply` keeps in registers at once

PAIRS = VECTOR_BYTES == 64
"""Only AVX-512 has the registers for two strips of sums at once."""

_blas_lock = threading.Lock()
_find_libraries = cache(ThreadpoolController)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread: once woken, its others spin on the cores that `in_threads` needs."""
    with _blas_lock, _find_libraries().limit(limits=1, user_api="blas"):
        yield


@compiled
def aligned(rows: int, columns: int, dtype: Any) -> Any:
    """An unfilled matrix whose rows are whole, aligned vectors: (rows, columns rounded up)."""
    step = lanes(np.empty(0, dtype))
    width = -(-columns // step) * step
    memory = np.empty(rows * width + step, dtype)
    skip = -np.int64(memory.ctypes.data) % VECTOR_BYTES // memory.itemsize
    return memory[skip : skip + rows * width].reshape(rows, width)


@compiled
def padded(rows: int, columns: int, dtype: Any) -> Any:
    """An aligned matrix of zeros."""
    matrix = aligned(rows, columns, dtype)
    matrix.reshape(-1)[:] = 0
    return matrix


def pack(matrix: Reals) -> Floats:
    """Lay a matrix out as `multiply` reads it, in float32."""
    packed: Floats = in_strips(np.ascontiguousarray(matrix.T, np.float64), np.dtype(np.float32))
    return packed


@compiled
def in_strips(columns: Reals, dtype: Any) -> Any:
    """Pack the matrix that has these columns: strips one vector wide, end to end."""
    (count, depth), step = columns.shape, lanes(np.empty(0, dtype))
    packed = padded(-(-count // step) * depth, step, dtype)
    for column in range(count):
        strip, lane = packed[column // step * depth :], column % step
        for row in range(depth):
            strip[row, lane] = columns[column, row]
    return packed


@inlined
def clip(vector: Any, low: Any, high: Any) -> Any:
    """Limit each lane of a vector. What is cut off, vector - clip, is the soft threshold."""
    capped = select(vector, high, high, vector)
    return select(low, capped, low, capped)


@inlined
def tile_product(rows: Reals, top: int, matrix: Reals, first: int, depth: int, start: Any) -> Any:
    """start + rows[top : top + TILE] @ matrix[first : first + depth], as one vector a row.

    Every sum runs in the same order, so unlike in BLAS no row depends on its neighbours.
    """
    tile, totals = rows[top : top + TILE], (start, start, start, start, start, start, start, start)
    for position in range(depth):
        # Left to itself, LLVM derives each row's address from the last, a chain that is slower
        # than the arithmetic.
        totals = _accumulate(tile, opaque(position), load(matrix, first + position, 0), totals)
    return totals


@inlined
def tile_products(
    rows: Reals, top: int, matrix: Reals, firsts: tuple[int, int], depth: int, a: Any, b: Any
) -> Any:
    """`tile_product` for two strips, which start from `a` and `b`. It halves the loads."""
    tile, left, right = rows[top : top + TILE], (a, a, a, a, a, a, a, a), (b, b, b, b, b, b, b, b)
    for position in range(depth):
        inner = opaque(position)
        left = _accumulate(tile, inner, load(matrix, firsts[0] + position, 0), left)
        right = _accumulate(tile, inner, load(matrix, firsts[1] + position, 0), right)
    return left, right


@inlined
def _accumulate(tile: Reals, inner: int, entries: Any, totals: Any) -> Any:
    return (
        multiply_add(splat(tile[0, inner], tile), entries, totals[0]),
        multiply_add(splat(tile[1, inner], tile), entries, totals[1]),
        multiply_add(splat(tile[2, inner], tile), entries, totals[2]),
        multiply_add(splat(tile[3, inner], tile), entries, totals[3]),
        multiply_add(splat(tile[4, inner], tile), entries, totals[4]),
        multiply_add(splat(tile[5, inner], tile), entries, totals[5]),
        multiply_add(splat(tile[6, inner], tile), entries, totals[6]),
        multiply_add(splat(tile[7, inner], tile), entries, totals[7]),
    )


@borrowing
def multiply(tile: Reals, matrix: Reals, out: Reals, skipped: int = 0) -> None:
    """out = tile @ matrix, for TILE rows, a packed matrix and a padded `out`.

    The first `skipped` columns of `out` need not be written.
    """
    step, zero = lanes(out), splat(0, out)
    strips, strip = out.shape[1] // step, skipped // step
    depth = len(matrix) // strips
    while PAIRS and strip + 1 < strips:
        firsts = strip * depth, (strip + 1) * depth
        left, right = tile_products(tile, 0, matrix, firsts, depth, zero, zero)
        _store_column(left, out, strip * step)
        _store_column(right, out, (strip + 1) * step)
        strip += 2
    for last in range(strip, strips):
        _store_column(tile_product(tile, 0, matrix, last * depth, depth, zero), out, last * step)


@inlined
def _store_column(totals: Any, out: Reals, column: int) -> None:
    for row, total in enumerate(totals):
        store(out, row, column, total)


@inlined
def combine(
    weights: Reals, rows: Indices, count: int, matrix: Reals, width: int, out: Reals
) -> None:
    """out[0, :width] = weights[0, :count] @ matrix[rows[:count], :width], on padded matrices."""
    step = lanes(matrix)
    column = 0
    while column + 3 * step < width:  # four sums at once hide the latency of each
        a = b = c = d = splat(0, out)
        for slot in range(count):
            weight, row = splat(weights[0, slot], out), rows[slot]
            a = multiply_add(weight, load(matrix, row, column), a)
            b = multiply_add(weight, load(matrix, row, column + step), b)
            c = multiply_add(weight, load(matrix, row, column + 2 * step), c)
            d = multiply_add(weight, load(matrix, row, column + 3 * step), d)
        for total in (a, b, c, d):
            store(out, 0, column, total)
            column += step
    while column < width:
        a = splat(0, out)
        for slot in range(count):
            a = multiply_add(splat(weights[0, slot], out), load(matrix, rows[slot], column), a)
        store(out, 0, column, a)
        column += step


@inlined
def copy_row(source: NDArray[Any], source_row: int, target: NDArray[Any], target_row: int) -> None:
    """Copy as many columns as both matrices have; several times faster than Numba's slices."""
    for column in range(min(source.shape[1], target.shape[1])):
        target[target_row, column] = source[source_row, column]
