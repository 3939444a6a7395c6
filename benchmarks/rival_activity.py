"""The motion models beside MiniRocket, on the test subjects of HAPT or WISDM."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.metrics import accuracy_score

import subnyq
from benchmarks.rival_timing import timed
from benchmarks.signals import track_of
from benchmarks.timing import print_row
from subnyq.evaluation import hold_out, load_cases, score
from subnyq.training import labelled_windows

HERE = Path(__file__).resolve().parent
ENVIRONMENT = HERE.parent / ".venv-minirocket"
HELD_OUT = 0.2
AEON = "aeon==1.6.0"
# Every nth sample, of so many channels.
SENSING = {"hapt": [(1, 6), (4, 6), (10, 6), (1, 3), (2, 3), (4, 3), (10, 3)], "wisdm": [(1, 6)]}


def minirocket_python():
    """aeon pins an older Numba than subnyq's, so it gets an environment of its own."""
    python, done = ENVIRONMENT / "bin" / "python", ENVIRONMENT / AEON
    if not done.exists():
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "--no-compile", AEON], check=True)
        done.touch()
    return python


def minirocket(python, **arrays):
    """Return the test windows' labels, alone and smoothed, and their CPU seconds."""
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "windows.npz"), Path(folder, "labels.npz")
        np.savez(source, **arrays)
        subprocess.run([python, HERE / "rival_minirocket.py", source, target], check=True)
        with np.load(target) as result:
            return result["called"], result["smoothed"], float(result["seconds"])


def windows_of(model, cases):
    """Return the scored windows (count, channels, samples), labels, subjects and recordings."""
    parts = []
    for number, case in enumerate(cases):
        tracks = [track_of(case.merged(model.recipe.labels), model.recipe, model.classes)]
        windows, labels = labelled_windows(tracks, model.recipe)
        parts.append(
            (
                windows.swapaxes(1, 2),
                labels,
                *(np.full(len(labels), each) for each in (case.subject, number)),
            )
        )
    return map(np.concatenate, zip(*parts, strict=True))


def print_scores(name, accuracy, share, sensor_uw, window_s):
    cells = 100 * accuracy, 100 * share, sensor_uw
    print_row(name, *(f"{cell:.1f}" for cell in cells), f"{1e6 * window_s:.0f}")


def print_ours(model, cases):
    variants = {
        "give_up=1": (model.changed({"give_up": 1}), None),
        "budget_share=0.05": (model.changed({"budget_share": 0.05}), None),
        "its most expensive level": (model, model.sensor.levels[-1].name),
    }
    for name, (variant, level) in variants.items():
        score(variant, cases[:1], level=level)  # loads the network and the compiled loops
        scores, seconds = timed(score, variant, cases, level=level)
        cost = scores["cost"]
        print_scores(
            f"{model.recipe.name}, {name}",
            scores["windows"]["accuracy"],
            cost["share_of_samples"],
            cost["modelled_energy"]["sensor_uw"],
            seconds * model.recipe.signal.window_s / cost["duration_s"],
        )


def print_minirocket(python, model, train_cases, test_cases, sensing):
    signal, always_on = model.recipe.signal, model.sensor.duty(None)
    train, labels, subjects, train_recordings = windows_of(model, train_cases)
    test, truth, _, test_recordings = windows_of(model, test_cases)
    held = np.isin(subjects, list(hold_out(train_cases, [], HELD_OUT, np.random.default_rng(0))))
    known = {"labels": labels, "held": held}
    known |= {"train_recordings": train_recordings, "test_recordings": test_recordings}
    for stride, channels in sensing:
        kept = np.s_[:, :channels, ::stride]
        *calls, seconds = minirocket(python, train=train[kept], test=test[kept], **known)
        rate_hz, gyroscope = signal.rate_hz / stride, channels > 3
        duty = always_on._replace(rate_hz=rate_hz, gyroscope_s=signal.window_s * gyroscope)
        name = f"MiniRocket, {rate_hz:g} Hz, {'both sensors' if gyroscope else 'accelerometer'}"
        for called, how in zip(calls, ("", ", smoothed"), strict=True):
            print_scores(
                name + how,
                accuracy_score(truth, called),
                test[kept].size / test.size,
                model.recipe.device.sensor_microwatts(duty, signal.window_s),
                seconds / len(test),
            )


def main(data):
    python = minirocket_python()
    train, test = (load_cases(data, side) for side in ("train", "test"))
    model = subnyq.load("imu-wrist") if data == "wisdm" else subnyq.train("imu-activity", data)
    titles = "Accuracy, %", "Samples, %", "Modelled sensor power, µW", "CPU µs a window"
    print_row(data, *titles, header=True)
    print_ours(model, test)
    print_minirocket(python, model, train, test, SENSING[data])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", choices=SENSING, default="hapt")
    main(parser.parse_args().data)
