"""ecg-af beside a full-rate beat detector with an interval classifier: accuracy, time and bytes.

The rival learns from the training sides that ecg-af learned from, and is tuned on subjects held
out of them.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from benchmarks.af_accuracy import RATE_HZ, lead
from benchmarks.rival_intervals import call_af, describe, find_beats, fit_trees
from benchmarks.rival_timing import timed
from benchmarks.timing import print_row

import subnyq
from subnyq.columns import runs
from subnyq.evaluation.cases import NO_LABEL, Case, Timeline, gather, open_all
from subnyq.evaluation.metrics import confusion, label_scores
from subnyq.evaluation.splits import hold_out
from subnyq.link.frames import OVERHEAD
from subnyq.pipeline.tables import Episodes

MODEL = subnyq.load("ecg-af")
LABELS = MODEL.labels
AF, NON_AF, UNREADABLE = map(LABELS.index, ("AF", "non-AF", "unreadable"))
TESTS = {"mitdb": "MIT-BIH, by second", "cinc2017": "CinC 2017, by record"}

LEAVES = 8, 31
SMOOTHINGS_S = 1, 15, 45, 91
THRESHOLDS = 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7
EVERY_S = 3  # neighbouring seconds share nearly all their intervals, so training skips some
BYTES_PER_BEAT = 2


class Described(NamedTuple):
    case: Case
    beats: int
    features: np.ndarray | None
    truth: np.ndarray  # a label a second


def described(case, samples):
    seconds = np.arange(len(samples) // RATE_HZ)
    beats_s = find_beats(samples, RATE_HZ)
    truth = Timeline(case.spans, LABELS).over(seconds, seconds + 1, MODEL.recipe.labels.cover)
    return Described(case, len(beats_s), describe(beats_s, len(seconds)), truth)


def fit(records, leaves):
    usable = [each for each in records if each.features is not None]
    features = np.concatenate([each.features[::EVERY_S] for each in usable])
    truth = np.concatenate([each.truth[::EVERY_S] for each in usable])
    return fit_trees(features[truth != NO_LABEL], truth[truth != NO_LABEL] == AF, leaves)


def probabilities_of(trees, record):
    return None if record.features is None else trees.predict_proba(record.features)[:, 1]


def label(record, probabilities, smoothing_s, threshold):
    if probabilities is None:
        return np.full(len(record.truth), UNREADABLE)
    return np.where(call_af(probabilities, smoothing_s, threshold), AF, NON_AF)


def scores(records, calls):
    """Score labels a second as `subnyq evaluate` does: a record with one label by its verdict."""
    pairs = []
    for record, called in zip(records, calls, strict=True):
        if record.case.label:
            pairs.append([[LABELS.index(record.case.label)], [LABELS.index(verdict(called))]])
        else:
            pairs.append(np.array([record.truth, called])[:, record.truth != NO_LABEL])
    return label_scores(confusion(*np.hstack(pairs), len(LABELS)), LABELS, MODEL.flagged)


def verdict(called):
    starts, stops = runs(called)
    names, unused = np.array(LABELS, object)[called[starts]], np.zeros(len(starts))
    episodes = Episodes(starts, stops, names, confidence=unused, coarse=unused)
    return episodes.verdict(LABELS, MODEL.recipe.labels.flagged)


def train():
    """Return the trees and the decision rule with the best mean F1 on held-out subjects."""
    cases = load_cases([*TESTS, "aftdb"], "train")
    share, random = MODEL.recipe.training.validation, np.random.default_rng(0)
    held = set()
    for data in TESTS:  # one at a time, so that each has AF on both sides
        own = [case for case in cases if case.data == data]
        held |= hold_out(own, ["AF", "non-AF"], share, random)
    records = [described(case, lead(MODEL, case)) for case in cases]
    validation = [
        [each for each in records if each.case.subject in held and each.case.data == data]
        for data in TESTS
    ]
    merits = {}
    for leaves in LEAVES:
        trees = fit([each for each in records if each.case.subject not in held], leaves)
        judged = [[(each, probabilities_of(trees, each)) for each in own] for own in validation]
        for rule in product(SMOOTHINGS_S, THRESHOLDS):
            merits[leaves, rule] = sum(
                scores(own, [label(*pair, *rule) for pair in pairs])["f1"]
                for own, pairs in zip(validation, judged, strict=True)
            )
    leaves, rule = max(merits, key=merits.get)
    print(f"Tuned: {leaves} leaves, smoothing over {rule[0]} s, threshold {rule[1]}")
    return fit(records, leaves), rule


def compare(data, trees, rule):
    """Both start from the same samples in memory, and end with a label a second."""
    cases = load_cases(data, "test")
    leads = [lead(MODEL, case) for case in cases]
    duration_s = sum(map(len, leads)) / RATE_HZ

    def print_scores(name, calls, seconds, sent):
        own = scores(records, calls)
        shares = (f"{100 * own[key]:.1f}" for key in ("sensitivity", "specificity", "unreadable"))
        costs = f"{3.6e6 * seconds / duration_s:.0f}", f"{sent / duration_s:.1f}"
        print_row(name, f"{own['f1']:.3f}", *shares, *costs)

    def rival():
        records = list(map(described, cases, leads))
        return records, [label(each, probabilities_of(trees, each), *rule) for each in records]

    def ours(leads, **options):
        recordings = (subnyq.Recording.from_array(x, rate_hz=RATE_HZ, unit="mV") for x in leads)
        return [MODEL.run(each, **options) for each in recordings]

    titles = "AF F1", "Se, %", "Sp, %", "Unreadable, %", "CPU ms an hour", "Bytes a second"
    print()
    print_row(TESTS[data], *titles, header=True)
    (records, calls), seconds = timed(rival)
    # The node finds the beats, and sends their times in our frames, as often as we send ours.
    framing = OVERHEAD * duration_s / MODEL.recipe.link.report_every
    sent = BYTES_PER_BEAT * sum(each.beats for each in records) + framing
    print_scores("sleepecg and intervals, tuned", calls, seconds, sent)
    # One AF patient of MIT-BIH is left to tune on, so the plain threshold is shown too.
    calls = [label(each, probabilities_of(trees, each), rule[0], 0.5) for each in records]
    print_scores("sleepecg and intervals, threshold 0.5", calls, seconds, sent)
    for name, options in (
        ("ecg-af, level 32, labels only", {"level": 32, "reconstruct": "none"}),
        ("ecg-af, closed loop, with AF waveforms", {}),
    ):
        ours(leads[:1], **options)  # loads the networks and the compiled loops
        results, seconds = timed(ours, leads, **options)
        calls = [
            np.array([LABELS.index(name) for name in result.windows.label[: len(record.truth)]])
            for result, record in zip(results, records, strict=True)
        ]
        print_scores(name, calls, seconds, sum(each.summary["bytes"] for each in results))
    _, seconds = timed(lambda: [find_beats(each, RATE_HZ) for each in leads])
    print(f"\nFinding the beats alone takes {3.6e6 * seconds / duration_s:.0f} CPU ms an hour.")


if __name__ == "__main__":
    trees, rule = train()
    for data in TESTS:
        compare(data, trees, rule)
