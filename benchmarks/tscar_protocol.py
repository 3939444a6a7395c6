"""TS-CAR under its paper's protocol on MIT-BIH, beside the subject-wise figure.

Windows go through the recipe's own trainers and the run loop, quantised and framed.
"""

import argparse
from functools import cache

import numpy as np
from sklearn.metrics import accuracy_score

import subnyq
from benchmarks.signals import track_of
from benchmarks.timing import print_row
from subnyq.evaluation import Truth, load_cases, prd
from subnyq.io import Span
from subnyq.training import Job, Track, labelled_windows

RECIPE = subnyq.read_recipe("tscar")
CLASSES = ("AF", "non-AF")
PER_CLASS = 3500
TRAINING = 5000


def windows_in(cases):
    """Return the labelled windows (count, 512) and their labels."""
    windows, labels = labelled_windows([track_of(case, RECIPE, CLASSES) for case in cases], RECIPE)
    return windows[..., 0], labels


@cache
def windows_of(side):
    return windows_in(load_cases("mitdb", side))


def balanced(windows, labels, per_class, random):
    chosen = [random.permutation(np.flatnonzero(labels == each))[:per_class] for each in (0, 1)]
    chosen = random.permutation(np.concatenate([each[: min(map(len, chosen))] for each in chosen]))
    return windows[chosen], labels[chosen]


def random_split():
    """The paper's: 3,500 windows a class from all records, split at random 5,000 / 2,000."""
    pooled = map(np.concatenate, zip(windows_of("train"), windows_of("test"), strict=True))
    windows, labels = balanced(*pooled, PER_CLASS, np.random.default_rng(0))
    return (windows[:TRAINING], labels[:TRAINING]), (windows[TRAINING:], labels[TRAINING:])


def subject_split():
    """Balanced windows from the training subjects, and from the test subjects."""
    random = np.random.default_rng(0)
    return (
        balanced(*windows_of("train"), TRAINING // 2, random),
        balanced(*windows_of("test"), PER_CLASS - TRAINING // 2, random),
    )


def fit(windows, labels, seed, settings=None):
    """Train on all these windows, where `subnyq.train` would hold subjects out.

    The seed draws the sensing matrix.
    """
    recipe = RECIPE.changed(settings or {})
    spans = [Span(index, index + 1, CLASSES[label]) for index, label in enumerate(labels)]
    track = Track(windows.reshape(-1, 1), Truth(spans, CLASSES), "mitdb")
    random, weights = np.random.default_rng(seed), {}
    for stage in (recipe.sensor, recipe.classifier, recipe.decoder):
        so_far = subnyq.Model(recipe, CLASSES, weights)
        weights |= stage.fit(Job(so_far, [track], track.samples, [], [], random, lambda *_: None))
    return subnyq.Model(recipe, CLASSES, weights)


def scores(windows, labels, called, waveforms):
    """Return the accuracy, and the mean PRD of the AF windows."""
    return 100 * accuracy_score(labels, called), prd(windows, waveforms)[labels == 0].mean()


def run(model, windows, labels):
    source = subnyq.Recording.from_array(windows.ravel(), rate_hz=512, unit="mV")
    result = model.run(source, reconstruct="all")
    called = [model.labels.index(label) for label in result.windows.label]
    return scores(windows, labels, called, result.waveform().reshape(windows.shape))


def spread(values):
    return f"{np.mean(values):.2f} ± {np.std(values):.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--matrices", type=int, default=10)
    matrices = parser.parse_args().matrices
    print_row("Split", "Accuracy, %", "PRD, 25 warm steps", "PRD, 40 cold steps", header=True)
    for name, split in (("Windows at random", random_split), ("By subject", subject_split)):
        train, test = split()
        rows = []
        for seed in range(matrices):
            model = fit(*train, seed)
            cold = model.changed({"decoder.steps": 40, "decoder.warm_start": False})
            rows.append((*run(model, *test), run(cold, *test)[1]))
        print_row(name, *map(spread, np.transpose(rows)))


if __name__ == "__main__":
    main()
