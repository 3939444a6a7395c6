"""MiniRocket with a ridge classifier. `rival_activity.py` runs it in an environment of its own.

Reads windows (count, channels, samples) from one .npz file, and writes labels to another.
"""

import sys
import time
from itertools import product

import numpy as np
from aeon.transformations.collection.convolution_based import MiniRocket
from scipy.linalg import cho_factor, cho_solve, qr
from scipy.signal import lfilter
from sklearn.metrics import accuracy_score
from sklearn.preprocessing import StandardScaler

PENALTIES = 1e1, 1e2, 1e3, 1e4, 1e5
# MiniRocket's kernels sum to zero, so it barely sees gravity. Channel means may give that back.
MEAN_WEIGHTS = 0, 10, 30
SPANS = 1, 4, 8, 16, 32  # windows over which the smoothed rival averages its scores


def fit_ridge(moments, penalty, mean_weight, means):
    """Ridge from XᵀX and XᵀY, so that one matrix of products serves every setting."""
    products, targets = moments
    penalties = np.full(len(products), penalty)
    penalties[-means:] /= max(mean_weight, 1e-6) ** 2
    matrix = products.copy()
    matrix[np.diag_indices_from(matrix)] += penalties
    return cho_solve(cho_factor(matrix.T, overwrite_a=True, check_finite=False), targets)


def moments_of(features, targets):
    return (features.T @ features).astype(float), features.T @ targets


def smoothed(scores, recordings, span):
    """Average each window's scores with those before it in its recording."""
    parts = np.split(scores, np.flatnonzero(np.diff(recordings)) + 1)
    return np.concatenate([lfilter([1], [1, 1 / span - 1], own, axis=0) for own in parts])


def main(source, target):
    data = np.load(source)
    train, labels, test, held = data["train"], data["labels"], data["test"], data["held"]
    rocket, scaler, means = (
        MiniRocket(random_state=0).fit(train),
        StandardScaler(copy=False),
        train.shape[1],
    )
    features = scaler.fit_transform(rocket.transform(train))
    # With fewer windows than features, their own span gives the same ridge in less time.
    basis = None
    if len(features) < features.shape[1]:
        basis, features = qr(features.T, mode="economic")
        features = features.T
    features = np.hstack([features, train.mean(axis=2)])
    targets = np.eye(labels.max() + 1, dtype=np.float32)[labels]
    moments, checking = moments_of(features[~held], targets[~held]), features[held]
    scores = {
        setting: checking @ fit_ridge(moments, *setting, means).astype(np.float32)
        for setting in product(PENALTIES, MEAN_WEIGHTS)
    }

    def accuracy(setting, span=1):
        called = smoothed(scores[setting], data["train_recordings"][held], span).argmax(axis=1)
        return accuracy_score(labels[held], called)

    setting = max(scores, key=accuracy)
    span = max(SPANS, key=lambda span: accuracy(setting, span))
    for total, more in zip(moments, moments_of(checking, targets[held]), strict=True):
        total += more
    weights = fit_ridge(moments, *setting, means).astype(np.float32)
    own = weights[:-means] if basis is None else basis @ weights[:-means]

    start = time.process_time()
    final = scaler.transform(rocket.transform(test)) @ own
    final += test.mean(axis=2) @ weights[-means:]
    seconds = time.process_time() - start
    steady = smoothed(final, data["test_recordings"], span).argmax(axis=1)
    np.savez(target, called=final.argmax(axis=1), smoothed=steady, seconds=seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
