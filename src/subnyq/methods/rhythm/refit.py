"""Teaches a trained rhythm classifier more. The trunk stays, and so do its beats and events."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from subnyq.io.modalities import ECG
from subnyq.methods.rhythm.classifier import ENCODER_LAYERS, HEAD_LAYERS, TRUNK_LAYERS
from subnyq.methods.rhythm.fit import as_batch
from subnyq.methods.rhythm.network import RhythmNetwork
from subnyq.methods.rhythm.settings import NetworkSettings
from subnyq.pipeline.stages import Measurements, Weights
from subnyq.pipeline.stages.network import read_layers
from subnyq.training.augment.hearts import made_up_ecg
from subnyq.training.lessons import Course
from subnyq.training.onnx_export import with_layers
from subnyq.training.refitting import convolution_of, departure, mistakes, refit_network

UPDATES, BATCH, STRIP = 400, 12, 24
PULL = 0.003
HEARTS, HEARTS_A_BATCH = 2400, 32
LEVELS = 3
"""The coarsest ones, at which a node senses."""

REHEARSAL = 8
"""The weight of answering as before on made-up hearts, beside that of the lessons."""


def refit_classifier(settings: NetworkSettings, course: Course) -> dict[str, Weights]:
    pipeline, random = course.pipeline, course.random
    sensor, weights = pipeline.sensor, pipeline.weights["classifier"]
    estimator = settings.estimator(sensor, weights)
    layers = list(map(convolution_of, read_layers(weights["network.onnx"])[0]))
    with torch.random.fork_rng():
        network = RhythmNetwork(1, len(pipeline.classes), settings, beats=False)
    network.trunk = nn.Sequential(*layers[:TRUNK_LAYERS]).requires_grad_(False)
    network.encoder = nn.Sequential(*layers[TRUNK_LAYERS:ENCODER_LAYERS])
    network.head = nn.Sequential(*layers[ENCODER_LAYERS:][:HEAD_LAYERS])
    top, edges = min(LEVELS, len(sensor.levels)) - 1, (settings.pooling,) * 2
    gain_and_biases = torch.tensor(weights["calibration"][top], dtype=torch.float32)

    def shapes_of(measurements: Measurements) -> tuple[Tensor, Tensor]:
        levels = random.integers(top + 1, size=len(measurements) // STRIP).repeat(STRIP)
        measurements.levels[:] = np.minimum(measurements.levels, levels)
        signal, readable = map(
            torch.from_numpy, as_batch(estimator, measurements, STRIP, settings.cells)
        )
        return network.trunk(signal), readable

    def decide(shapes: Tensor, readable: Tensor) -> Tensor:
        features = functional.pad(network.encoder(shapes), edges)
        logits = network.decide(features, functional.pad(readable, edges))[:, :, 0].mT
        return (logits * gain_and_biases[0] + gain_and_biases[1:]).flatten(0, 1)

    def hearts(count: int) -> Measurements:
        signal = sensor.signal
        strips = [made_up_ecg(STRIP * signal.window, signal.rate_hz, random) for _ in range(count)]
        return sensor.measure(np.reshape(strips, (-1, signal.window, 1)), top)

    def loss() -> Tensor:
        measurements, labels = course.draw(BATCH, STRIP)
        total = mistakes(decide(*shapes_of(measurements)), labels)
        if not is_ecg:
            return total
        some = random.choice(HEARTS, HEARTS_A_BATCH, p=chances)
        return total + REHEARSAL * departure(decide(shapes[some], readable[some]), before[some])

    if is_ecg := sensor.signal.modalities[0] is ECG:
        parts = []
        for done in range(0, HEARTS, 100):
            with torch.no_grad():
                own = shapes_of(hearts(100))
                parts.append((*own, decide(*own).softmax(dim=1).reshape(100, STRIP, -1)))
            course.progress("Rehearsing", done / HEARTS)
        shapes, readable, before = map(torch.cat, zip(*parts, strict=True))
        # Those that are only just flagged are the first to be lost.
        flagged = before.double().numpy().mean(axis=1) @ pipeline.flagged[: before.shape[2]]
        chances = flagged * (1.1 - flagged) + 0.02
        chances /= chances.sum()
    refit_network(network, loss, UPDATES, PULL, lambda done: course.progress("Classifier", done))
    length = 2 * settings.pooling + STRIP
    signal, mask = as_batch(estimator, course.draw(BATCH, length)[0], length, settings.cells)
    example = {"signal": np.ascontiguousarray(signal), "readable": mask}
    return {
        "classifier": {
            **weights,
            "network.onnx": with_layers(weights["network.onnx"], layers, [example]),
        }
    }
