"""Teaches a trained motion classifier more."""

from copy import deepcopy

import numpy as np
from torch import Tensor

from subnyq.arrays import Floats, Indices
from subnyq.methods.motion.features import Features, network_inputs
from subnyq.methods.motion.network import load_network
from subnyq.methods.motion.sensor import BurstSensor
from subnyq.methods.motion.settings import MotionSettings
from subnyq.pipeline.stages import Measurements, Weights, require
from subnyq.training.lessons import Course
from subnyq.training.networks import DEVICE
from subnyq.training.onnx_export import with_layers
from subnyq.training.refitting import departure, mistakes, refit_network

UPDATES, RUNS, RUN_WINDOWS = 150, 24, 8
PULL = 0.3

REHEARSAL, WIDEST_GAIN = 3, 30
"""The lessons, made far fainter or stronger, stand for the activities that they lack."""


def refit_classifier(settings: MotionSettings, course: Course) -> dict[str, Weights]:
    pipeline, random = course.pipeline, course.random
    sensor, weights = require(pipeline.sensor, BurstSensor), pipeline.weights["classifier"]
    features = Features(sensor.signal, weights["scales"])
    network = load_network(weights["network.onnx"], settings)
    before = deepcopy(network.to(DEVICE).eval()).requires_grad_(False)

    def inputs(
        windows: Measurements, gains: np.ndarray
    ) -> tuple[list[tuple[Floats, Floats]], Indices]:
        groups, order = [], np.argsort(windows.levels, kind="stable")
        for level in np.unique(windows.levels):
            own = windows.levels == level
            kept = sensor.kept(windows[own], level)
            still = kept.mean(axis=2, keepdims=True) * ~features.gyroscopes[:, None]
            kept = np.rint(still + (kept - still) * gains[own, None, None]).astype(np.int64)
            groups.append(features(kept, sensor.bursts[level]))
        return groups, order

    def draw() -> tuple[Measurements, Indices]:
        """A missing window repeats its run's middle one, which has a label and so has come."""
        windows, labels = course.draw(RUNS, RUN_WINDOWS)
        rows = np.arange(len(windows))
        middles = rows - rows % RUN_WINDOWS + RUN_WINDOWS // 2
        return windows[np.where(windows.readable, rows, middles)], labels

    def loss() -> Tensor:
        windows, labels = draw()
        gains = WIDEST_GAIN ** random.uniform(-1, 1, RUNS).repeat(RUN_WINDOWS)
        others = inputs(windows, gains)
        remembered = departure(
            network.unroll(*others, RUNS), before.unroll(*others, RUNS).softmax(dim=1)
        )
        logits = network.unroll(*inputs(windows, np.ones(len(windows))), RUNS)
        return mistakes(logits, labels) + REHEARSAL * remembered

    refit_network(network, loss, UPDATES, PULL, lambda done: course.progress("Classifier", done))
    size = network.gru_hidden.in_channels
    examples = [
        network_inputs(signal, summary, np.zeros((len(signal), size), np.float32))
        for signal, summary in inputs(draw()[0], np.ones(RUNS * RUN_WINDOWS))[0]
    ]
    graph = with_layers(weights["network.onnx"], list(network.children()), examples)
    return {"classifier": {**weights, "network.onnx": graph}}
