"""Trains the rhythm classifier, for all levels at once."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from subnyq.arrays import Floats
from subnyq.evaluation.cases import NO_LABEL
from subnyq.methods.rhythm import beats
from subnyq.methods.rhythm.classifier import BEAT_REACH, ENCODER_REACH
from subnyq.methods.rhythm.inputs import STEPS_PER_WINDOW, Estimator, prepare
from subnyq.methods.rhythm.network import RhythmNetwork
from subnyq.methods.rhythm.settings import NetworkSettings
from subnyq.methods.rhythm.strips import Strips
from subnyq.pipeline.stages import MISSING, Measurements, Weights
from subnyq.training.calibration import fit_calibration
from subnyq.training.job import Job
from subnyq.training.networks import seeded, tensor, train_network
from subnyq.training.onnx_export import export_onnx
from subnyq.training.tracks import tile

BATCH = 48
STRIP = 28  # windows
SMOOTHING = 0.01

BEAT_WINDOWS_S = 0.5, 2
"""The beat head sees too little of shorter windows, and too coarsely into longer ones."""

WEIGHTS = (
    (beats.BEAT, 3),
    (beats.VENTRICULAR_BEAT, 0.5),
    (beats.VENTRICULAR_RHYTHM, 1),
    (beats.NOISE, 0.3),
    (beats.ATRIAL_BEAT, 0.3),
)
"""Of the beat head's losses, beside that of the labels."""


def fit_network(
    settings: NetworkSettings,
    job: Job,
    strips: Strips,
    earlier: Weights,
    *,
    with_beats: bool = False,
) -> Weights:
    """Add the network and its calibration to the `earlier` weights, which the estimator needs."""
    sensor = job.pipeline.sensor
    estimator, random, top = settings.estimator(sensor, earlier), job.random, len(sensor.levels) - 1
    # The node rests at the coarser levels, but P waves are learned best from the middle ones.
    chances = np.array([2.0, 3.0, 3.0, *[1.0] * top])[: top + 1]

    def draw(length: int) -> tuple[Floats, Floats, np.ndarray, Floats, Floats]:
        """Return the input, the readable mask, labels, the credit for abstaining, and beats."""
        samples, labels, credits, targets = strips.draw(BATCH, length)
        levels = random.choice(top + 1, (BATCH, 2), p=chances / chances.sum())
        switch = random.integers(4 * length, size=(BATCH, 1))
        levels = np.where(np.arange(length) < switch, levels[:, :1], levels[:, 1:])
        measurements = sensor.measure(samples.reshape(BATCH * length, -1, 1), top)
        measurements.levels[:] = np.minimum(measurements.levels, levels.ravel())
        signal, mask = as_batch(estimator, measurements, length, settings.cells)
        readable = measurements.readable.reshape(BATCH, length)
        targets[~readable] = np.nan
        targets = targets.reshape(BATCH, -1, beats.OUTPUTS)
        return signal, mask, np.where(readable, labels, NO_LABEL), credits, targets

    def loss() -> Tensor:
        length = STRIP if random.random() < 0.85 else STRIP * 3 // 7
        signal, readable, labels, credits, targets = map(tensor, draw(length))
        edges, shapes = (settings.pooling, settings.pooling), network.trunk(signal)
        features = functional.pad(network.encoder(shapes).float(), edges)
        logits = network.decide(features, functional.pad(readable, edges))
        logs = logits[:, :, 0].float().log_softmax(dim=1)
        right = logs.gather(1, labels.clamp(min=0)[:, None])[:, 0]
        # In noise, `unreadable` earns part of the credit, so the network learns when to abstain.
        log_likelihood = torch.logaddexp(right, logs[:, -1] + credits.log())
        losses = -(1 - SMOOTHING) * log_likelihood - SMOOTHING * logs.mean(dim=1)
        known = labels != NO_LABEL
        total = (losses * known).sum() / known.sum().clamp(min=1)
        return (
            total + _beat_loss(network.beat_head(shapes), targets) if network.beat_head else total
        )

    finds_beats = with_beats and any(len(track.beats) for track in job.tracks)
    finds_beats &= BEAT_WINDOWS_S[0] <= sensor.signal.window_s <= BEAT_WINDOWS_S[1]
    with seeded(job):
        inputs = settings.cells // STEPS_PER_WINDOW + len(sensor.levels)
        network = RhythmNetwork(inputs, len(job.pipeline.classes), settings, beats=finds_beats)
        train_network(
            network,
            loss,
            updates=settings.updates,
            learning_rate=settings.learning_rate,
            weight_decay=0.1,
            progress=lambda done: job.progress("Classifier", done),
        )
    signal, readable, *_ = draw(2 * settings.pooling + STRIP)
    example = {"signal": np.ascontiguousarray(signal), "readable": readable}
    graph = export_onnx(network, [example], ["output", "beats"][: 1 + finds_beats])
    weights = {**earlier, "network.onnx": graph}
    return {**weights, "calibration": _calibrate(settings, job, weights)}


