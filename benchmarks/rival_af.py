"""ecg-af beside a full-rate beat detector with an interval classifier: accuracy, time and bytes.

The rival learns from the training sides that ecg-af learned from, and is tuned on subjects held
out of them.
"""

from collections import Counter
from itertools import product

import numpy as np

import subnyq
from benchmarks.af_accuracy import RATE_HZ, lead
from benchmarks.rival_codecs import FRAME_OVERHEAD
from benchmarks.rival_intervals import describe_lead, find_beats, fit_trees, label, probabilities_of
from benchmarks.rival_timing import timed
from benchmarks.timing import print_row
from subnyq.evaluation import hold_out, load_cases, score_labels

MODEL = subnyq.load("ecg-af")
TESTS = {"mitdb": "MIT-BIH, by second", "cinc2017": "CinC 2017, by record"}

LEAVES = 8, 31
SMOOTHINGS_S = 1, 15, 45, 91
THRESHOLDS = 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7
BYTES_PER_BEAT = 2


def headline(scores):
    """Records with one label are scored by their verdicts, and others by second."""
    return scores.get("records") or scores["windows"]


def train():
    """Return the trees and the decision rule with the best mean F1 on held-out subjects."""
    cases = load_cases([*TESTS, "aftdb"], "train")
    share, random = MODEL.recipe.training.validation, np.random.default_rng(0)
    held = set()
    for data in TESTS:  # one at a time, so that each has AF on both sides
        own = [case for case in cases if case.data == data]
        held |= hold_out(own, ["AF", "non-AF"], share, random)
    records = [describe_lead(lead(MODEL, case), RATE_HZ) for case in cases]

    def those(wanted):
        pairs = zip(cases, records, strict=True)
        return zip(*(pair for pair in pairs if wanted(pair[0])), strict=True)

    merits, cover = Counter(), MODEL.recipe.labels.cover
    for leaves in LEAVES:
        trees = fit_trees(*those(lambda case: case.subject not in held), leaves, cover)
        for data in TESTS:
            own, described = those(
                lambda case, data=data: case.subject in held and case.data == data
            )
            judged = [(each, probabilities_of(trees, each)) for each in described]
            for rule in product(SMOOTHINGS_S, THRESHOLDS):
                calls = [label(*pair, *rule) for pair in judged]
                merits[leaves, rule] += headline(score_labels(MODEL, own, calls))["f1"]
    leaves, rule = max(merits, key=merits.get)
    print(f"Tuned: {leaves} leaves, smoothing over {rule[0]} s, threshold {rule[1]}")
    return fit_trees(cases, records, leaves, cover), rule


def compare(data, trees, rule):
    """Both start from the same samples in memory, and end with a label a second."""
    cases = load_cases(data, "test")
    leads = [lead(MODEL, case) for case in cases]
    duration_s = sum(map(len, leads)) / RATE_HZ

    def print_scores(name, scores, seconds, sent):
        own = headline(scores)
        shares = (f"{100 * own[key]:.1f}" for key in ("sensitivity", "specificity", "unreadable"))
        costs = f"{3.6e6 * seconds / duration_s:.0f}", f"{sent / duration_s:.1f}"
        print_row(name, f"{own['f1']:.3f}", *shares, *costs)

    def rival():
        records = [describe_lead(each, RATE_HZ) for each in leads]
        return records, [label(each, probabilities_of(trees, each), *rule) for each in records]

    def ours(leads, **options):
        recordings = (subnyq.Recording.from_array(x, rate_hz=RATE_HZ, unit="mV") for x in leads)
        return [MODEL.run(each, **options) for each in recordings]

    titles = "AF F1", "Se, %", "Sp, %", "Unreadable, %", "CPU ms an hour", "Bytes a second"
    print()
    print_row(TESTS[data], *titles, header=True)
    (records, calls), seconds = timed(rival)
    # The node finds the beats, and sends their times in our frames, as often as we send ours.
    framing = FRAME_OVERHEAD * duration_s / MODEL.recipe.link.report_every
    sent = BYTES_PER_BEAT * sum(each.beats for each in records) + framing
    print_scores("sleepecg and intervals, tuned", score_labels(MODEL, cases, calls), seconds, sent)
    # One AF patient of MIT-BIH is left to tune on, so the plain threshold is shown too.
    calls = [label(each, probabilities_of(trees, each), rule[0], 0.5) for each in records]
    print_scores(
        "sleepecg and intervals, threshold 0.5", score_labels(MODEL, cases, calls), seconds, sent
    )
    for name, options in (
        ("ecg-af, level 32, labels only", {"level": 32, "reconstruct": "none"}),
        ("ecg-af, closed loop, with AF waveforms", {}),
    ):
        ours(leads[:1], **options)  # loads the networks and the compiled loops
        results, seconds = timed(ours, leads, **options)
        pairs = zip(results, records, strict=True)
        calls = [result.windows.label[: record.seconds] for result, record in pairs]
        print_scores(
            name,
            score_labels(MODEL, cases, calls),
            seconds,
            sum(each.summary["bytes"] for each in results),
        )
    _, seconds = timed(lambda: [find_beats(each, RATE_HZ) for each in leads])
    print(f"\nFinding the beats alone takes {3.6e6 * seconds / duration_s:.0f} CPU ms an hour.")


if __name__ == "__main__":
    trees, rule = train()
    for data in TESTS:
        compare(data, trees, rule)
