"""Trains one activity recipe, and records all that it does on the test people."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.stats import entropy

import subnyq
from benchmarks.signals import track_of
from subnyq.evaluation import NO_LABEL, load_cases
from subnyq.io import open_data
from subnyq.training import tile

FEW_PEOPLE = {"train": 4, "test": 1}


class Point(NamedTuple):
    """A fixed level or a controller's setting, scored in closed loop."""

    samples: float  # % of those at the full rate
    accuracy: float  # %
    sensor_uw: float
    total_uw: float


@dataclass(frozen=True)
class Study:
    name: str
    classes: list[str]
    truth: np.ndarray  # (windows,)
    probabilities: np.ndarray  # (levels, windows, classes), the cheapest level first
    fixed: dict[str, Point]
    adaptive: dict[str, Point]

    @property
    def right(self):
        return self.probabilities.argmax(axis=2) == self.truth

    def least_levels(self):
        """Return (classes, levels + 1): % of windows first right at each level, and never."""
        levels = len(self.fixed)
        least = np.where(self.right.any(axis=0), self.right.argmax(axis=0), levels)
        counts = np.zeros((len(self.classes), levels + 1))
        np.add.at(counts, (self.truth, least), 1)
        return 100 * counts / counts.sum(axis=1, keepdims=True)

    def entropies(self, *, right):
        """Return the mean entropy of the right, or the wrong, predictions at each level."""
        normalised = entropy(self.probabilities, base=len(self.classes), axis=2)
        return np.mean(normalised, axis=1, where=self.right == right)


def study(recipe, data, settings, *, seed, few_people):
    data = _few_people(open_data(data)) if few_people else open_data(data)
    model = subnyq.train(recipe, data, seed=seed, settings=settings)
    scores = subnyq.evaluate(model, data, sweep=True)
    fixed, adaptive = (
        {name: _point(own) for name, own in scores[kind].items()}
        for kind in ("levels", "operating_points")
    )
    classes = [label for label in model.classes if label != "unknown"]  # which is never true
    return Study(recipe, classes, *_decide(model, data), fixed, adaptive)


def _few_people(data):
    kept = set()
    for side, count in FEW_PEOPLE.items():
        kept.update(sorted({each.subject for each in data.entries if each.split == side})[:count])
    return replace(data, entries=tuple(each for each in data.entries if each.subject in kept))


def _point(scores):
    cost, energy = scores["cost"], scores["cost"]["modelled_energy"]
    shares = cost["share_of_samples"], scores["windows"]["accuracy"]
    return Point(*(100 * share for share in shares), energy["sensor_uw"], energy["total_uw"])


def _decide(model, data):
    """Classify whole recordings at every level, since a run keeps only the top probability."""
    truth, probabilities = [], []
    for case in load_cases(data, "test"):
        track = track_of(case, model.recipe, model.classes)
        windows, labels = tile(track, model.recipe)
        by_level = [
            model.classifier.classify(model.sensor.measure(windows, level)).probabilities
            for level in range(len(model.sensor.levels))
        ]
        truth.append(labels[labels != NO_LABEL])
        probabilities.append(np.array(by_level)[:, labels != NO_LABEL])
    return np.concatenate(truth), np.concatenate(probabilities, axis=1)