def as_batch(
    estimator: Estimator, measurements: Measurements, length: int, cells: int
) -> tuple[Floats, Floats]:
    """Return the input and the readable mask of strips of this length, which lie end to end."""
    # Missing windows around each strip stand for the two ends of a recording.
    rows, edges = np.arange(len(measurements)).reshape(-1, length), (ENCODER_REACH, ENCODER_REACH)
    place = np.pad(rows + 1, ((0, 0), edges)).ravel() - 1
    apart = measurements[place]
    apart.levels[place < 0] = MISSING
    signal = prepare(estimator, apart, cells)[0]
    signal = signal.reshape(len(rows), 1, -1, signal.shape[1]).transpose(0, 3, 1, 2)
    return signal, measurements.readable[rows][:, None, None].astype(np.float32)


def _beat_loss(outputs: Tensor, targets: Tensor) -> Tensor:
    """Noise is also wherever a beat is got wrong, so that the head learns when to doubt itself."""
    margin = (ENCODER_REACH - BEAT_REACH) * beats.QUARTERS
    logits = outputs[:, :, 0, margin:-margin].float().mT
    with torch.no_grad():
        errors = (logits[..., beats.BEAT].sigmoid() - targets[..., beats.BEAT]).abs()
        wrong = functional.max_pool1d((errors > 0.7).any(dim=2).float(), 3, 1, 1)
        stated, is_known = targets[..., beats.NOISE], errors.isfinite().all(dim=2)
        targets[..., beats.NOISE] = torch.where(is_known & stated.isnan(), wrong, stated)
    known = targets.isfinite()
    losses = functional.binary_cross_entropy_with_logits(
        logits, targets.nan_to_num(), known.float(), reduction="none"
    ).sum(dim=(0, 1))
    counts = known.sum(dim=(0, 1))
    return sum(
        (weight * losses[part].sum() / counts[part].sum().clamp(min=1) for part, weight in WEIGHTS),
        torch.zeros((), device=logits.device),
    )


def _calibrate(settings: NetworkSettings, job: Job, learned: Weights) -> Floats:
    """Return a gain and biases for each level, fitted on the held-out subjects."""
    pipeline, prevalence = job.pipeline, settings.prevalence
    sensor = pipeline.sensor
    identity = np.eye(1, len(pipeline.classes) + 1).repeat(len(sensor.levels), axis=0)
    classifier = settings.build(sensor, {**learned, "calibration": identity})
    top = len(sensor.levels) - 1
    gap = sensor.measure(np.zeros((classifier.past, sensor.signal.window, 1), np.float32), top)
    parts, truths = [gap], []
    for track in job.validation:
        windows, labels = tile(track, job.recipe)
        if not track.spare:
            parts += [sensor.measure(windows, top), gap]
            truths += [labels, np.full(len(gap), NO_LABEL)]
    measurements, truth = Measurements.join(parts), np.concatenate(truths[:-1])
    known = (truth != NO_LABEL) & (truth < len(pipeline.classes) - 1)
    known &= measurements.readable[len(gap) : -len(gap)]
    flagged = pipeline.flagged[truth[known]]
    weights = np.ones(len(flagged))
    if prevalence and flagged.any():
        weights = np.where(
            flagged, prevalence / flagged.mean(), (1 - prevalence) / (~flagged).mean()
        )
    rows = []
    for level in range(top, -1, -1):
        measurements.levels[:] = np.minimum(measurements.levels, level)
        row = fit_calibration(classifier.logits(measurements)[known, :-1], truth[known], weights)
        # Held-out recordings have too little noise to say when to abstain, so no label may gain
        # on `unreadable`.
        rows.append(np.append(row, row[1:].max()))
    return np.array(rows[::-1])
