"""What every stage's trainer is given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from subnyq.arrays import Floats, Indices
from subnyq.errors import SubnyqError
from subnyq.evaluation.cases import NO_LABEL
from subnyq.pipeline.measurements import MISSING, Measurements
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.recipe import Recipe
from subnyq.pipeline.settings import Weights
from subnyq.progress import Progress
from subnyq.training.beats import BeatTimes
from subnyq.training.tracks import Segment, Track, find_segments, tile


@dataclass(frozen=True)
class Job:
    pipeline: Pipeline  # with the weights of the earlier stages
    tracks: list[Track]
    samples: Floats  # the store in which the training subjects' tracks lie
    validation: list[Track]
    noise: list[Track]
    random: np.random.Generator
    progress: Progress
    beat_times: Sequence[BeatTimes] = ()

    @property
    def recipe(self) -> Recipe:
        return self.pipeline.recipe

    def next_seed(self) -> int:
        """Return a seed for a library that has its own generator."""
        return int(self.random.integers(2**31))

    def with_weights(self, learned: Mapping[str, Weights]) -> Pipeline:
        pipeline = self.pipeline
        return Pipeline(pipeline.recipe, pipeline.classes, {**pipeline.weights, **learned})

    def examples(
        self,
        features: Callable[[Measurements], NDArray[Any]],
        *,
        past: int = 0,
        future: int = 0,
        level: str | int | None = None,
        held_out: bool = False,
    ) -> tuple[NDArray[Any], Indices]:
        """Return scikit-learn's X and y, with a row for each labelled, readable window.

        `features` is called as `classify` is, with missing windows around each recording. y holds
        positions in `pipeline.classes`. The finest level is the default.
        """
        sensor, tracks = self.pipeline.sensor, self.validation if held_out else self.tracks
        at = len(sensor.levels) - 1 if level is None else sensor.find_level(level)
        rows, targets = [], []
        for done, track in enumerate(tracks, 1):
            windows, labels = tile(track, self.recipe)
            if len(windows):
                measured = sensor.measure(windows, at)
                found = features(_between_gaps(measured, past, future))
                if len(found) != len(windows):
                    raise SubnyqError(
                        f"features gave {len(found)} rows for {len(windows)} windows; give one for "
                        f"each window but the first {past} and the last {future}"
                    )
                kept = measured.readable & (labels != NO_LABEL)
                rows.append(np.asarray(found)[kept])
                targets.append(labels[kept])
            self.progress("Features", done / len(tracks))
        return np.concatenate(rows), np.concatenate(targets)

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


def _between_gaps(measured: Measurements, before: int, after: int) -> Measurements:
    return Measurements(
        np.pad(measured.values * measured.readable[:, None], ((before, after), (0, 0))),
        np.pad(measured.exponents, (before, after)),
        np.pad(measured.levels, (before, after), constant_values=MISSING),
    )
