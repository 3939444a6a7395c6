"""Simulated data and small helpers that several test files use."""

import csv
import json
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

import subnyq
from subnyq.io import write_wfdb
from subnyq.pipeline.measurements import FULL_SCALE, INVALID

AF_S = (100, 200)
QUICK_TSCAR = {"classifier.atoms": 32, "classifier.updates": 200, "decoder.tuning_updates": 60}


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


def rows_of(path, **wanted):
    with path.open(newline="", encoding="utf-8") as file:
        return [row for row in csv.DictReader(file) if wanted.items() <= row.items()]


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


MOTION = ["acc_x", "acc_y", "acc_z", "gyro_x", "gyro_y", "gyro_z"]
GAITS = {"rest": (0, 0.003), "stroll": (1.6, 0.25), "sprint": (2.8, 0.9)}  # steps a second, g


def motion(gait, duration_s=40, seed=0, rate_hz=50):
    """Return (samples, 6) in g and rad/s."""
    random = np.random.default_rng([seed, list(GAITS).index(gait)])
    cadence, size = GAITS[gait]
    phase = (
        2 * np.pi * cadence * random.uniform(0.9, 1.1) * np.arange(duration_s * rate_hz) / rate_hz
    )
    swing = size * np.sin(phase[:, None] + np.arange(6)) * [0.4, 1, 0.5, 2, 1, 1]
    gravity = np.r_[random.normal((0, 1, 0), 0.04), 0, 0, 0]
    return (gravity + swing + random.normal(0, 0.003, swing.shape)).astype(np.float32)


def motion_recording(samples, channels=MOTION):
    units = ["rad/s" if name.startswith("gyro") else "g" for name in channels]
    columns = [MOTION.index(name) for name in channels]
    return subnyq.Recording.from_array(
        samples[:, columns], rate_hz=50, unit=units, channels=channels
    )


def table(duration_s=60, seed=0, noise_g=0.002):
    """A device at rest in any position, with a sensor's noise and a gyroscope's offset."""
    random = np.random.default_rng(seed)
    down = random.normal(size=3)
    rest = np.r_[down / np.linalg.norm(down), random.normal(0, 0.05, 3)]
    return random.normal(rest, noise_g, (duration_s * 50, 6)).astype(np.float32)


def write_walkers(folder, header, columns, rate_hz=50, people=7):
    """Write one CSV a person and gait, and return their manifest. The last two are for testing."""
    rows = []
    for person in range(people):
        for gait in GAITS:
            samples = motion(gait, seed=person, rate_hz=rate_hz)[:, columns]
            table = np.column_stack([np.arange(len(samples)) / rate_hz, samples])
            name = f"{gait}{person}.csv"
            np.savetxt(folder / name, table, "%.4f", ",", header=f"time (s),{header}", comments="")
            split = "train" if person < people - 2 else "test"
            rows.append({"path": name, "subject": person, "label": gait, "split": split})
    return write_manifest(folder / "manifest.csv", rows)


def die_on_three(numbers):
    if 3 in numbers:
        os._exit(1)
    return list(numbers)


