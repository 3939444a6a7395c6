"""Numba compilation, set up once and seen by the type checker."""

from collections.abc import Callable
from typing import Any, cast

import numba


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use and cache on disk. Arithmetic stays exact, so results repeat."""
    return _cached(function)


def compiled_sums[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `compiled`, but sums may be reordered, which lets them be vectorised."""
    return _cached(function, fastmath={"reassoc", "contract"})


def borrowing[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `compiled`, for a loop that makes no array and so need not count references to any."""
    return _cached(function, _nrt=False)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile into each caller, for helpers so short that a call would cost more."""
    return cast(Function, numba.njit(forceinline=True, error_model="numpy")(function))


def _cached[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:
        # Numba found no folder to write to. A shared temporary one would let others plant code.
        return cast(Function, numba.njit(**options)(function))
