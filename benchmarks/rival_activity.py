"""imu-activity beside MiniRocket, at the full rate and decimated, on HAPT's test subjects."""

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
AEON = "aeon==1.6.0"
# Every nth sample, of so many channels.
SENSING = (1, 6), (4, 6), (10, 6), (1, 3), (2, 3), (4, 3), (10, 3)


def minirocket_python():
    """aeon pins an older Numba than subnyq's, so it gets an environment of its own."""
    python, done = ENVIRONMENT / "bin" / "python", ENVIRONMENT / AEON
    if not done.exists():
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "--no-compile", AEON], check=True)
        done.touch()
    return python


def minirocket(python, **arrays):
    """Return the labels of the test windows, and the CPU seconds that they took."""
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "windows.npz"), Path(folder, "labels.npz")
        np.savez(source, **arrays)
        subprocess.run([python, HERE / "rival_minirocket.py", source, target], check=True)
        with np.load(target) as result:
            return result["called"], float(result["seconds"])


def windows_of(model, cases):
    """Return the scored windows (count, channels, samples), their labels and their subjects."""
    parts = []
    for case in cases:
        tracks = [track_of(case, model.recipe, model.classes)]
        windows, labels = labelled_windows(tracks, model.recipe)
        parts.append((windows.swapaxes(1, 2), labels, [case.subject] * len(labels)))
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
            f"imu-activity, {name}",
            scores["windows"]["accuracy"],
            cost["share_of_samples"],
            cost["modelled_energy"]["sensor_uw"],
            seconds * model.recipe.signal.window_s / cost["duration_s"],
        )


def print_minirocket(python, model, train_cases, test_cases):
    signal, always_on = model.recipe.signal, model.sensor.duty(None)
    train, labels, subjects = windows_of(model, train_cases)
    test, truth, _ = windows_of(model, test_cases)
    share = model.recipe.training.validation
    held = np.isin(
        subjects, list(hold_out(train_cases, model.classes, share, np.random.default_rng(0)))
    )
    for stride, channels in SENSING:
        kept = np.s_[:, :channels, ::stride]
        called, seconds = minirocket(
            python, train=train[kept], labels=labels, held=held, test=test[kept]
        )
        rate_hz, gyroscope = signal.rate_hz / stride, channels > 3
        duty = always_on._replace(rate_hz=rate_hz, gyroscope_s=signal.window_s * gyroscope)
        print_scores(
            f"MiniRocket, {rate_hz:g} Hz, {'both sensors' if gyroscope else 'accelerometer'}",
            accuracy_score(truth, called),
            test[kept].size / test.size,
            model.recipe.device.sensor_microwatts(duty, signal.window_s),
            seconds / len(test),
        )


def main():
    python = minirocket_python()
    train, test = (load_cases("hapt", side) for side in ("train", "test"))
    model = subnyq.train("imu-activity", "hapt")
    titles = "Accuracy, %", "Samples, %", "Modelled sensor power, µW", "CPU µs a window"
    print_row("HAPT", *titles, header=True)
    print_ours(model, test)
    print_minirocket(python, model, train, test)


if __name__ == "__main__":
    main()
