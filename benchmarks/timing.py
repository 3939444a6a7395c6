"""Timing beside peers, at 1 and at 2 threads."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable, Collection

THREAD_VARIABLES = [f"{name}_NUM_THREADS" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA")]
# Idle threads of one solver's library would otherwise spin through the next solver's run.
NO_SPINNING = {"OPENBLAS_THREAD_TIMEOUT": "18", "GOMP_SPINCOUNT": "10000"}


def at_each_thread_count(
    benchmark: Callable[..., None], description: str, **choices: Collection[str]
) -> None:
    """Run `benchmark(threads)`, each count in a new process: libraries read theirs on import.

    Each of `choices` becomes an option that picks some of its values, and is passed on by name.
    """
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    for name, values in choices.items():
        parser.add_argument(f"--{name}", nargs="+", choices=values, default=list(values))
    options = vars(parser.parse_args())
    for threads in options.pop("threads"):
        wanted = dict.fromkeys(THREAD_VARIABLES, str(threads)) | NO_SPINNING
        if wanted.items() <= os.environ.items():
            print(f"\n{threads} thread(s)\n")
            benchmark(threads, **options)
        else:
            command = [sys.executable, *sys.orig_argv[1:], "--threads", str(threads)]
            subprocess.run(command, env=os.environ | wanted, check=True)


def seconds(call: Callable[[], object], budget_s: float = 0.1) -> float:
    """The shortest time of as many calls as start within the budget."""
    times = []
    while sum(times) < budget_s:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def print_row(*cells: object, header: bool = False) -> None:
    """Print one row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    if header:
        print("|---" * len(cells) + "|")
