"""The exported TS-CAR engine on MIT-BIH test windows: bits, cycles, and loss against float.

The models are trained as in `tscar_protocol.py`. Needs Verilator.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import subnyq
from benchmarks.timing import print_row
from benchmarks.tscar_protocol import fit, random_split, run, scores, subject_split
from subnyq.evaluation import load_cases, prd, score_labels
from subnyq.export import to_verilog
from subnyq.hardware import (
    Bench,
    Host,
    Task,
    compile_model,
    extreme_inputs,
    run_reference,
    worst_cycles,
)

STRESSED_WINDOWS = 1000


def engine_scores(host, outcome, windows, labels):
    return scores(windows, labels, outcome.labels, host.waveforms(outcome.coefficients))


def mean_and_worst(cycles):
    return f"{cycles.mean():,.0f} / {cycles.max():,}"


def measure(bench, model, windows, labels):
    """The protocol scores every AF window, whatever its label, so all are reconstructed here."""
    program = compile_model(model, reconstruct="all")
    host = Host(model, program.design, windows)
    outcome = run_reference(program, host.inputs)
    to_label, in_all = bench.compare(program, host.inputs, outcome).T
    pairs = zip(
        run(model, windows, labels), engine_scores(host, outcome, windows, labels), strict=True
    )
    return (
        len(to_label),
        *(f"{exact:.2f} / {fixed:.2f}" for exact, fixed in pairs),
        mean_and_worst(to_label),
        mean_and_worst(in_all[model.flagged[outcome.labels]]),
    )


def stress(bench, model, windows):
    program = compile_model(model)
    real = Host(model, program.design, windows[:STRESSED_WINDOWS]).inputs
    extremes = extreme_inputs(program.design)
    inputs = np.vstack([real, extremes])
    outcome = run_reference(program, inputs)
    passed = bench.compare(program, inputs, outcome, stall=50, resets=True)
    print(
        f"\nIdentical bits on {len(passed)} windows ({len(extremes)} zero or full-scale, "
        f"{outcome.flagged.sum()} flagged), with back-pressure and a reset in each"
    )
    program = compile_model(model, reconstruct="all")
    slowest = bench.compare(program, extremes, run_reference(program, extremes)).max(axis=0)
    print("Slowest full-scale input: {:,} and {:,} cycles".format(*slowest))
    print("Bound for any input: {:,} and {:,} cycles".format(*worst_cycles(program)))


def with_context():
    """`tscar-af` on whole test records, in the reference."""
    model, cases = subnyq.load("tscar-af"), load_cases("mitdb", "test")
    program, labels, errors, cycles = compile_model(model), [], [], []
    steps = model.recipe.classifier.steps
    for case in cases:
        windows = case.samples(model.recipe)[:, 0]
        windows = windows[: len(windows) // 512 * 512].reshape(-1, 512)
        host = Host(model, program.design, windows)
        coded = run_reference(program, host.inputs)
        flagged = host.flag(coded.coefficients)
        stored = np.hstack([host.inputs, coded.coefficients])[flagged]
        decoded = run_reference(program.doing(Task.DECODE), stored)
        labels.append(np.where(flagged, "AF", "non-AF"))
        sensed = model.sensor.measure(windows[flagged, :, None], 0)
        codes = model.classifier.solver.solve(model.sensor.normalise(sensed)[0], steps=steps)
        both = model.decoder.decode(sensed, codes), host.waveforms(decoded.coefficients, flagged)
        errors.append([prd(windows[flagged], each) for each in both])
        cycles.append((coded.cycles, coded.cycles[flagged] + decoded.cycles))
    scored = score_labels(model, cases, labels)["windows"]
    exact, fixed = np.hstack(errors).mean(axis=1)
    to_code, in_all = (mean_and_worst(np.concatenate(each)) for each in zip(*cycles, strict=True))
    print(
        f"\ntscar-af: mean of Se and Sp {(scored['sensitivity'] + scored['specificity']) / 2:.2%}, "
        f"PRD of flagged windows {exact:.2f} / {fixed:.2f}, cycles {to_code} and {in_all}"
    )


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    print_row(
        "Split",
        "Windows",
        "Accuracy, float / engine",
        "PRD, float / engine",
        "Cycles to classify, mean / worst",
        "And to reconstruct (flagged), mean / worst",
        header=True,
    )
    bench = None
    with tempfile.TemporaryDirectory() as folder:
        for name, split in (("Windows at random", random_split), ("By subject", subject_split)):
            train, test = split()
            model = fit(*train, seed=0)
            if bench is None:  # the second model goes into the first one's Verilog
                to_verilog(model, folder)
                bench = Bench(Path(folder))
            print_row(name, *measure(bench, model, *test))
        stress(bench, model, test[0])
    with_context()


if __name__ == "__main__":
    main()
