"""The exported C beside emx-onnx-cgen on the same network, and beside an emlearn forest."""

import argparse
import logging
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import emlearn
import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, quantize_static
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import accuracy_score

import subnyq
from benchmarks.firmware_emulator import Built, activity_script, count_instructions, toolchain
from benchmarks.timing import print_row
from subnyq.evaluation import NO_LABEL, Truth, load_cases, score

FPU = "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"
FORESTS = (10, 8), (20, 10), (100, None)  # trees and depth

CALL = """
#include "peer.c"
static float inputs[3][4096], output[4096];

static int measure(void)
{
    for (int at = 0; at < 3 * 4096; at++)
        inputs[at / 4096][at % 4096] = (float)(at * 37 % 200 - 100) / 100;
    COUNT(model((void *)inputs[0], (void *)inputs[1], (void *)inputs[2], (void *)output));
    return output[0] == 0 && output[1] == 0;
}
"""


class RandomInputs(CalibrationDataReader):
    """Any ranges will do for counting instructions."""

    def __init__(self, shapes):
        random = np.random.default_rng(0)
        inputs = {name: random.uniform(-1, 1, shapes[name]).astype(np.float32) for name in shapes}
        self._batches = iter([inputs])

    def get_next(self):
        return next(self._batches, None)


def flash(folder, *arguments):
    flags = (
        *toolchain.CORTEX_M4,
        *FPU,
        "-nostartfiles",
        "--specs=nosys.specs",
        "-Wl,-e,0",
        *arguments,
        "-lm",
    )
    subprocess.run([f"{toolchain.ARM}gcc", *flags, "-o", "part"], cwd=folder, check=True)
    code, data = toolchain.run([f"{toolchain.ARM}size", "part"], folder).split()[6:8]
    return int(code) + int(data)


def generated(model, steps, form, folder):
    """Return the flash and instructions of emx-onnx-cgen's C, at its better optimisation level."""
    graph = onnx.load_from_string(model.weights["classifier"]["network.onnx"].tobytes())
    shapes = {}
    for each in graph.graph.input:
        axes = each.type.tensor_type.shape.dim
        axes[0].dim_value, axes[3].dim_value = 1, steps if each.name == "signal" else 1
        shapes[each.name] = [axis.dim_value for axis in axes]
    graph.graph.output[0].type.tensor_type.ClearField("shape")
    path = folder / "peer.onnx"
    onnx.save(onnx.shape_inference.infer_shapes(graph), path)
    if form == "int8":
        options = {"quant_format": QuantFormat.QOperator, "op_types_to_quantize": ["Conv"]}
        quantize_static(path, path, RandomInputs(shapes), **options)
    generator = Path(sys.executable).with_name("emx-onnx-cgen")
    toolchain.run([generator, "compile", path, "peer.c"], folder)
    counts = {
        level: count_instructions(folder, CALL, *FPU, level, "-lm") for level in ("-O2", "-O3")
    }
    best = min(counts, key=counts.get)
    return flash(folder, best, "peer.c"), counts[best]


def generators(model, folder):
    level = len(model.sensor.levels) // 2
    name, signal = model.sensor.levels[level].name, model.recipe.signal
    built = Built(model.changed({"kind": "fixed", "level": name}))
    counts = np.random.default_rng(0).integers(-1000, 1000, (signal.window, len(signal.channels)))
    script = activity_script(built.model, counts)
    ours = built.instructions(script, "network_start", "network_step", "network_read")
    print_row(f"The network at {name}", "Flash, bytes", "Instructions", "Ratio", header=True)
    print_row("subnyq", f"{flash(built.folder, f'{built.name}_network.c'):,}", f"{ours:,.0f}", 1)
    for form in ("float", "int8"):
        size, theirs = generated(model, model.sensor.bursts[level].samples, form, folder)
        print_row(f"emx-onnx-cgen, {form}", f"{size:,}", f"{theirs:,.0f}", f"{theirs / ours:.1f}")


def described_windows(model, cases, hop):
    """Return the usual statistics of each labelled window at the full rate, and its label."""
    signal, features, labels = model.recipe.signal, [], []
    for case in cases:
        samples = case.samples(model.recipe)
        starts = np.arange(0, len(samples) - signal.window + 1, hop)
        starts_s = starts / signal.rate_hz
        own = Truth(case.spans, model.classes).over(starts_s, starts_s + signal.window_s, 1)
        windows = samples[starts[own != NO_LABEL, None] + np.arange(signal.window)]
        norms = np.linalg.norm(windows.reshape(*windows.shape[:2], -1, 3), axis=3)
        windows = np.concatenate([windows, norms], axis=2)
        centred = windows - windows.mean(axis=1, keepdims=True)
        scaled = centred / (windows.std(axis=1, keepdims=True) + 1e-6)
        columns = [each(windows, axis=1) for each in (np.mean, np.std, np.min, np.max)]
        columns += [np.abs(np.diff(windows, axis=1)).mean(axis=1), (scaled**3).mean(axis=1)]
        columns += [(scaled * np.roll(scaled, 1, axis=2)).mean(axis=1)]
        features.append(np.hstack(columns))
        labels.append(own[own != NO_LABEL])
    return np.rint(1000 * np.vstack(features)).astype(np.int16), np.concatenate(labels)


def forests(model, data, folder):
    window, test = model.recipe.signal.window, load_cases(data, "test")
    training = described_windows(model, load_cases(data, "train"), window // 2)
    features, labels = described_windows(model, test, window)
    built = Built(model)
    scores = score(built.model, test)
    assert scores["windows"]["count"] == len(labels), "the two are not scored on the same windows"
    energy = scores["cost"]["modelled_energy"]
    print()
    print_row(data, "Accuracy, %", "Flash, bytes", "Modelled power, µW", header=True)
    ours = f"{100 * scores['windows']['accuracy']:.1f}", f"{built.size('node').flash:,}"
    print_row("subnyq, int8", *ours, f"{energy['total_uw']:.0f}")
    # The forest pays for its sensor and radio only, and its flash leaves out the features' code.
    power = energy["sensor_uw"] / (1 - energy["sensor_saved"]) + energy["radio_uw"]
    for trees, depth in FORESTS:
        forest = RandomForestClassifier(trees, max_depth=depth, random_state=0).fit(*training)
        converted = emlearn.convert(forest, method="inline")
        accuracy = accuracy_score(labels, converted.predict(features))
        (folder / "forest.c").write_text(converted.save(name="forest"))
        only_predict = "-ffunction-sections", "-Wl,--gc-sections,-e,forest_predict"
        size = flash(folder, "-Os", *only_predict, "-I", emlearn.includedir, "forest.c")
        title = f"emlearn, {trees} trees, depth {depth or 'unlimited'}"
        print_row(title, f"{100 * accuracy:.1f}", f"{size:,}", f"{power:.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="an imu-activity model that was trained on the data")
    parser.add_argument("data")
    options = parser.parse_args()
    logging.disable(logging.WARNING)  # the quantiser's advice is about speed on a PC
    model = subnyq.load(options.model)
    with TemporaryDirectory() as scratch, chdir(scratch):  # emlearn compiles where it stands
        generators(model, Path(scratch))
        forests(model, options.data, Path(scratch))


if __name__ == "__main__":
    main()
