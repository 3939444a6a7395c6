"""Trains the rhythm classifier, for all levels at once."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from subnyq.arrays import Floats
from subnyq.evaluation.cases import NO_LABEL
from subnyq.stages.classifiers.rhythm import (
    ENCODER_REACH,
    STEPS_PER_WINDOW,
    RhythmClassifier,
    RhythmSettings,
    prepare,
)
from subnyq.stages.measurements import MISSING, Measurements
from subnyq.stages.sensors.nested_sums import NestedSumsSensor
from subnyq.stages.settings import Weights
from subnyq.training.calibration import fit_calibration
from subnyq.training.job import Job
from subnyq.training.networks import block, convolution, descend, seeded, store, tensor
from subnyq.training.strips import Strips
from subnyq.training.tracks import tile

BATCH = 48
STRIP = 28  # windows
NEAR = 2  # windows on each side in the narrowest pool
SMOOTHING = 0.01


class RhythmNetwork(nn.Module):
    """Convolutions describe each window, and means over three spans of them decide it."""

    def __init__(self, inputs: int, classes: int, settings: RhythmSettings) -> None:
        super().__init__()
        self.pooling = settings.pooling
        full = settings.width
        quarter, half, most = full // 4, full // 2, full * 3 // 4
        # Five halvings bring 32 steps to one a window. Unpadded, they use up 4 windows a side.
        self.encoder = nn.Sequential(
            block(inputs, quarter, 9),
            block(quarter, half, 6, 2),
            block(half, half, 3),
            block(half, most, 4, 2),
            block(most, most, 6),
            block(most, full, 4, 2),
            block(full, full, 5),
            block(full, full, 4, 2),
            block(full, full, 5),
            block(full, full, 4, 2),
            block(full, full, 3),
        )
        self.head = nn.Sequential(
            nn.Dropout(0.1),
            convolution(3 * full, full, 1, bias=True),
            nn.ReLU(),
            convolution(full, classes, 1, bias=True),
        )

    def forward(self, signal: Tensor, readable: Tensor) -> Tensor:
        return self.decide(self.encoder(signal), readable)

    def decide(self, features: Tensor, readable: Tensor) -> Tensor:
        features, far = features * readable, self.pooling

        def mean(size: int) -> Tensor:
            """Average the readable windows only, so that a gap is no evidence."""
            share = functional.avg_pool2d(readable, (1, size), 1).clamp(min=1 / size)
            return functional.avg_pool2d(features, (1, size), 1) / share

        side, near = mean(far + 1), mean(2 * NEAR + 1)
        if far > NEAR:
            near = near[..., far - NEAR : NEAR - far]
        logits: Tensor = self.head(torch.cat([side[..., :-far], near, side[..., far:]], dim=1))
        return logits


def fit_classifier(job: Job) -> dict[str, Weights]:
    settings, sensor = job.recipe.classifier, job.pipeline.sensor
    assert isinstance(settings, RhythmSettings)
    assert isinstance(sensor, NestedSumsSensor)
    strips, random, top = Strips(job, settings), job.random, len(sensor.levels) - 1
    # The node rests at the coarser levels, and the finest adds least to the coarse estimate.
    chances = np.array([3.0, 4.0, 2.0, *[1.0] * top])[: top + 1]

    def draw(length: int) -> tuple[Floats, Floats, np.ndarray, Floats]:
        """Return the input, which windows are readable, their labels, and their excuses."""
        samples, labels, excuses = strips.draw(BATCH, length)
        levels = random.choice(top + 1, (BATCH, 2), p=chances / chances.sum())
        switch = random.integers(4 * length, size=(BATCH, 1))
        levels = np.where(np.arange(length) < switch, levels[:, :1], levels[:, 1:])
        measurements = sensor.measure(samples.reshape(BATCH * length, -1, 1), top)
        measurements.levels[:] = np.minimum(measurements.levels, levels.ravel())
        readable = measurements.readable.reshape(BATCH, length)
        # Missing windows around each strip stand for the two ends of a recording.
        place = np.pad(np.arange(len(measurements)).reshape(BATCH, -1) + 1, _EDGES).ravel() - 1
        apart = measurements[place]
        apart.levels[place < 0] = MISSING
        signal = prepare(sensor, apart, settings.cells)
        signal = signal.reshape(len(signal), BATCH, 1, -1).swapaxes(0, 1)
        mask = readable[:, None, None].astype(np.float32)
        return signal, mask, np.where(readable, labels, NO_LABEL), excuses

    def loss() -> Tensor:
        length = STRIP if random.random() < 0.85 else STRIP * 3 // 7
        signal, readable, labels, excuses = map(tensor, draw(length))
        edges = settings.pooling, settings.pooling
        features = functional.pad(network.encoder(signal).float(), edges)
        logits = network.decide(features, functional.pad(readable, edges))
        logs = logits[:, :, 0].float().log_softmax(dim=1)
        right = logs.gather(1, labels.clamp(min=0)[:, None])[:, 0]
        # In noise, `unreadable` earns part of the credit, so the network learns when to abstain.
        credit = torch.logaddexp(right, logs[:, -1] + excuses.log())
        losses = -(1 - SMOOTHING) * credit - SMOOTHING * logs.mean(dim=1)
        known = labels != NO_LABEL
        return (losses * known).sum() / known.sum().clamp(min=1)

    with seeded(job):
        inputs = settings.cells // STEPS_PER_WINDOW + len(sensor.levels)
        network = RhythmNetwork(inputs, len(job.pipeline.classes), settings)
        descend(
            network,
            loss,
            updates=settings.updates,
            learning_rate=settings.learning_rate,
            weight_decay=0.1,
            progress=lambda done: job.progress("Classifier", done),
        )
    signal, readable, _, _ = draw(2 * settings.pooling + STRIP)
    graph = store(network, [{"signal": np.ascontiguousarray(signal), "readable": readable}])
    calibration = _calibrate(job, graph, settings.prevalence)
    return {"classifier": {"network.onnx": graph, "calibration": calibration}}


_EDGES = (0, 0), (ENCODER_REACH, ENCODER_REACH)


def _calibrate(job: Job, graph: np.ndarray, prevalence: float) -> Floats:
    """Return a gain and biases for each level, fitted on the held-out subjects."""
    pipeline = job.with_weights({"classifier": {"network.onnx": graph, "calibration": np.empty(0)}})
    sensor, classifier = pipeline.sensor, pipeline.classifier
    assert isinstance(classifier, RhythmClassifier)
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
