"""Learns stage one's dictionary for the rhythm network, from the strips that it will train on."""

import numpy as np

from subnyq.methods.rhythm.settings import SparseRhythmSettings
from subnyq.methods.rhythm.strips import Strips
from subnyq.pipeline.stages import ProjectionSensor, SparseCoder, Weights, require
from subnyq.sparse import OnlineDictionaryLearning, sparse_transform, tune_dictionary
from subnyq.training.job import Job

STRIP = 12  # windows
WINDOWS_AN_UPDATE = 20


def fit_dictionary(settings: SparseRhythmSettings, job: Job, strips: Strips) -> Weights:
    """The few steps that run must give the waveform at the network's rate, and nothing finer."""
    sensor, window = require(job.pipeline.sensor, ProjectionSensor), job.recipe.signal.window
    count = max(WINDOWS_AN_UPDATE * settings.dictionary_updates, 10 * settings.atoms) // STRIP + 1
    samples, labels, *_ = strips.draw(count, STRIP)
    windows = samples.reshape(-1, window, 1)[labels.ravel() != len(job.pipeline.classes) - 1]
    signals = sensor.unit_windows(windows)
    learner = OnlineDictionaryLearning(
        settings.atoms, settings.penalty, random_state=job.next_seed()
    )
    cell = window // settings.cells
    averages = np.eye(settings.cells, dtype=np.float32).repeat(cell, axis=0) / cell
    dictionary = tune_dictionary(
        signals,
        learner.fit(signals).components_,
        settings.penalty,
        sensing_matrix=sensor.centred_matrix,
        view=averages,
        steps=settings.steps,
        n_batches=settings.dictionary_updates,
        random_state=job.next_seed(),
        progress=lambda done, total: job.progress("Dictionary", done / total),
    )
    solver = SparseCoder(sensor, dictionary, settings.penalty, settings.steps).solver
    codes = solver.solve(signals @ sensor.centred_matrix.T, steps=settings.steps)
    return {"dictionary": dictionary, "readout": sparse_transform(codes, signals @ averages)}
