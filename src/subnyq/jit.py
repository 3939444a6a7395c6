"""Numba compilation, set up once and seen by the type checker."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile on first use and cache on disk. Arithmetic stays exact, so results repeat."""
    return _cached(function)


def compiled_sums(function: Function) -> Function:
    """Like `compiled`, but sums may be reordered, which lets them be vectorised."""
    return _cached(function, fastmath={"reassoc", "contract"})


def borrowing(function: Function) -> Function:
    """Like `compiled`, for a loop that makes no array and so need not count references to any."""
    return _cached(function, _nrt=False)


def inlined(function: Function) -> Function:
    """Compile into each caller, for helpers so short that a call would cost more."""
    return cast(Function, numba.njit(forceinline=True, error_model="numpy")(function))


def _cached(function: Function, **options: Any) -> Function:
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:
        # Numba found no folder to write to. A shared temporary one would let others plant code.
        return cast(Function, numba.njit(**options)(function))