def hostile_counts(window, count):
    """Windows of every size of noise and offset, with spikes, flat stretches and failed reads."""
    random = np.random.default_rng(0)
    sizes = 2.0 ** random.uniform(0, 20, (count, 1))
    offsets = random.choice([0, 1, -1], (count, 1)) * (FULL_SCALE - sizes)
    windows = np.rint(offsets + sizes * random.uniform(-1, 1, (count, window))).astype(np.int64)
    windows[1::9] = np.where(np.arange(window) % 8 < 4, FULL_SCALE, -FULL_SCALE)
    windows[2::9], windows[2::9, 3] = 0, 2 ** random.integers(3, 21, len(windows[2::9]))
    windows[3::18, window // 8 :] = 17
    windows[5::18, 1] = random.choice([INVALID, 2**31 - 1, FULL_SCALE + 1], len(windows[5::18]))
    return windows.ravel()


def regular(*stretches):
    """Return beat times for (seconds, rate) stretches. A rate of 0 has no beats."""
    times, now = [], 0.4
    for seconds, rate in stretches:
        end = now + seconds
        while rate and now < end:
            times.append(now)
            now += 60 / rate
        now = max(now, end)
    return np.array(times)


def heartbeats(beats_s, duration_s, wide=(), p_waves_s=()):
    """Draw beats in mV at 256 Hz. Those within the span `wide` are ventricular."""
    time_s = np.arange(duration_s * 256) / 256
    samples = np.random.default_rng(0).normal(0, 0.006, len(time_s))
    samples += 0.04 * np.sin(1.5 * time_s)

    def add(centre_s, width_s, height):
        near = slice(max(0, int((centre_s - 0.4) * 256)), int((centre_s + 0.4) * 256))
        samples[near] += height * np.exp(-0.5 * ((time_s[near] - centre_s) / width_s) ** 2)

    for beat_s, interval_s in zip(beats_s, np.diff(beats_s, prepend=-1), strict=True):
        haste = min(interval_s, 1) ** 0.4
        waves = (-0.16 * haste, 0.02, 0.13), (0, 0.011, 1.1), (0.028, 0.01, -0.25)
        waves += ((0.27 * haste, 0.045 * haste, 0.25),)
        if wide and wide[0] <= beat_s < wide[1]:
            waves = (0, 0.035, -1.3), (0.06, 0.02, -0.3), (0.19, 0.05, 0.6)
        for offset_s, width_s, height in waves:
            add(beat_s + offset_s, width_s, height)
    for centre_s in p_waves_s:
        add(centre_s, 0.02, 0.13)
    return samples.astype(np.float32)


@cache
def eventful():
    """Five minutes with one event of each kind that beats can make, and their times."""
    beats_s = regular(
        *((30, 70), (4, 0), (36, 70), (30, 32), (40, 70), (20, 170), (40, 70), (8, 180), (90, 70))
    )
    gaps = np.diff(beats_s)
    fast = beats_s[1:][gaps < 0.34]
    spans = {
        "pause": beats_s[gaps.argmax() :][:2],
        "bradycardia": beats_s[:-1][(gaps > 1.8) & (gaps < 2)][[0, -1]] + [0, 1.875],
        "tachycardia": beats_s[:-1][(gaps > 0.34) & (gaps < 0.36)][[0, -1]],
        "ventricular": (fast[0] - 0.4, fast[-1] - 0.1),
    }
    return heartbeats(beats_s, 300, wide=spans["ventricular"]), beats_s, spans


def assert_same_results(model, folder):
    """Hold a folder that has followed its stream to a run of that stream. Return the run."""
    with tempfile.TemporaryDirectory() as scratch:
        ran = Path(scratch) / "run"
        ran.mkdir()
        for own in folder.glob("corrections.csv"):
            (ran / own.name).write_bytes(own.read_bytes())
        result = model.run(folder / "stream.snq", folder=ran)
        for table in ran.glob("*.csv"):
            assert (folder / table.name).read_text() == table.read_text(), table.name
        ours, theirs = (json.loads((each / "summary.json").read_text()) for each in (folder, ran))
        for summary in (ours, theirs):  # `run` sorts the frames, so that none comes again
            summary["frames"] = summary["frames"]["damaged"], summary["frames"]["truncated"]
        assert ours == theirs
        if model.recipe.decoder:
            ours, theirs = (subnyq.read(each / "reconstructed.hea") for each in (folder, ran))
            rate_hz = model.recipe.signal.rate_hz
            np.testing.assert_allclose(
                ours.samples([0], rate_hz), theirs.samples([0], rate_hz), atol=1e-3
            )
            atr = "reconstructed.atr"
            assert (folder / atr).read_bytes() == (ran / atr).read_bytes()
            assert (ours.start, ours.channels) == (theirs.start, theirs.channels)
    return result
