"""Shares compiled work among plain threads.

Numba's own pools are unsafe after a fork or under concurrent callers.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numba

THREAD_WORK = 2e7  # multiply-adds that pay for starting a thread


def most_threads() -> int:
    """Return Numba's limit without starting its pool, which would undo `OMP_NUM_THREADS`."""
    try:
        numba.threading_layer()  # type: ignore[attr-defined]
    except ValueError:
        return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    return int(numba.get_num_threads())


def in_threads(task: Callable[[slice], object], rows: int, work: float, tile: int) -> None:
    """Run `task` on slices that cover `rows`, on as many of Numba's threads as `work` pays for.

    Cuts fall between tiles of rows, so that results don't depend on the number of threads.
    """
    tiles = -(-rows // tile)
    worth = min(tiles, int(work / THREAD_WORK))
    threads = min(worth, most_threads()) if worth > 1 else 1
    parts = [
        slice(tile * (tiles * part // threads), tile * (tiles * (part + 1) // threads))
        for part in range(threads)
    ]
    if threads == 1:
        task(parts[0])
        return
    with ThreadPoolExecutor(threads - 1) as pool:
        others = pool.map(task, parts[1:])
        task(parts[0])
        list(others)
