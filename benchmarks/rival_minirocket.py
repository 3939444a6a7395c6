"""MiniRocket with a ridge classifier. `rival_activity.py` runs it in an environment of its own.

Reads windows (count, channels, samples) from one .npz file, and writes labels to another.
"""

import sys
import time
from itertools import product

import numpy as np
from aeon.transformations.collection.convolution_based import MiniRocket
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import accuracy_score
from sklearn.preprocessing import StandardScaler

PENALTIES = 1e1, 1e2, 1e3, 1e4, 1e5
# MiniRocket's kernels sum to zero, so it barely sees gravity. Channel means may give that back.
MEAN_WEIGHTS = 0, 10, 30


def fit_ridge(products, means, labels, penalty, mean_weight):
    """Ridge in its dual form, so that one matrix of products serves every setting."""
    kernel = products + mean_weight**2 * means @ means.T
    return KernelRidge(penalty, kernel="precomputed").fit(kernel, np.eye(labels.max() + 1)[labels])


def tune(products, means, labels, held):
    def accuracy(setting):
        _, mean_weight = setting
        ridge = fit_ridge(products[~held][:, ~held], means[~held], labels[~held], *setting)
        kernel = products[held][:, ~held] + mean_weight**2 * means[held] @ means[~held].T
        return accuracy_score(labels[held], ridge.predict(kernel).argmax(axis=1))

    return max(product(PENALTIES, MEAN_WEIGHTS), key=accuracy)


def main(source, target):
    data = np.load(source)
    train, labels, test = data["train"], data["labels"], data["test"]
    rocket = MiniRocket(random_state=0).fit(train)
    scaler = StandardScaler(copy=False)
    features, means = scaler.fit_transform(rocket.transform(train)), train.mean(axis=2)
    products = features @ features.T
    penalty, mean_weight = tune(products, means, labels, data["held"])
    dual = fit_ridge(products, means, labels, penalty, mean_weight).dual_coef_.astype(np.float32)
    feature_weights, mean_weights = features.T @ dual, mean_weight**2 * means.T @ dual

    start = time.process_time()
    scores = scaler.transform(rocket.transform(test)) @ feature_weights
    called = (scores + test.mean(axis=2) @ mean_weights).argmax(axis=1)
    np.savez(target, called=called, seconds=time.process_time() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
