"""The windows of each split, as the gateway sees them through one sensing matrix."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.metrics import accuracy_score

from benchmarks import tscar_protocol as protocol
from benchmarks.tscar_protocol import CLASSES, RECIPE
from subnyq.evaluation import hold_out, load_cases, prd

AF = CLASSES.index("AF")
SHIFT = 80  # samples; the rivals slide their training windows as far as the recipe does


class Sensed:
    """Windows with their quantised measurements, both centred and scaled as the gateway would."""

    def __init__(self, sensor, windows, labels):
        self.windows, self.labels = windows, labels
        self.matrix = sensor.centred_matrix
        self.measurements = sensor.measure(windows[..., None], 0)
        self.rows, offsets, scales = sensor.normalise(self.measurements)
        self.signals = (windows - offsets[:, None]) / scales[:, None]
        self.offsets, self.scales = offsets, scales
        self.af = labels == AF

    def accuracy(self, called):
        return 100 * accuracy_score(self.labels, called)

    def prd(self, estimates):
        """Return the mean PRD of the AF windows, given estimates of their `signals`."""
        return float(prd(self.signals[self.af], estimates).mean())

    def prd_with_offset(self, estimates):
        """The same by the paper's formula, which flatters a recording that sits off zero."""
        restored = estimates * self.scales[self.af, None] + self.offsets[self.af, None]
        return float(prd(self.windows[self.af], restored, remove_mean=False).mean())


class Sides(NamedTuple):
    """Each is (windows, labels). `fitting` and `validation` both come from the training side."""

    train: tuple
    test: tuple
    fitting: tuple
    validation: tuple


@dataclass(frozen=True)
class Split:
    train: Sensed
    test: Sensed
    fitting: Sensed
    validation: Sensed

    def tune(self, fit, settings, merit):
        """Return the setting whose `fit(data, setting)` has most `merit(fitted, validation)`."""
        if len(settings) == 1:
            return settings[0]
        return max(settings, key=lambda each: merit(fit(self.fitting, each), self.validation))


def at_random():
    train, test = protocol.random_split()
    fitting, validation = zip(
        *(np.split(each, [len(each) * 4 // 5]) for each in train), strict=True
    )
    return Sides(train, test, fitting, validation)


def by_subject():
    cases, random = load_cases("mitdb", "train"), np.random.default_rng(0)
    held = hold_out(cases, CLASSES, RECIPE.training.validation, random)

    def balanced(chosen):
        return protocol.balanced(*protocol.windows_in(chosen), protocol.PER_CLASS, random)

    return Sides(
        *protocol.subject_split(),
        balanced(case for case in cases if case.subject not in held),
        balanced(case for case in cases if case.subject in held),
    )


def thinned(sides, step):
    return Sides(*((windows[::step], labels[::step]) for windows, labels in sides))
