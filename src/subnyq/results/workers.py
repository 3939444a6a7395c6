"""Shares work among local processes, or among the workers of a Dask cluster."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ProcessPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import NamedTuple

from subnyq.errors import SubnyqError

THREAD_VARIABLES = [f"{name}_NUM_THREADS" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA")]
CONNECT_S = 10
ANSWER_S = 60  # for a scheduler that is connected
PATIENCE_S = 60  # for a worker to join
QUIET_S = 2  # without a result, before the cluster is checked


class ClusterError(SubnyqError):
    """The cluster can do no more work."""


class Pool(NamedTuple):
    executor: Executor
    death: type[Exception]  # the error with which it says that a worker died
    check: Callable[[], None] = lambda: None  # raises if no result can come any more


def share_out[Thing](
    work: Callable[[Sequence[Thing]], list[Thing]],
    things: Sequence[Thing],
    size: int,
    crashed: Callable[[Thing], Thing],
    *,
    jobs: int,
    scheduler: str | None,
    on_wait: Callable[[str], object] = lambda reason: None,
) -> Iterator[Thing]:
    """Yield what `work` makes of `things`, `size` at a time.

    When a worker dies, the unfinished things are tried again in ever smaller groups, so that
    only a thing that kills a worker all alone is given up as `crashed`.
    """
    start: Callable[[], AbstractContextManager[Pool]]
    start = partial(_cluster, scheduler, on_wait) if scheduler else partial(_processes, jobs)
    groups = [things]
    while groups:
        group = groups.pop()
        lost: list[Thing] = []
        with start() as pool:
            tasks = [group[at : at + size] for at in range(0, len(group), size)]
            futures = {pool.executor.submit(work, task): task for task in tasks}
            for future in _as_completed(futures, pool.check):
                try:
                    yield from future.result()
                except pool.death:
                    lost += futures[future]
        if len(group) == 1:
            yield from map(crashed, lost)
        else:
            groups += filter(None, (lost[len(lost) // 2 :], lost[: len(lost) // 2]))


def _as_completed[Thing](
    futures: Collection[Future[Thing]], check: Callable[[], None]
) -> Iterator[Future[Thing]]:
    """Yield futures as they end, and call `check` whenever none has for a while."""
    ended: SimpleQueue[Future[Thing]] = SimpleQueue()
    for future in futures:
        future.add_done_callback(ended.put)
    left = len(futures)
    while left:
        try:
            yield ended.get(timeout=QUIET_S)
            left -= 1
        except Empty:
            check()


@contextmanager
def _processes(jobs: int) -> Iterator[Pool]:
    context = multiprocessing.get_context("spawn")
    executor = ProcessPoolExecutor(jobs, context, _start_worker)
    try:
        yield Pool(executor, BrokenExecutor)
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
def _cluster(address: str, on_wait: Callable[[str], object]) -> Iterator[Pool]:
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
            f"{address}: no Dask scheduler answers there; "
            "start one with `dask scheduler --host HOST`"
        ) from error

    def check() -> None:
        if client.nthreads(callback_timeout=ANSWER_S):
            return
        on_wait(f"{address} has no workers; waiting {PATIENCE_S} s for one")
        try:
            client.wait_for_workers(1, timeout=PATIENCE_S)
        except TimeoutError as error:
            raise ClusterError(
                f"{address}: the cluster has no workers; start some with `dask worker {address}`"
            ) from error

    try:
        check()
        yield Pool(client.get_executor(pure=False), KilledWorker, check)
    except Exception as error:
        # A client that has lost its scheduler raises errors of many kinds.
        if isinstance(error, CancelledError | OSError) or client.status != "running":
            raise ClusterError(
                f"{address}: the Dask scheduler stopped answering; start it again"
            ) from error
        raise
    finally:
        with suppress(TimeoutError):
            client.close(timeout=CONNECT_S)
