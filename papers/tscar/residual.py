"""Residual learning: each class has its atoms, and those that explain a window best name it.

DLSI and LRSDL minimise their published objectives here, but by mini-batches of shifted windows,
as TS-CAR's dictionaries do. Their one library, dictol 0.1.0, ignores DLSI's penalties.
"""

from itertools import product

import numpy as np

from papers.tscar.data import CLASSES, SHIFT
from papers.tscar.methods import Method, Step, fista_multiplications
from subnyq.sparse import Adam, Fista, OnlineDictionaryLearning, batches, fista

SETTINGS = [
    {"penalty": penalty, "strength": strength}
    for penalty, strength in product((0.005, 0.02, 0.1), (0.001, 0.03))
]
"""`strength` weighs DLSI's incoherence, and LRSDL's Fisher and nuclear-norm terms."""

STEPS = 25
SHARED = -1
SHARED_SHARE = 0.1
BATCHES = 80
BATCH = 128
LEARNING_RATE = 0.02


def fit_dlsi(data, setting, atoms, effort):
    """Ramirez, Sprechmann and Sapiro: class dictionaries, pushed to be mutually incoherent."""
    penalty, strength = setting["penalty"], setting["strength"]
    owners = np.arange(atoms) % len(CLASSES)

    def gradient(dictionary, label, signals):
        own, others = dictionary[owners == label], dictionary[owners != label]
        codes = fista(signals, own, penalty, steps=STEPS)
        slope = np.zeros_like(dictionary)
        slope[owners == label] = codes.T @ (codes @ own - signals) / len(signals)
        slope[owners == label] += strength / len(others) * own @ others.T @ others
        return slope

    dictionary = _learn(data, owners, penalty, effort, gradient)
    return _method(data.matrix, dictionary, owners, penalty)


def fit_lrsdl(data, setting, atoms, effort):
    """Vu and Monga: Fisher-discriminant class dictionaries, and a shared one of low rank."""
    penalty, strength = setting["penalty"], setting["strength"]
    owners = np.arange(atoms) % len(CLASSES)
    owners[: round(SHARED_SHARE * atoms)] = SHARED
    shared = owners == SHARED
    means = np.zeros((len(CLASSES), atoms), np.float32)  # of each class's latest codes
    pull = np.sqrt(np.where(shared, strength, 2 * strength))

    def gradient(dictionary, label, signals):
        # Each term is a squared error, so stacking them leaves one lasso. All the atoms give the
        # signal; so do the class's own with the shared; and the other class's give nothing.
        own = (shared | (owners == label))[:, None]
        masks, targets = (np.ones_like(own), own, ~own), (signals, signals, 0 * signals)
        centre = np.where(shared, means.mean(axis=0), means[label] - means.mean(axis=0) / 2)
        codes = fista(
            np.hstack([*targets, np.tile(pull * centre, (len(signals), 1))]),
            np.hstack([*(mask * dictionary for mask in masks), np.diag(pull)]),
            penalty,
            steps=2 * STEPS,
        )
        means[label] = codes.mean(axis=0)
        slope = sum(
            mask * (codes.T @ (codes @ (mask * dictionary) - target))
            for mask, target in zip(masks, targets, strict=True)
        ) / len(signals)
        left, _, right = np.linalg.svd(dictionary[shared], full_matrices=False)
        slope[shared] += strength / len(signals) * left @ right  # the nuclear norm's gradient
        return slope

    dictionary = _learn(data, owners, penalty, effort, gradient)
    return _method(data.matrix, dictionary, owners, penalty)


def _learn(data, owners, penalty, effort, gradient):
    """Start each owner's atoms from its own signals, then descend with norms held to 1."""
    count, random = effort.batches(BATCHES), np.random.RandomState(effort.seed)
    dictionary = np.empty((len(owners), data.signals.shape[1]), np.float32)
    for owner in np.unique(owners):
        signals = data.signals if owner == SHARED else data.signals[data.labels == owner]
        learner = OnlineDictionaryLearning(
            np.sum(owners == owner), penalty, n_batches=count, max_shift=SHIFT, random_state=random
        )
        dictionary[owners == owner] = learner.fit(signals).components_
    optimiser = Adam(dictionary, LEARNING_RATE, count)
    for rows, signals in batches(data.signals, count, len(CLASSES) * BATCH, SHIFT, random, None):
        by_class = (signals[data.labels[rows] == label] for label in range(len(CLASSES)))
        optimiser.descend(sum(gradient(dictionary, *each) for each in enumerate(by_class)))
        dictionary /= np.maximum(np.linalg.norm(dictionary, axis=1, keepdims=True), 1)
    return dictionary


def _method(matrix, dictionary, owners, penalty):
    """One code on all the atoms gives both the label and the waveform."""
    sensed_atoms = dictionary @ matrix.T
    solver = Fista(sensed_atoms, penalty)
    voters = [np.isin(owners, (label, SHARED)) for label in range(len(CLASSES))]

    def classify(sensed):
        codes = solver.solve(sensed.rows, steps=STEPS)
        errors = [sensed.rows - codes[:, own] @ sensed_atoms[own] for own in voters]
        return np.linalg.norm(errors, axis=2).argmin(axis=0)

    def decode(sensed):
        return solver.solve(sensed.rows[sensed.af], steps=STEPS) @ dictionary

    coding = fista_multiplications(*sensed_atoms.shape, STEPS)
    residuals = sensed_atoms.size + len(CLASSES) * len(matrix)
    return Method(Step(classify, coding + residuals), Step(decode, dictionary.size))
