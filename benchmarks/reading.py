"""A day of ECG through `subnyq run`: as a CSV, beside PyArrow's parse and the same as WFDB."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

import subnyq
from benchmarks.processes import measure_command
from subnyq.io import Channel, WaveformWriter, read

HOUR_S = 3600
RATE_HZ = 360


def write_day(folder):
    """The same simulated signal as `day.hea` and as `day.csv`, which has a time column."""
    hour = subnyq.simulate_ecg(HOUR_S, af=[(1800, 2160)], rate_hz=RATE_HZ).samples([0], RATE_HZ)
    values = hour[:, 0].astype(float).round(3)
    schema = pa.schema({"time (s)": pa.float64(), "ecg (mV)": pa.float64()})
    record = WaveformWriter(folder, "day", [Channel("ecg", "mV", RATE_HZ)])
    with csv.CSVWriter(folder / "day.csv", schema) as text:
        for first in range(0, 24 * len(hour), len(hour)):
            times = ((first + np.arange(len(hour))) / RATE_HZ).round(4)
            text.write(pa.table([times, values], schema))
            record.write(first, values)
    record.close(24 * len(hour), [])


def parse_seconds(path):
    """PyArrow's streaming parser on one thread, doing nothing with the rows."""
    start = time.perf_counter()
    for _ in csv.open_csv(path, csv.ReadOptions(use_threads=False)):
        pass
    return time.perf_counter() - start


def write_packets(path):
    """A day of rows that were stamped as their packets of 20 arrived. A tenth of those are lost."""
    random = np.random.default_rng(0)
    schema = pa.schema({"time (s)": pa.float64(), "ecg (mV)": pa.float64()})
    with csv.CSVWriter(path, schema) as text:
        for hour in range(24):
            sent = np.arange(0, HOUR_S, 20 / RATE_HZ)
            sent = hour * HOUR_S + sent[random.random(len(sent)) > 0.1]
            times = (sent + random.uniform(0, 0.015, len(sent))).round(3).repeat(20)
            text.write(pa.table([times, random.normal(size=len(times)).round(3)], schema))


def read_seconds(path):
    start = time.perf_counter()
    read(path)
    return time.perf_counter() - start


def run(path):
    """The better of two runs' seconds, with its peak memory in MB."""
    outputs = (path.with_name(f"{path.suffix[1:]}-{each}") for each in range(2))
    return min(measure_command("run", "ecg-af", path, "-o", output) for output in outputs)


def benchmark(folder):
    write_day(folder)
    warm_up = subnyq.simulate_ecg(60, af=[(0, 60)], rate_hz=RATE_HZ)
    subnyq.load("ecg-af").run(warm_up)  # Fills Numba's cache.
    parse_s = parse_seconds(folder / "day.csv")
    wfdb_s, wfdb_mb = run(folder / "day.hea")
    csv_s, csv_mb = run(folder / "day.csv")
    print(f"parse of {(folder / 'day.csv').stat().st_size / 1e6:.0f} MB: {parse_s:.2f} s")
    print(f"read: {read_seconds(folder / 'day.csv'):.2f} s")
    write_packets(folder / "packets.csv")
    print(f"read with arrival times and loss: {read_seconds(folder / 'packets.csv'):.2f} s")
    print(f"run on WFDB: {wfdb_s:.2f} s, {wfdb_mb:.0f} MB")
    print(f"run on CSV: {csv_s:.2f} s, {csv_mb:.0f} MB")
    print(f"CSV costs {(csv_s - wfdb_s) / parse_s:.2f} parses more than WFDB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        benchmark(Path(name))
