"""What every stage's trainer is given."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from subnyq.arrays import Floats
from subnyq.errors import SubnyqError
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.recipe import Recipe
from subnyq.pipeline.settings import Weights
from subnyq.progress import Progress
from subnyq.training.tracks import Segment, Track, find_segments


@dataclass(frozen=True)
class Job:
    pipeline: Pipeline  # with the weights of the earlier stages
    tracks: list[Track]
    samples: Floats  # the store in which the training subjects' tracks lie
    validation: list[Track]
    noise: list[Track]
    random: np.random.Generator
    progress: Progress

    @property
    def recipe(self) -> Recipe:
        return self.pipeline.recipe

    def next_seed(self) -> int:
        """Return a seed for a library that has its own generator."""
        return int(self.random.integers(2**31))

    def with_weights(self, learned: Mapping[str, Weights]) -> Pipeline:
        pipeline = self.pipeline
        return Pipeline(pipeline.recipe, pipeline.classes, {**pipeline.weights, **learned})

    def segments(self, windows: int = 1) -> list[Segment]:
        """Return the training stretches that are at least so many windows long."""
        signal = self.recipe.signal
        segments = find_segments(self.tracks, signal.rate_hz, windows * signal.window)
        if not segments:
            raise SubnyqError(
                f"no labelled stretch lasts {windows * signal.window_s:g} s; give longer ones"
            )
        return segments

    def segments_by_class(self) -> list[list[Segment]]:
        segments = self.segments()
        return [
            [segment for segment in segments if segment.label == label]
            for label in range(len(self.pipeline.classes))
        ]
