"""The exported C on the test sides: identical bits, int8 against float, size and instructions."""

import argparse

import numpy as np

import subnyq
from benchmarks.firmware_emulator import (
    Built,
    activity_script,
    classifier_script,
    node_script,
    to_counts,
)
from benchmarks.timing import print_row
from subnyq.evaluation import load_cases, score

NODE = "node_push", "node_receive", "node_finish"
EMULATED_WINDOWS = 300
"""From the start of each recording in the emulator's sample."""


def counts_of(model, case):
    return to_counts(case.samples(model.recipe), model.recipe.signal)


def linked(model, counts, block=32):
    """Script the ECG node in closed loop with the gateway."""
    gateway = model.gateway(reconstruct="none")
    return node_script(model, counts[:, 0], lambda frame: gateway.receive(frame).reply, block=block)


def print_part(built, part, instructions, unit):
    size = built.size(part)
    ram = f"{size.state + size.stack:,} ({size.stack:,} stack)"
    print_row(part, f"{size.flash:,}", ram, f"{instructions:,.1f} a {unit}")


def parity(model, built, name, cases):
    """Check every window on this machine, and compare the scores of int8 and float."""
    integer, level = built.model, built.model.level_alone
    windows = differing = 0
    for case in cases:
        counts = counts_of(model, case)
        if model.sensor.refinable:
            alone = classifier_script(integer, counts[:, 0], model.controller(level).start)
            scripts = [linked(model, counts, block=2048), alone]
        else:
            scripts = [activity_script(integer, counts)]
        windows += len(counts) // model.recipe.signal.window
        differing += not all(map(built.agrees_on_host, scripts))
    both = [score(each, cases, level=level, reconstruct="none") for each in (model, integer)]
    both = [each.get("records") or each["windows"] for each in both]
    keys = "accuracy", "f1" if model.flagged.any() else "macro_f1"
    figures = [f"{100 * each[key]:.2f}" for key in keys for each in both]
    print_row(name, f"{windows:,}", f"{differing} of {len(cases):,}", *figures)
    return not differing


def ecg_costs(model, built, cases):
    window = model.recipe.signal.window
    sample = [counts_of(model, case)[: EMULATED_WINDOWS * window] for case in cases]
    costs = [built.instructions(linked(model, counts), *NODE) / len(counts) for counts in sample]
    print_part(built, "node", np.average(costs, weights=list(map(len, sample))), "sample")
    print_row("node, most expensive recording", "", "", f"{max(costs):.1f} a sample")
    for block in (16, 1):
        cost = built.instructions(linked(model, sample[0], block), *NODE) / len(sample[0])
        print_row(f"node, first recording, blocks of {block}", "", "", f"{cost:.1f} a sample")
    level = model.controller(built.model.level_alone).start
    script = classifier_script(built.model, sample[0][:, 0], level)
    cost = built.instructions(script, "classifier_push") * window / len(sample[0])
    print_part(built, "classifier", cost, "window")


def activity_costs(model, built, cases):
    window = model.recipe.signal.window
    sample = [counts_of(model, case)[: EMULATED_WINDOWS * window] for case in cases]
    script = np.concatenate([activity_script(built.model, counts) for counts in sample])
    total = built.instructions(script, "node_push", "node_next_read")
    print_part(built, "node", total / sum(len(counts) // window for counts in sample), "window")
    costs, counts = [], sample[0][: 20 * window]
    for level in model.sensor.levels:
        pinned = Built(model.changed({"kind": "fixed", "level": level.name}))
        script = activity_script(pinned.model, counts)
        total = pinned.instructions(script, "node_push", "node_next_read")
        costs.append(total / (len(counts) // window))
        print_row(f"node at {level.name}", "", "", f"{costs[-1]:,.0f} a window")
    # What is left after the samples' share gives the energy model's cost of a multiply-add.
    network = np.array(costs) - model.costs.reads * model.recipe.device.cycles_per_sample
    shares = network / model.costs.multiply_adds
    print(f"\nInstructions a multiply-add, by level: {shares.round(2).tolist()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", nargs="+", help="the emulator's sample comes from the first")
    parser.add_argument("--only", choices=["parity", "costs"])
    parser.add_argument("--emulated", type=int, default=24, help="the most recordings to emulate")
    options = parser.parse_args()
    model = subnyq.load(options.model)
    built = Built(model)
    sides = {name: load_cases(name, "test") for name in options.data}
    identical = True
    if options.only != "costs":
        titles = "Windows", "Recordings that differ", "Accuracy, float", "int8", "F1, float", "int8"
        print_row("Test side", *titles, header=True)
        for name, cases in sides.items():
            identical &= parity(model, built, name, cases)
    if options.only != "parity":
        cases = sides[options.data[0]]
        cases = cases[:: -(-len(cases) // options.emulated)]
        print(f"\nOn the emulator, with identical bits: {len(cases)} recordings\n")
        print_row("Part", "Flash, bytes", "RAM, bytes", "Instructions", header=True)
        (ecg_costs if model.sensor.refinable else activity_costs)(model, built, cases)
    raise SystemExit(not identical)


if __name__ == "__main__":
    main()
