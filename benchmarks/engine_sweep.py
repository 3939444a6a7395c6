"""Accuracy and PRD against fractional bits (Fig. 11 of TS-CAR), and against the deadbands.

Runs the fixed-point reference under the paper's protocol. Deadbands are a setting to choose, so
their sweep is on training windows.
"""

import argparse

from benchmarks.engine import engine_scores
from benchmarks.timing import print_row
from benchmarks.tscar_protocol import fit, random_split, run
from subnyq.hardware import Host, compile_model, run_reference

FRACTION_BITS = [6, 7, 8, 9, 10, 11, 12, 13, 15, 17]
DEADBANDS = [(0, 1), (0.0007, 1), (0.002, 1), (0.0007, 1.15), (0.002, 1.15)]  # each with its taper
TUNING_WINDOWS = 1000


def sweep(title, model, windows, labels, choices):
    print()
    print_row(title, "Accuracy, %", "PRD", "Cycles to classify", "And to reconstruct", header=True)
    print_row("Float", *(f"{score:.2f}" for score in run(model, windows, labels)), "", "")
    for name, options in choices.items():
        program = compile_model(model, reconstruct="all", **options)
        host = Host(model, program.design, windows)
        outcome = run_reference(program, host.inputs)
        print_row(
            name,
            *(f"{score:.2f}" for score in engine_scores(host, outcome, windows, labels)),
            f"{outcome.label_cycles.mean():,.0f}",
            f"{outcome.cycles[model.flagged[outcome.labels]].mean():,.0f}",
        )


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    train, test = random_split()
    model = fit(*train, seed=0)
    widths = {bits: {"coefficient_bits": 1 + 3 + bits} for bits in FRACTION_BITS}
    sweep("Fractional bits", model, *test, widths)
    deadbands = {
        f"{last}, {taper}": {"classifier_deadband": last, "decoder_deadband": last, "taper": taper}
        for last, taper in DEADBANDS
    }
    sweep("Deadbands", model, *(each[:TUNING_WINDOWS] for each in train), deadbands)


if __name__ == "__main__":
    main()
