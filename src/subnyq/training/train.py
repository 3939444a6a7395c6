"""The one training entry."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import import_module
from pathlib import Path

import numpy as np

from subnyq.errors import SubnyqError, naming
from subnyq.evaluation.cases import Case, Data, open_all, read_cases
from subnyq.evaluation.evaluate import score
from subnyq.evaluation.splits import hold_out, join_twins
from subnyq.integer.model import score_int8
from subnyq.io import Channel
from subnyq.io.spans import UNREADABLE
from subnyq.progress import Progress, no_progress
from subnyq.runtime.gateway import Reconstruct
from subnyq.runtime.model import Card, Model
from subnyq.runtime.pipeline import Pipeline
from subnyq.runtime.recipe import STAGES, Recipe, read_recipe
from subnyq.stages.device import full_duty
from subnyq.stages.measurements import FULL_SCALE, digitise, moving
from subnyq.stages.settings import Weights
from subnyq.training.job import Job
from subnyq.training.tracks import Store, Track, load_noise, room_for, tile

TRAINERS = {
    "bernoulli": "tscar.draw_sensor",
    "dictionary": "tscar.fit_classifier",
    "sparse-coding": "tscar.fit_decoder",
    "linear": "linear.fit_decoder",
    "rhythm": "rhythm.fit_classifier",
    "residual": "residual.fit_decoder",
    "cnn": "cnn.fit_classifier",
    "entropy": "entropy.fit_controller",
    "motion": "motion.fit_classifier",
    "goal": "goal.fit_controller",
}
"""For each kind of stage that learns, its trainer. They are named, so torch loads only if used."""

Trainer = Callable[[Job], dict[str, Weights]]
"""Returns weights by stage: a classifier may learn the sensor's too."""


def train(
    recipe: Recipe | str | Path,
    data: Data | Iterable[Data],
    *,
    seed: int = 0,
    settings: Mapping[str, object] | None = None,
    device: str | Path | None = None,
    progress: Progress = no_progress,
) -> Model:
    """Fit a recipe on the rows marked `train`, and score it on subjects held out from them.

    `settings` overrides the recipe by dotted keys. One seed gives one model.
    """
    recipe = recipe if isinstance(recipe, Recipe) else read_recipe(recipe)
    recipe = recipe.on_device(device).changed(settings or {})
    if seed < 0:
        raise SubnyqError(f"the seed is {seed}; give 0 or more")
    trainers = find_trainers(recipe)
    data_sets = open_all(data)
    cases, digests, channels, room = [], [], [], 0
    for case, recording in read_cases(data_sets, "train"):
        if case.spans:
            cases.append(case)
            digests.append(recording.digest())
            if any(span.label != recipe.labels.noise for span in case.spans):
                channels.append(recording.channels)
                room += room_for(recording, recipe)
    cases = join_twins(cases, digests)
    with naming(", ".join(data_set.name for data_set in data_sets)):
        recipe = _with_channels_of(recipe, channels)
        always_on = full_duty(recipe.signal)
        recipe.device.sensor_microwatts(always_on, recipe.signal.window_s)  # fail before the fit
        corpus = Corpus(recipe, cases, room, seed, progress)
    card = Card(
        seed=seed,
        data={data_set.name: data_set.credit for data_set in data_sets},
        seen=sorted(set(digests)),
    )
    model = Model(recipe, corpus.classes, corpus.fit(trainers), card)
    # A decoder that has seen the held-out subjects can't be scored on them.
    reconstruct: Reconstruct = "none" if recipe.training.decoder_sees_all else "flagged"
    card.validation = score(model, corpus.held_out, reconstruct=reconstruct, progress=progress)
    del card.validation["by_subject"]  # a model file names nobody
    if int8 := score_int8(model, corpus.held_out):
        card.validation["int8"] = int8
    return model


def _labels_with_windows(track: Track, recipe: Recipe) -> set[int]:
    signal = recipe.signal
    windows, labels = tile(track, recipe)
    found: set[int] = set()
    for start in range(0, len(windows), 512):
        counts, valid = digitise(windows[start : start + 512], signal.resolution)
        found.update(labels[start : start + 512][valid & moving(counts, signal.least_swing)])
    return found


