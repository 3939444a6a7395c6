"""Checks on what callers pass in."""

import math
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from subnyq.errors import SubnyqError
from subnyq.kernels.matrices import Reals


def as_matrix(values: ArrayLike, name: str, *, columns: int | None = None) -> Reals:
    """A finite, contiguous matrix: float32 if it came so, else float64."""
    matrix = as_reals(values, name, columns)
    check_finite(matrix, name)
    return matrix


def check_finite(matrix: Reals, name: str) -> None:
    if not np.isfinite(matrix).all():
        row = np.isfinite(matrix).all(axis=1).argmin()
        raise SubnyqError(f"row {row} of {name} holds NaN or infinity; drop or fill it")


def as_reals(values: ArrayLike, name: str, columns: int | None) -> Reals:
    try:
        matrix = np.asarray(values)
    except ValueError as error:
        raise SubnyqError(f"{name} must have rows of one length") from error
    if matrix.dtype.kind not in "fiub":
        raise SubnyqError(f"{name} must hold real numbers, not {matrix.dtype}")
    if matrix.ndim != 2 or matrix.shape[1] == 0:
        raise SubnyqError(
            f"{name} must be a matrix with at least one column, not of shape {matrix.shape}; "
            "pass a single row as row[None]"
        )
    if columns is not None and matrix.shape[1] != columns:
        raise SubnyqError(f"{name} must have {columns} columns, not {matrix.shape[1]}")
    return np.ascontiguousarray(matrix, np.float32 if matrix.dtype == np.float32 else np.float64)


def as_dictionary(values: ArrayLike) -> Reals:
    """A matrix of at least one atom."""
    dictionary = _as_atoms(values)
    check_finite(dictionary, "dictionary")
    return dictionary


def _as_atoms(values: ArrayLike) -> Reals:
    dictionary = as_reals(values, "dictionary", None)
    if len(dictionary) == 0:
        raise SubnyqError("dictionary must have at least one atom")
    return dictionary


def as_signals_and_dictionary(signals: ArrayLike, dictionary: ArrayLike) -> tuple[Reals, Reals]:
    """Two matrices of one width and one precision. They are left to `check_finite`."""
    atoms = _as_atoms(dictionary)
    rows = as_reals(signals, "signals", atoms.shape[1])
    if rows.dtype == atoms.dtype:
        return rows, atoms
    return rows.astype(np.float64, copy=False), atoms.astype(np.float64, copy=False)


def as_positive(value: object, name: str) -> float:
    """A finite number above zero."""
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise SubnyqError(f"{name} must be a finite number above 0, not {value!r}")
    return float(value)


def as_non_negative(value: object, name: str) -> float:
    """A finite number of at least zero."""
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise SubnyqError(f"{name} must be a finite number of 0 or more, not {value!r}")
    return float(value)


def as_count(value: object, name: str, *, least: int = 1) -> int:
    """A whole number of at least `least`."""
    if not isinstance(value, Integral) or int(value) < least:
        raise SubnyqError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)
