"""Plays many recordings in closed loop side by side, for fitting controllers quickly."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from subnyq.arrays import Floats, Indices
from subnyq.evaluation.cases import NO_LABEL
from subnyq.pipeline.recipe import Recipe
from subnyq.pipeline.stages import CausalClassifier, Measurements
from subnyq.pipeline.stages.sensor import Sensor
from subnyq.training.tracks import Track, tile

PIECE = 48  # windows
MOST_PIECES = 200
BATCH = 1024  # windows a call, which bounds the memory that a network's activations take

Policy = Callable[[Floats | None, int], Indices]
"""From the last probabilities, None at the start, and the number of runs, to each run's level."""


class Trace(NamedTuple):
    """What happened, each (runs, windows, ...)."""

    places: Indices  # among the measurements
    labels: Indices
    levels: Indices
    logits: Floats
    probabilities: Floats
    memories: Floats  # before the window


def batches(places: Indices) -> list[Indices]:
    return np.split(places, range(BATCH, len(places), BATCH))


class Rollouts:
    """Tracks cut into pieces of equal length, to be measured at any level."""

    def __init__(self, tracks: Sequence[Track], recipe: Recipe, sensor: Sensor) -> None:
        pieces = []
        for track in tracks:
            windows, labels = tile(track, recipe)
            pieces += [
                (windows[start : start + PIECE], labels[start : start + PIECE])
                for start in range(0, len(labels), PIECE)
                if (labels[start : start + PIECE] != NO_LABEL).any()
            ]
        pieces = pieces[:: -(-len(pieces) // MOST_PIECES)]
        samples = np.zeros((len(pieces), PIECE, *pieces[0][0].shape[1:]), np.float32)
        self.labels = np.full((len(pieces), PIECE), NO_LABEL)
        for index, (windows, labels) in enumerate(pieces):
            samples[index, : len(labels)], self.labels[index, : len(labels)] = windows, labels
        self._sensor, self._windows = sensor, samples.reshape(-1, *samples.shape[2:])
        self.readable = np.ones(len(self._windows), bool)
        for places in batches(np.arange(len(self._windows))):
            for level in range(len(sensor.levels)):
                self.readable[places] &= self.measure(level, places).readable
        self.labels[~self.readable.reshape(self.labels.shape)] = NO_LABEL

    def measure(self, level: int, places: Indices) -> Measurements:
        return self._sensor.measure(self._windows[places], level)

    def play(self, classifier: CausalClassifier, policy: Policy, copies: int) -> Trace:
        """Run every piece `copies` times. Run `i` is copy `i // pieces`."""
        places = np.tile(np.arange(self.labels.size).reshape(self.labels.shape), (copies, 1))
        memory = np.zeros((len(places), classifier.code_size), np.float32)
        probabilities, steps = None, []
        for now in places.T:
            levels = policy(probabilities, len(now))
            logits, probabilities, after = self.step(classifier, now, levels, memory)
            steps.append((levels, logits, probabilities, memory))
            memory = after
        columns = (np.stack(column, axis=1) for column in zip(*steps, strict=True))
        return Trace(places, self.labels.ravel()[places], *columns)

    def step(
        self, classifier: CausalClassifier, places: Indices, levels: Indices, memory: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Return logits, probabilities and new memories: zeros where a window is unreadable."""
        logits, probabilities = np.zeros((2, len(places), classifier.class_count), np.float32)
        after = np.zeros_like(memory)
        readable = self.readable[places]
        for level in np.unique(levels[readable]):
            for rows in batches(np.flatnonzero(readable & (levels == level))):
                measurements = self.measure(level, places[rows])
                logits[rows], after[rows] = classifier.step(measurements, level, memory[rows])
                probabilities[rows] = classifier.calibrate(logits[rows], level)
        return logits, probabilities, after
