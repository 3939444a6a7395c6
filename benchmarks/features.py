"""Every feature, through Python and through the command, on small, usual and large inputs.

Python times are warm. The command's include start-up. The inputs are simulated, so nothing was
tuned to them.
"""

import os
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

import subnyq
from benchmarks.af_speed import push_by_seconds
from benchmarks.processes import measure_command
from benchmarks.timing import print_row, seconds
from subnyq.integer import IntegerModel
from subnyq.io import write_wfdb

LENGTHS_S = {"9 s": 9, "1 h": 3600, "10 h": 36_000}
PATIENTS = 5
EXPORTS = [
    *product(("ecg-af", "imu-wrist"), ("c", "onnx")),
    *product(["tscar-af"], ("c", "verilog")),
]


def write_inputs(folder, length_s):
    """Write five patients who share this much time, and one who has it all, a tenth in AF."""
    rows = ["path,subject,split"]
    for number in range(PATIENTS):
        own_s = max(9, length_s // PATIENTS)
        write_wfdb(
            subnyq.simulate_ecg(own_s, af=[(0, own_s / 2)], seed=number), folder / f"p{number}"
        )
        rows.append(f"p{number}.hea,{number},train")
    af = [(start, start + 60) for start in range(300, length_s - 60, 600)]
    record = write_wfdb(subnyq.simulate_ecg(length_s, af=af, seed=9), folder / "record")
    (folder / "manifest.csv").write_text("\n".join([*rows, "record.hea,9,test"]))
    return record, folder / "manifest.csv"


def write_motion(path, length_s):
    """An arm that swings at a changing pace, at 50 Hz."""
    time_s = np.arange(50 * length_s) / 50
    swing = np.sin(6 * time_s + 40 * np.sin(time_s / 20))[:, None] * [0.2, 0.3, 0.1, 0.5, 0.3, 2]
    noise = np.random.default_rng(0).normal([0, 1, 0, 0, 0, 0], 0.02, swing.shape)
    names = [
        f"{name}_{axis} ({unit})"
        for name, unit in (("acc", "g"), ("gyro", "rad/s"))
        for axis in "xyz"
    ]
    header = ",".join(["time (s)", *names])
    np.savetxt(path, np.c_[time_s, swing + noise], "%.3f", ",", header=header, comments="")
    return path


def features(model, folder, length_s):
    """Name each feature's call in Python, and its command line."""
    record, manifest = write_inputs(folder, length_s)
    recording, stream, out = subnyq.read(record), folder / "record.snq", folder / "out"
    tscar_af, wrist = map(subnyq.load, ("tscar-af", "imu-wrist"))
    motion = write_motion(folder / "motion.csv", length_s)
    samples, run = recording.samples([0], 360), ("run", "ecg-af")
    return {
        "read": (lambda: subnyq.read(record).describe(), ("info", record)),
        "encode": (
            lambda: model.encode(recording, stream),
            ("encode", "ecg-af", record, "-o", stream),
        ),
        "run": (
            lambda: model.run(recording, folder=out),
            (*run, record, "-o", out / "a", "--no-report"),
        ),
        "run with report": (
            # A new folder each time, or the finished result would be kept.
            lambda: subnyq.run(model, record, tempfile.mkdtemp(dir=folder)),
            (*run, record, "-o", out / "b"),
        ),
        "run a stream": (
            lambda: model.run(stream, folder=out),
            (*run, stream, "-o", out / "c", "--no-report"),
        ),
        "run tscar-af": (
            lambda: tscar_af.run(recording, folder=out / "d"),
            ("run", "tscar-af", record, "-o", out / "e", "--no-report"),
        ),
        "run imu-wrist": (
            lambda: wrist.run(motion, folder=out / "f"),
            ("run", "imu-wrist", motion, "-o", out / "g", "--no-report"),
        ),
        "run with --int8": (
            lambda: IntegerModel(model).run(recording, folder=out / "h"),
            (*run, record, "-o", out / "i", "--no-report", "--int8"),
        ),
        "run imu-wrist with --int8": (
            lambda: IntegerModel(wrist).run(motion, folder=out / "j"),
            ("run", "imu-wrist", motion, "-o", out / "k", "--no-report", "--int8"),
        ),
        "push, a second at a time": (lambda: push_by_seconds(model, samples, 360), None),
        "evaluate": (lambda: subnyq.evaluate(model, manifest), ("evaluate", "ecg-af", manifest)),
        "train tscar": (
            lambda: subnyq.train("tscar", manifest),
            ("train", "tscar", manifest, "-o", folder / "model"),
        ),
    }


def cell(call, line):
    warm = f"{seconds(call, 0.5):.3g}"
    return f"{warm} / {measure_command(*line)[0]:.1f}" if line else warm


def main():
    model, columns = subnyq.load("ecg-af"), []
    with tempfile.TemporaryDirectory() as name:
        for title, length_s in LENGTHS_S.items():
            (folder := Path(name) / title).mkdir()
            each = features(model, folder, length_s)
            if not columns:
                for call, _ in each.values():
                    call()  # warm up
            columns.append({feature: cell(*ways) for feature, ways in each.items()})
        print_row("Seconds, Python / command", *LENGTHS_S, header=True)
        for feature in columns[0]:
            print_row(feature, *(column[feature] for column in columns))
        print()
        print_row("Seconds, Python / command", "", header=True)
        for shipped, target in EXPORTS:
            out, writer = Path(name) / f"{shipped}-{target}", getattr(subnyq.export, f"to_{target}")
            line = "export", shipped, "--to", target, "-o", out
            print_row(
                f"export {shipped} to {target}",
                cell(partial(writer, subnyq.load(shipped), out), line),
            )
        os.environ["NUMBA_CACHE_DIR"] = str(Path(name) / "cache")
        for title in ("demo, first ever, which compiles", "demo, after that"):
            print_row(title, f"{measure_command('demo', '-o', Path(name) / 'demo')[0]:.1f}")


if __name__ == "__main__":
    main()
