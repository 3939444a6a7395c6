"""TS-CAR under its paper's protocol on MIT-BIH, beside the subject-wise figure.

Windows go through the recipe's own trainers and the run loop, quantised and framed.
"""

import argparse
from functools import cache

import numpy as np
from benchmarks.timing import print_row

import subnyq
from subnyq.evaluation.cases import Timeline, gather, open_all
from subnyq.evaluation.metrics import prd
from subnyq.io import Span
from subnyq.progress import no_progress
from subnyq.results.model import Card, Model
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.recipe import read_recipe
from subnyq.training.job import Job
from subnyq.training.tracks import Track, labelled_windows, load_tracks
from subnyq.training.train import find_trainers

RECIPE = read_recipe("tscar")
CLASSES = ("AF", "non-AF")
PER_CLASS = 3500
TRAINING = 5000


@cache
def windows_of(side):
    """Return one side's windows (count, 512) and their labels."""
    cases = load_cases("mitdb", side)
    tracks = [track for case in cases for track in load_tracks(case, RECIPE, CLASSES)]
    windows, labels = labelled_windows(tracks, RECIPE)
    return windows[..., 0], labels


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
    """Train on these windows alone. The seed draws the sensing matrix."""
    recipe = RECIPE.changed(settings or {})
    spans = [Span(index, index + 1, CLASSES[label]) for index, label in enumerate(labels)]
    tracks = [Track(windows.reshape(-1, 1), Timeline(spans, CLASSES), "mitdb")]
    random, weights = np.random.default_rng(seed), {}
    for trainer in find_trainers(recipe).values():
        pipeline = Pipeline(recipe, CLASSES, weights)
        weights |= trainer(Job(pipeline, tracks, [], [], random, no_progress))
    return Model(recipe, CLASSES, weights, Card())


def run(model, windows, labels):
    """Return the accuracy, and the mean PRD of the AF windows."""
    source = subnyq.Recording.from_array(windows.ravel(), rate_hz=512, unit="mV")
    result = model.run(source, reconstruct="all")
    accuracy = np.mean(result.windows.label == np.array(CLASSES)[labels])
    return 100 * accuracy, prd(windows, result.waveform().reshape(windows.shape))[
        labels == 0
    ].mean()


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
