"""A thousand 30-second records through `run`, beside wfdb reading and writing them."""

import os
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import wfdb

from benchmarks.processes import measure_command
from benchmarks.timing import THREAD_VARIABLES, print_row
from subnyq.io import open_data

RECORDS = 1000


def thirty_second_records():
    entries = (entry for entry in open_data("cinc2017").entries if entry.read().duration_s == 30)
    return [next(entries).path for _ in range(RECORDS)]


def wfdb_seconds(paths, folder):
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        for path in paths:
            record = wfdb.rdrecord(str(path.with_suffix("")))
            names = record.fs, record.units, record.sig_name
            wfdb.wrsamp(path.stem, *names, record.p_signal, fmt=["16"], write_dir=str(folder))
            wfdb.wrann(
                path.stem, "atr", np.array([0]), ["+"], aux_note=["(N"], write_dir=str(folder)
            )
    return time.perf_counter() - start


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.glob("*/*")}


def main():
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    paths = thirty_second_records()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def run(inputs, out, jobs):
            options = "-o", folder / out, "--jobs", jobs, "--no-report"
            return measure_command("run", "ecg-af", *inputs, *options)[0]

        ours, theirs = run(paths, "small", 1), wfdb_seconds(paths, folder)
        print_row("subnyq run, s", "wfdb, s", "Ratio", header=True)
        print_row(f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}")
        everything = [paths[0].parent]
        one, two = run(everything, "one", 1), run(everything, "two", 2)
        same = contents(folder / "one") == contents(folder / "two")
        print()
        print_row("All of cinc2017, one worker, s", "Two, s", "Ratio", "Identical", header=True)
        print_row(f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}×", same)


if __name__ == "__main__":
    main()
