"""Chooses the thresholds of `unknown`: the margin of its logit, and a resting sensor's noise."""

import numpy as np

from subnyq.arrays import Flags, Floats, Indices
from subnyq.evaluation.cases import NO_LABEL
from subnyq.io.modalities import ACCELERATION
from subnyq.jit import compiled
from subnyq.methods.motion.unknown import FINE, STATE, is_at_rest, noise_limit, weigh
from subnyq.pipeline.stages import Signal

MOST_COST = 0.0125  # the share of held-out windows that may be right but for `unknown`
LEAST_MARGIN, MOST_MARGIN = 0.25, 1.5

NOISES_G = 0.006, 0.004, 0.002
"""Mean absolute deviations up to which a burst may be a sensor's own noise."""

MOST_LOST = 0.05  # of a label's time, to the rule for a device at rest


def choose_margin(logits: Floats, labels: Indices) -> float:
    """Return the least margin that loses no more than `MOST_COST` of the labelled windows.

    `logits` is (runs, windows, classes). Its bounds keep a few subjects from setting it too far.
    """
    known, unit = logits.shape[2] - 1, FINE * FINE
    right = logits[..., :known].argmax(axis=2) == labels
    leads = np.rint((logits[..., known] - logits[..., :known].max(axis=2)) * unit).astype(np.int64)
    allowed = MOST_COST * ((labels != NO_LABEL) & (labels < known)).sum()
    for margin in np.arange(LEAST_MARGIN, MOST_MARGIN, 0.05):
        if (_rejected(leads - round(margin * unit), unit) & right).sum() <= allowed:
            return float(margin)
    return MOST_MARGIN


def choose_noise(signal: Signal, counts: Indices, labels: Indices) -> float:
    """Return the most noise, in g, that a device at rest may have, or 0 for no such rule.

    A label of the data may be as still as a table. `counts` is (runs, windows, channels, burst).
    """
    first, scored = signal.triple(ACCELERATION), labels != NO_LABEL
    if first < 0 or list(signal.channels.values())[first] != "g":
        return 0
    for noise_g in NOISES_G:
        resting = _resting(counts[:, :, first : first + 3], noise_limit(signal, noise_g))
        lost, total = np.bincount(labels[scored], resting[scored]), np.bincount(labels[scored])
        if (lost <= MOST_LOST * total).all():
            return noise_g
    return 0


@compiled
def _rejected(excesses: Indices, unit: int) -> Flags:
    rejected = np.empty(excesses.shape, np.bool_)
    for run, own in enumerate(excesses):
        state = np.zeros(STATE, np.float32)
        for window, excess in enumerate(own):
            rejected[run, window] = weigh(excess, unit, state) > 0
    return rejected


@compiled
def _resting(runs: Indices, limit: int) -> Flags:
    resting = np.empty(runs.shape[:2], np.bool_)
    for run, own in enumerate(runs):
        state = np.zeros(STATE, np.float32)
        for window, axes in enumerate(own):
            resting[run, window] = is_at_rest(axes, limit, state)
    return resting