def find_trainers(recipe: Recipe) -> dict[str, Trainer]:
    trainers = {}
    for stage in STAGES:
        settings = getattr(recipe, stage)
        if settings and settings.kind in TRAINERS:
            module, function = TRAINERS[settings.kind].split(".")
            try:
                trainers[stage] = getattr(import_module(f"subnyq.training.{module}"), function)
            except ModuleNotFoundError as error:
                raise SubnyqError(
                    f"training a {settings.kind} {stage} needs {error.name}; "
                    'in the subnyq checkout, run: pip install ".[train]"'
                ) from error
    return trainers


class Corpus:
    """The training side, split by subject and read into memory."""

    def __init__(
        self, recipe: Recipe, cases: Sequence[Case], room: int, seed: int, progress: Progress
    ) -> None:
        self._recipe, self._seed, self._progress = recipe, seed, progress
        noise = recipe.labels.noise
        self.classes = _classes(recipe, {span.label for case in cases for span in case.spans})
        people = [case for case in cases if any(span.label != noise for span in case.spans)]
        wanted = [label for label in self.classes if label != UNREADABLE]
        held = hold_out(people, wanted, recipe.training.validation, np.random.default_rng(seed))
        self.held_out = [case for case in people if case.subject in held]
        self._store, checking = (Store(room, len(recipe.signal.channels)) for _ in range(2))
        self.tracks, self.validation = self._store.tracks, checking.tracks
        self.noise: list[Track] = []
        for done, case in enumerate(cases, 1):
            if all(span.label == noise for span in case.spans):
                self.noise += load_noise(case, recipe)
            else:
                (checking if case.subject in held else self._store).add(case, recipe, self.classes)
            progress("Reading", done / len(cases))
        for name, tracks in (("training", self.tracks), ("held-out", self.validation)):
            found = set().union(*(_labels_with_windows(track, recipe) for track in tracks))
            if lacking := [label for label in wanted if self.classes.index(label) not in found]:
                raise SubnyqError(
                    f"the {name} subjects have no readable {recipe.signal.window_s:g} s window "
                    f"of {lacking[0]}.\nLabel longer stretches or shorten signal.window; if the "
                    f"values are past ±{FULL_SCALE * recipe.signal.resolution:.0f} or tiny, set "
                    "signal.resolution"
                )

    def fit(self, trainers: Mapping[str, Trainer]) -> dict[str, Weights]:
        weights: dict[str, Weights] = {}
        for stage, trainer in trainers.items():
            sees_all = stage == "decoder" and self._recipe.training.decoder_sees_all
            tracks = self.tracks + self.validation if sees_all else self.tracks
            weights |= trainer(self.job(stage, weights, tracks))
        return weights

    def job(self, stage: str, weights: Mapping[str, Weights], tracks: list[Track]) -> Job:
        pipeline = Pipeline(self._recipe, self.classes, dict(weights))
        # Each stage has its own random stream, so changing one leaves the others as they were.
        random = np.random.default_rng([self._seed, STAGES.index(stage)])
        samples = self._store.samples
        return Job(pipeline, tracks, samples, self.validation, self.noise, random, self._progress)


def _with_channels_of(recipe: Recipe, recordings: Sequence[Sequence[Channel]]) -> Recipe:
    """Drop optional channels that some recording lacks. A recipe with none takes the data's."""
    signal = recipe.signal
    common = {channel.name: channel.unit for own in recordings[:1] for channel in own}
    for own in recordings:
        names = {channel.name for channel in own}
        common = {name: unit for name, unit in common.items() if name in names}
    if not signal.channels and not common:
        raise SubnyqError("the recordings have no channel name in common; name them alike")
    channels = {
        name: unit
        for name, unit in (signal.channels or common).items()
        if name in common or name not in signal.optional
    }
    return recipe.changed({"signal.channels": channels})


def _classes(recipe: Recipe, found: set[str]) -> list[str]:
    rules = recipe.labels
    classes = sorted(found - {UNREADABLE, rules.noise, *rules.unscored})
    if len(classes) < 2:
        raise SubnyqError(
            f"the training rows hold one class only ({', '.join(classes) or 'none'}); "
            "add recordings of another"
        )
    if absent := set(rules.flagged) - set(classes):
        raise SubnyqError(
            f"the recipe flags {min(absent)}, but the labels are {', '.join(classes)}; "
            "rename the label, or set labels.flagged"
        )
    return [*classes, UNREADABLE] if recipe.classifier.learns_unreadable else classes
