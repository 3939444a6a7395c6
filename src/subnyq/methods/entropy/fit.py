"""Fits the entropy controller on held-out subjects (section 3.2 of Machidon and Pejović)."""

import numpy as np
from sklearn.svm import SVC

from subnyq.arrays import Flags, Floats, Indices
from subnyq.evaluation.cases import NO_LABEL
from subnyq.methods.entropy.controller import EntropySettings, normalised_entropy
from subnyq.pipeline.settings import Weights
from subnyq.training.job import Job
from subnyq.training.tracks import tile

MOST_WINDOWS = 5000


def fit_controller(settings: EntropySettings, job: Job) -> dict[str, Weights]:
    pipeline = job.pipeline
    classes = np.arange(len(pipeline.classes))
    separations, recalls = [], []
    for level in range(len(pipeline.sensor.levels)):
        probabilities, labels = _decide(job, level)
        right = probabilities.argmax(axis=1) == labels
        separations.append(_separate(normalised_entropy(probabilities), right))
        of_class = labels == classes[:, None]
        recalls.append((of_class & right).sum(axis=1) / np.maximum(1, of_class.sum(axis=1)))
    recall = np.transpose(recalls)
    high = recall.argmax(axis=1)
    low = (recall >= recall.max(axis=1, keepdims=True) - settings.tolerance).argmax(axis=1)
    boundaries, margins = np.transpose(separations)
    rates = np.column_stack([low, high])
    return {"controller": {"boundaries": boundaries, "margins": margins, "rates": rates}}


def _decide(job: Job, level: int) -> tuple[Floats, Indices]:
    probabilities, truths = [], []
    for track in job.validation:
        windows, labels = tile(track, job.recipe)
        if len(labels):
            measurements = job.pipeline.sensor.measure(windows, level)
            known = (labels != NO_LABEL) & measurements.readable
            probabilities.append(job.pipeline.classifier.classify(measurements)[0][known])
            truths.append(labels[known])
    return np.concatenate(probabilities), np.concatenate(truths)


def _separate(entropy: Floats, right: Flags) -> tuple[float, float]:
    """Return the SVM's boundary between right and wrong predictions, and its margin."""
    some = slice(None, None, -(-len(right) // MOST_WINDOWS))
    entropy, right = entropy[some], right[some]
    if right.any() and not right.all():
        machine = SVC(kernel="linear", class_weight="balanced").fit(entropy[:, None], ~right)
        slope = float(machine.coef_[0, 0])
        if slope > 0:
            return float(np.clip(-machine.intercept_[0] / slope, 0, 1)), 1 / slope
    return 0.5, 0.25  # entropy doesn't tell them apart here
