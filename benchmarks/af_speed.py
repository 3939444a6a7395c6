"""How fast ecg-af runs: each way beside the interval rival, beside SPAMS, and on whole days."""

import tempfile
from pathlib import Path

import numpy as np
import spams

import subnyq
from benchmarks.processes import measure_command
from benchmarks.rival_intervals import describe_lead, fit_trees, label, probabilities_of
from benchmarks.signals import normalised
from benchmarks.timing import at_each_thread_count, print_row, seconds
from subnyq.evaluation import load_cases, prd
from subnyq.io import Channel, WaveformWriter
from subnyq.sparse import OnlineDictionaryLearning

DAY_S = 86_400
RATE_HZ = 360
ROUNDS = 3
LEAVES, RULE = 8, (91, 0.3)  # the faster of the sizes that `rival_af` tries
EXCERPT_S = 300


def push_by_seconds(model, samples, rate_hz, **options):
    monitor = model.monitor(rate_hz=rate_hz, **options)
    for start in range(0, len(samples), rate_hz):
        monitor.push(samples[start : start + rate_hz])
    monitor.finish()


def loop(model, folder, threads):
    """Every way labels MIT-BIH's test records, from samples in memory or from their streams."""
    rate_hz = round(model.recipe.signal.rate_hz)
    train = load_cases("mitdb", "train")
    described = [describe_lead(case.samples(model.recipe)[:, 0], rate_hz) for case in train]
    trees = fit_trees(train, described, LEAVES, model.recipe.labels.cover)
    leads = [case.samples(model.recipe)[:, 0] for case in load_cases("mitdb", "test")]
    recordings = [subnyq.Recording.from_array(lead, rate_hz=rate_hz, unit="mV") for lead in leads]
    streams = [folder / f"{at}.snq" for at in range(len(leads))]
    for recording, stream in zip(recordings, streams, strict=True):
        model.encode(recording, stream)

    def rival():
        for lead in leads:
            record = describe_lead(lead, rate_hz)
            label(record, probabilities_of(trees, record), *RULE)

    def run(sources, **options):
        return lambda: [model.run(each, **options) for each in sources]

    def push(**options):
        return lambda: [push_by_seconds(model, lead, rate_hz, **options) for lead in leads]

    ways = {
        "sleepecg and intervals": rival,
        "Level 32 pinned, no waveforms": run(recordings, level=32, reconstruct="none"),
        "Closed loop, no waveforms": run(recordings, reconstruct="none"),
        "A stored stream to labels": run(streams, reconstruct="none"),
        "push, a second at a time, no waveforms": push(reconstruct="none"),
        "push, a second at a time, with AF waveforms": push(),
    }
    # The ways take turns, so that a busy spell falls on all of them.
    best = np.min([[seconds(way) for way in ways.values()] for _ in range(ROUNDS)], axis=0)
    hours = sum(each.duration_s for each in recordings) / 3600
    titles = "Seconds an hour", "Times the rival's", "Times level 32's"
    print_row(f"{hours:.1f} hours, best of {ROUNDS}", *titles, header=True)
    for name, taken in zip(ways, best, strict=True):
        print_row(name, f"{taken / hours:.4f}", *(f"{taken / other:.2f}" for other in best[:2]))


def rebuild(model, folder, threads):
    """Both rebuild every second of the same excerpts, from 128 measurements a second."""

    def excerpts(side, recipe):
        length = EXCERPT_S * recipe.signal.window
        leads = [case.samples(recipe)[:length, 0] for case in load_cases("mitdb", side)]
        return np.reshape(leads, (-1, recipe.signal.window))

    def print_scores(name, windows, reconstruct):
        taken = seconds(reconstruct, 3) * 3600 / len(windows)
        errors = prd(windows, reconstruct().reshape(windows.shape))
        print_row(name, f"{taken:.3f}", f"{np.median(np.nan_to_num(errors, nan=np.inf)):.2f}")

    print_row("Every second rebuilt", "Seconds an hour", "Median PRD", header=True)
    windows, stream = excerpts("test", model.recipe), folder / "excerpts.snq"
    rate_hz = model.recipe.signal.rate_hz
    recording = subnyq.Recording.from_array(windows.ravel(), rate_hz=rate_hz, unit="mV")
    model.encode(recording, stream, level=128)
    print_scores(
        "A stream at level 128 to labels and waveforms",
        windows,
        lambda: model.run(stream, level=128, reconstruct="all").waveform(),
    )
    # The first paper's settings. SPAMS gets unquantised measurements, and labels nothing.
    tscar = subnyq.read_recipe("tscar")
    train, windows = (normalised(excerpts(side, tscar)) for side in ("train", "test"))
    atoms = OnlineDictionaryLearning(150, 0.005, random_state=0).fit(train).components_
    matrix = np.random.default_rng(0).choice([-1, 1], (128, 512)).astype(np.float32) / 128**0.5
    measurements, sensed = (np.asfortranarray(matrix @ rows.T) for rows in (windows, atoms))
    print_scores(
        "SPAMS, waveforms only",
        windows,
        lambda: spams.lasso(measurements, sensed, lambda1=0.005, numThreads=threads).T @ atoms,
    )


def write_days(folder, count):
    """Write a simulated record with six minutes of AF in every hour."""
    af = [(hour * 3600 + 1800, hour * 3600 + 2160) for hour in range(24)]
    day = subnyq.simulate_ecg(DAY_S, af=af, rate_hz=RATE_HZ).samples([0], RATE_HZ)
    writer = WaveformWriter(folder, f"days{count}", [Channel("II", "mV", RATE_HZ)])
    for index in range(count):
        writer.write(index * len(day), day)
    writer.close(count * len(day), [])
    return folder / f"days{count}.hea"


def days(model, folder, threads):
    day, stream = write_days(folder, 1), folder / "day.snq"
    flagged = model.encode(subnyq.read(day), stream).summary["seconds_by_label"]["AF"] / DAY_S
    print_row("Flagged", "A day's stream to labels and flagged waveforms, s", header=True)
    print_row(f"{flagged:.1%}", f"{seconds(lambda: model.run(stream), 3):.2f}")
    if threads == 1:
        print()
        print_row("subnyq run on", "Seconds", "Peak memory, MB", header=True)
        for title, path in (("A day", day), ("Ten days", write_days(folder, 10))):
            taken, memory = measure_command("run", "ecg-af", path, "-o", folder / "out")
            print_row(title, f"{taken:.1f}", f"{memory:.0f}")


TABLES = {table.__name__: table for table in (loop, rebuild, days)}


def benchmark(threads, tables):
    for name in tables:
        with tempfile.TemporaryDirectory() as folder:
            TABLES[name](subnyq.load("ecg-af"), Path(folder), threads)
        print()


if __name__ == "__main__":
    at_each_thread_count(benchmark, __doc__, tables=TABLES)
