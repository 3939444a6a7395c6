"""A day of ECG: a stream to labels and waveforms beside SPAMS, and the memory of `run`."""

import tempfile
from pathlib import Path

import numpy as np
import spams
from processes import measure_command
from signals import ecg_windows
from timing import at_each_thread_count, print_row, seconds

import subnyq
from subnyq.io import Channel, WaveformWriter
from subnyq.sparse import OnlineDictionaryLearning

DAY_S = 86_400
RATE_HZ = 360


def write_days(folder, days):
    """Write a simulated record with six minutes of AF in every hour."""
    af = [(hour * 3600 + 1800, hour * 3600 + 2160) for hour in range(24)]
    day = subnyq.simulate_ecg(DAY_S, af=af, rate_hz=RATE_HZ).samples([0], RATE_HZ)
    writer = WaveformWriter(folder, f"days{days}", [Channel("II", "mV", RATE_HZ)])
    for index in range(days):
        writer.write(index * len(day), day)
    writer.close(days * len(day), [])
    return folder / f"days{days}.hea"


def spams_seconds(threads):
    """Reconstruct 86,400 real windows at the first paper's settings."""
    windows = ecg_windows(DAY_S)
    atoms = OnlineDictionaryLearning(150, 0.005, random_state=0).fit(windows[:5000]).components_
    matrix = np.random.default_rng(0).choice([-1, 1], (128, 512)).astype(np.float32) / 128**0.5
    measurements, sensed = (np.asfortranarray(matrix @ rows.T) for rows in (windows, atoms))

    def reconstruct():
        return spams.lasso(measurements, sensed, lambda1=0.005, numThreads=threads).T @ atoms

    return seconds(reconstruct)


def benchmark(threads):
    model = subnyq.load("ecg-af")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        day, stream = write_days(folder, 1), folder / "day.snq"
        flagged = model.encode(subnyq.read(day), stream).summary["seconds_by_label"]["AF"] / DAY_S
        ours, theirs = seconds(lambda: model.run(stream), 3), spams_seconds(threads)
        print_row("Flagged", "Stream to labels and waveforms, s", "SPAMS, s", "Ratio", header=True)
        print_row(f"{flagged:.1%}", f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}×")
        if threads == 1:
            print()
            print_row("subnyq run on", "Seconds", "Peak memory, MB", header=True)
            for title, path in (("A day", day), ("Ten days", write_days(folder, 10))):
                taken, memory = measure_command("run", "ecg-af", path, "-o", folder / "out")
                print_row(title, f"{taken:.1f}", f"{memory:.0f}")


if __name__ == "__main__":
    at_each_thread_count(benchmark, __doc__)
