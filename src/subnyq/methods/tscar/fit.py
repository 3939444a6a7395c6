"""The off-line half of TS-CAR (Algorithm 3)."""

from functools import partial

import numpy as np

from subnyq.arrays import Floats
from subnyq.errors import SubnyqError
from subnyq.methods.tscar.classifier import DictionarySettings
from subnyq.methods.tscar.decoder import SparseCodingSettings
from subnyq.pipeline.settings import Weights
from subnyq.pipeline.stages import ProjectionSensor, require
from subnyq.pipeline.stages.sparse import SparseCoder
from subnyq.sparse import (
    OnlineDictionaryLearning,
    TaskDrivenDictionaryLearning,
    lasso,
    sparse_transform,
    tune_decoder,
)
from subnyq.training.job import Job
from subnyq.training.tracks import Segment, draw_windows

SHIFT = 5 / 32
"""Training windows slide by up to this share, or the atoms learn them by heart."""


def fit_classifier(settings: DictionarySettings, job: Job) -> dict[str, Weights]:
    sensor = require(job.pipeline.sensor, ProjectionSensor)
    drawn = [
        _draw(job, label, segments, settings.windows_per_class)
        for label, segments in zip(job.pipeline.classes, job.segments_by_class(), strict=True)
    ]
    learner = TaskDrivenDictionaryLearning(
        settings.atoms,
        settings.penalty,
        sensing_matrix=sensor.centred_matrix if settings.through_sensor else None,
        steps=settings.steps,
        n_batches=settings.updates,
        max_shift=_shift(job),
        random_state=job.next_seed(),
    ).fit(
        np.concatenate(drawn),
        np.repeat(np.arange(len(drawn)), [len(windows) for windows in drawn]),
        progress=lambda done, total: job.progress("Classifier", done / total),
    )
    weights = {
        "dictionary": learner.components_,
        "coefficients": learner.coef_,
        "intercepts": learner.intercept_,
    }
    return {"classifier": weights}


def fit_decoder(settings: SparseCodingSettings, job: Job) -> dict[str, Weights]:
    pipeline, first = job.pipeline, require(job.pipeline.classifier, SparseCoder)
    sensor = first.sensor
    wanted = pipeline.flagged if pipeline.flagged.any() else ~pipeline.flagged
    segments = [segment for segment in job.segments() if wanted[segment.label]]
    signals = _draw(job, "flagged", segments, settings.windows)
    learner = OnlineDictionaryLearning(
        settings.atoms, settings.penalty, max_shift=_shift(job), random_state=job.next_seed()
    ).fit(signals, progress=lambda done, total: job.progress("Decoder", done / total))
    # The transform starts from the codes that stage one really gives, those of measurements.
    matrix, stage_one = sensor.centred_matrix, partial(first.solver.solve, steps=first.steps)
    dictionary = learner.components_
    fine = lasso(signals, dictionary, settings.penalty)
    transform = sparse_transform(stage_one(signals @ matrix.T), fine)
    if settings.tuning_updates:
        dictionary, transform = tune_decoder(
            signals,
            dictionary,
            transform,
            settings.penalty,
            sensing_matrix=matrix,
            source_coder=stage_one,
            steps=settings.steps,
            n_batches=settings.tuning_updates,
            max_shift=_shift(job),
            random_state=job.next_seed(),
            progress=lambda done, total: job.progress("Warm start", done / total),
        )
    return {"decoder": {"dictionary": dictionary, "transform": transform}}


def _shift(job: Job) -> int:
    return int(SHIFT * job.recipe.signal.window)


def _draw(job: Job, label: str, segments: list[Segment], count: int) -> Floats:
    """Return up to `count` readable windows, centred and scaled."""
    if segments:
        windows = draw_windows(segments, job.recipe.signal.window, count, job.random)
        signals = require(job.pipeline.sensor, ProjectionSensor).unit_windows(windows)
        if len(signals):
            return signals
    raise SubnyqError(f"the training subjects have no readable {label} window; add some")
