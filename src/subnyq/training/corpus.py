"""The training side of the data, and the stages fitted to it in turn."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from subnyq.errors import SubnyqError
from subnyq.evaluation.cases import Case
from subnyq.evaluation.splits import split_three_ways
from subnyq.io.spans import UNKNOWN, UNREADABLE
from subnyq.pipeline.measurements import FULL_SCALE, digitise, moving
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.recipe import Recipe
from subnyq.pipeline.settings import Weights
from subnyq.pipeline.stages.stage import STAGES
from subnyq.progress import Progress
from subnyq.training.beats import BeatTimes
from subnyq.training.job import Job
from subnyq.training.tracks import Track, TrackStore, load_noise, tile

Trainer = Callable[[Job], dict[str, Weights]]
"""Returns weights by stage: a classifier may learn the sensor's too."""


class Corpus:
    """The training side, split by subject and read into memory."""

    def __init__(
        self,
        recipe: Recipe,
        cases: Sequence[Case],
        room: int,
        seed: int,
        progress: Progress,
        without_signal: Sequence[Case] = (),
    ) -> None:
        self._recipe, self._seed, self._progress = recipe, seed, progress
        noise = recipe.labels.noise
        self.classes = _classes(recipe, {span.label for case in cases for span in case.spans})
        people = [case for case in cases if any(span.label != noise for span in case.spans)]
        wanted = [label for label in self.classes if label not in _own_labels(recipe)]
        random = np.random.default_rng(seed)
        share, apart = recipe.training.validation, recipe.training.score_apart
        self.sides = sides = split_three_ways(
            people, wanted, share, random, window_s=recipe.signal.window_s, score_apart=apart
        )
        # A recording that is cut in time lies in the store once for each of its parts.
        copies = 1 if sum(map(len, sides)) == len(people) else len(sides)
        self._store = TrackStore(room * copies, len(recipe.signal.channels))
        self.beat_times = [BeatTimes.of(case, self.classes) for case in without_signal]
        noises = [case for case in cases if all(span.label == noise for span in case.spans)]
        self.noise = [track for case in noises for track in load_noise(case, recipe)]
        self._added, self._total = 0, sum(map(len, sides))
        self.tracks = self._add(sides.fitting)
        self._fitting_samples = self._store.samples
        self.validation = self._add(sides.tuning)
        self.held_out = self.validation + self._add(sides.scoring)
        for name, tracks in (("training", self.tracks), ("held-out", self.validation)):
            found = set().union(*(_labels_with_windows(track, recipe) for track in tracks))
            if lacking := [label for label in wanted if self.classes.index(label) not in found]:
                raise SubnyqError(
                    f"the {name} data has no readable {recipe.signal.window_s:g} s window "
                    f"of {lacking[0]}.\nLabel longer stretches or shorten signal.window; if the "
                    f"values are past ±{FULL_SCALE * recipe.signal.resolution:.0f} or tiny, set "
                    "signal.resolution"
                )

    def _add(self, cases: Sequence[Case]) -> list[Track]:
        first = len(self._store.tracks)
        for case in cases:
            self._store.add(case, self._recipe, self.classes)
            self._added += 1
            self._progress("Reading", self._added / self._total)
        return self._store.tracks[first:]

    def fit(self, trainers: Mapping[str, Trainer]) -> dict[str, Weights]:
        weights: dict[str, Weights] = {}
        for stage, trainer in trainers.items():
            sees_all = stage == "decoder" and self._recipe.training.decoder_sees_all
            weights |= trainer(self.job(stage, weights, sees_all=sees_all))
        return weights

    def job(self, stage: str, weights: Mapping[str, Weights], *, sees_all: bool) -> Job:
        pipeline = Pipeline(self._recipe, self.classes, dict(weights))
        # Each stage has its own random stream, so changing one leaves the others as they were.
        random = np.random.default_rng([self._seed, STAGES.index(stage)])
        tracks = self._store.tracks if sees_all else self.tracks
        samples = self._store.samples if sees_all else self._fitting_samples
        sides = tracks, samples, self.validation, self.noise
        return Job(pipeline, *sides, random, self._progress, self.beat_times)


def _labels_with_windows(track: Track, recipe: Recipe) -> set[int]:
    signal = recipe.signal
    windows, labels = tile(track, recipe)
    found: set[int] = set()
    for start in range(0, len(windows), 512):
        counts, valid = digitise(windows[start : start + 512], signal.resolution)
        found.update(labels[start : start + 512][valid & moving(counts, signal.least_swing)])
    return found


def _classes(recipe: Recipe, found: set[str]) -> list[str]:
    rules = recipe.labels
    classes = sorted(found - {UNREADABLE, rules.noise, *rules.unscored, *_own_labels(recipe)})
    if len(classes) < 2:
        raise SubnyqError(
            f"the training rows hold one class only ({', '.join(classes) or 'none'}); "
            "add recordings of another"
        )
    if absent := set(rules.flagged) - {*classes, *[UNKNOWN] * recipe.classifier.learns_unknown}:
        raise SubnyqError(
            f"the recipe flags {min(absent)}, but the labels are {', '.join(classes)}; "
            "rename the label, or set labels.flagged"
        )
    return [*classes, *_own_labels(recipe)]


def _own_labels(recipe: Recipe) -> list[str]:
    """Name the classes that the classifier learns without examples from the data."""
    settings = recipe.classifier
    return [UNKNOWN] * settings.learns_unknown + [UNREADABLE] * settings.learns_unreadable
