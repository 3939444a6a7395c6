"""Makes a classifier's confidence mean what it says, on held-out subjects."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from subnyq.arrays import Doubles, Floats, Indices

PRIOR_WEIGHT = 1e-3
"""Pulls towards no change, which matters only for classes that the held-out subjects lack."""


def fit_calibration(
    logits: Floats, labels: Indices, weights: Doubles | None = None, *, biases: bool = True
) -> Floats:
    """Return the gain and the class biases under which `labels` are likeliest."""
    wide = logits.astype(float)
    targets = np.eye(wide.shape[1])[labels]
    shares = np.ones((len(labels), 1)) if weights is None else weights[:, None]
    shares = shares / shares.sum()
    free = np.r_[True, targets.any(axis=0) & biases]
    identity = np.r_[1.0, np.zeros(wide.shape[1])]

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(wide * parameters[0] + parameters[1:], axis=1)
        errors = (np.exp(logs) - targets) * shares
        change = parameters - identity
        value = -(logs * targets * shares).sum() + PRIOR_WEIGHT / 2 * change @ change
        gradient = np.r_[(errors * wide).sum(), errors.sum(axis=0)] + PRIOR_WEIGHT * change
        return value, gradient * free

    # A gain of zero or less would erase or reverse the classifier.
    bounds = [(0.02, None)] + [(None, None)] * wide.shape[1]
    best: Floats = minimize(loss, identity, jac=True, bounds=bounds).x.astype(np.float32)
    return best
