"""Labelled measurements, as a gateway held them: all that a result folder has of its signal."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from subnyq.arrays import Doubles, Indices
from subnyq.columns import join_spans
from subnyq.errors import SubnyqError
from subnyq.evaluation.cases import NO_LABEL, Truth
from subnyq.io import Recording, Span
from subnyq.link.stream import Stream
from subnyq.pipeline.measurements import MISSING, Measurements
from subnyq.pipeline.model import Pipeline
from subnyq.progress import Progress
from subnyq.results.model import Model

CONTEXT = 16
"""Windows that are kept on each side of a labelled stretch, beyond the classifier's own."""

ATTENTION = 20
"""A window that the model gets wrong is drawn so many times as often."""

LEAST_SHARE = 0.5
"""Of an equal share of the draws, which each label gets however well it is known."""


class Lesson(NamedTuple):
    """Consecutive windows, each at the finest level that came."""

    measurements: Measurements
    labels: Indices


def lessons_of(model: Model, source: Recording | Stream, spans: Sequence[Span]) -> list[Lesson]:
    """Run a recording or a stream, and keep the windows in and around the spans."""
    window_s, classifier = model.recipe.signal.window_s, model.classifier
    reach = CONTEXT + max(classifier.past, classifier.future)
    firsts, stops = (
        np.reshape([(each.start_s, each.end_s) for each in spans], (-1, 2)) / window_s
    ).T
    firsts, stops = firsts.astype(int) - reach, stops.astype(int) + reach
    wanted = join_spans(firsts, stops, firsts[1:] > stops[:-1])
    pieces: list[tuple[int, list[Measurements]]] = []
    end = -1

    def keep(first: int, held: Measurements) -> None:
        nonlocal end
        for low, high in wanted[(wanted[:, 0] < first + len(held)) & (first < wanted[:, 1])]:
            start, stop = max(low, first), min(high, first + len(held))
            if start != end:
                pieces.append((start, []))
            pieces[-1][1].append(held[np.arange(start, stop) - first])
            end = stop

    model.watch(source, keep)
    truth, lessons = Truth(spans, model.classes), []
    for first, parts in pieces:
        measurements = Measurements.join(parts)
        edges_s = (first + np.arange(len(measurements) + 1, dtype=np.float64)) * window_s
        labels = truth.over(edges_s[:-1], edges_s[1:], model.recipe.labels.cover)
        lessons.append(Lesson(measurements, np.where(measurements.readable, labels, NO_LABEL)))
    return [lesson for lesson in lessons if (lesson.labels != NO_LABEL).any()]


class Course:
    """What a classifier's `refit` is given: the lessons end to end, with gaps between them."""

    def __init__(
        self, pipeline: Pipeline, lessons: Sequence[Lesson], seed: int, progress: Progress
    ) -> None:
        if not lessons:
            raise SubnyqError(
                f"no readable window has one of the labels {', '.join(pipeline.classes)}; "
                "the model can learn no other"
            )
        self.pipeline, self.random, self.progress = pipeline, np.random.default_rng(seed), progress
        length = CONTEXT + max(pipeline.classifier.past, pipeline.classifier.future)
        gap = Lesson(lessons[0].measurements[np.zeros(length, int)], np.full(length, NO_LABEL))
        gap.measurements.levels[:] = MISSING
        parts = [gap, *(part for lesson in lessons for part in (lesson, gap))]
        self.measurements = Measurements.join([part.measurements for part in parts])
        self.labels = np.concatenate([part.labels for part in parts])
        self.wrong = self.wrong_by(pipeline)
        self._chances = np.cumsum(self._weights())

    def wrong_by(self, pipeline: Pipeline) -> np.ndarray:
        """Say which labelled windows its classifier gets wrong."""
        classifier = pipeline.classifier
        called = classifier.classify(self.measurements).probabilities.argmax(axis=1)
        called = np.pad(called, (classifier.past, classifier.future))
        wrong: np.ndarray = (self.labels != NO_LABEL) & (called != self.labels)
        return wrong

    def draw(self, count: int, length: int) -> tuple[Measurements, Indices]:
        """Return so many stretches end to end, and their labels as (count, length)."""
        middles = np.searchsorted(
            self._chances, self.random.random(count) * self._chances[-1], "right"
        )
        rows = (middles[:, None] + np.arange(length) - length // 2).clip(0, len(self.labels) - 1)
        return self.measurements[rows.ravel()], self.labels[rows]

    def _weights(self) -> Doubles:
        known = self.labels != NO_LABEL
        weights = np.where(
            known, 1 + ATTENTION * np.convolve(self.wrong, np.full(13, 1 / 13), "same"), 0
        )
        totals = np.bincount(self.labels[known], weights[known])
        least = LEAST_SHARE * totals.sum() / np.count_nonzero(totals)
        weights[known] *= np.maximum(1, least / totals[self.labels[known]])
        return weights
