"""Shares work among local processes, or among the workers of a Dask cluster."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, as_completed
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import TypeVar

from subnyq.errors import SubnyqError

Thing = TypeVar("Thing")

THREAD_VARIABLES = [f"{name}_NUM_THREADS" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA")]
CONNECT_S = 10

Pool = tuple[Executor, type[Exception]]
"""An executor, and the error with which it says that a worker died."""


def share_out(
    work: Callable[[Sequence[Thing]], list[Thing]],
    things: Sequence[Thing],
    size: int,
    crashed: Callable[[Thing], Thing],
    *,
    jobs: int,
    scheduler: str | None,
) -> Iterator[Thing]:
    """Yield what `work` makes of `things`, `size` at a time.

    When a worker dies, the unfinished things are tried again in ever smaller groups, so that
    only a thing that kills a worker all alone is given up as `crashed`.
    """
    pool: Callable[[], AbstractContextManager[Pool]]
    pool = partial(_cluster, scheduler) if scheduler else partial(_processes, jobs)
    groups = [things]
    while groups:
        group = groups.pop()
        lost: list[Thing] = []
        with pool() as (executor, death):
            tasks = [group[at : at + size] for at in range(0, len(group), size)]
            futures = {executor.submit(work, task): task for task in tasks}
            for future in as_completed(futures):
                try:
                    yield from future.result()
                except death:
                    lost += futures[future]
        if len(group) == 1:
            yield from map(crashed, lost)
        else:
            groups += filter(None, (lost[len(lost) // 2 :], lost[: len(lost) // 2]))


@contextmanager
def _processes(jobs: int) -> Iterator[Pool]:
    context = multiprocessing.get_context("spawn")
    executor = ProcessPoolExecutor(jobs, context, _start_worker)
    try:
        yield executor, BrokenExecutor
    finally:
        executor.shutdown(cancel_futures=True)


def _start_worker() -> None:
    # This runs before the numerical libraries load, which is when they count their threads.
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    threading.Thread(target=_die_with_parent, daemon=True).start()


def _die_with_parent() -> None:
    """A worker that outlived a killed run would write into the folders of the next."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


@contextmanager
def _cluster(address: str) -> Iterator[Pool]:
    try:
        from distributed import Client, KilledWorker
    except ModuleNotFoundError as error:
        raise SubnyqError(
            '--scheduler needs Dask; in the subnyq checkout, run: pip install ".[cluster]"'
        ) from error
    try:
        client = Client(address, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SubnyqError(
            f"{address}: no Dask scheduler answers there; start one with `dask scheduler`"
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=6 * CONNECT_S)
        except TimeoutError as error:
            raise SubnyqError(
                f"{address}: the cluster has no workers; start some with `dask worker {address}`"
            ) from error
        yield client.get_executor(pure=False), KilledWorker
