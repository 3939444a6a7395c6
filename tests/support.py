"""Simulated data and small helpers that several test files use."""

import csv
import subprocess
import sys
from functools import cache

import numpy as np

import subnyq
from subnyq.io import write_wfdb

AF_S = (100, 200)
QUICK_TSCAR = {"classifier.atoms": 32, "classifier.windows_per_class": 500, "decoder.windows": 2000}


@cache
def ecg(duration_s=300, seed=1, rate_hz=256):
    """Samples in mV, with AF over `AF_S` if they last that long."""
    af = [AF_S] if duration_s >= AF_S[1] else []
    samples = subnyq.simulate_ecg(duration_s, af=af, rate_hz=rate_hz, seed=seed).samples(
        [0], rate_hz
    )
    samples.flags.writeable = False
    return samples[:, 0]


def recording(samples, rate_hz=256):
    return subnyq.Recording.from_array(samples, rate_hz=rate_hz, unit="mV")


def write_manifest(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_patients(folder, train=6, test=2):
    """Write annotated records, half AF each, and return their manifest."""
    rows = []
    for number in range(train + test):
        write_wfdb(subnyq.simulate_ecg(120, af=[(60, 120)], seed=number), folder / f"p{number}.hea")
        split = "train" if number < train else "test"
        rows.append({"path": f"p{number}.hea", "subject": f"p{number}", "split": split})
    return write_manifest(folder / "manifest.csv", rows)


def assert_same_windows(first, second):
    for name, column in vars(first).items():
        np.testing.assert_array_equal(column, getattr(second, name), err_msg=name)


def command(*arguments, **options):
    line = [sys.executable, "-m", "subnyq", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, check=False, **options)
