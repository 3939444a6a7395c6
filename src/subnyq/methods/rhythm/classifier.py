"""Streams the stored network: the encoder describes each window once, and the head decides it."""

from typing import Any

import numpy as np

from subnyq.arrays import Floats, Indices, Integers
from subnyq.jit import borrowing, compiled
from subnyq.kernels.convolution import Stack, convolve
from subnyq.kernels.matrices import copy_row
from subnyq.methods.rhythm.beats import as_signs
from subnyq.methods.rhythm.inputs import PREPARE_REACH, STEPS_PER_WINDOW, Estimator, as_channels
from subnyq.pipeline.stages import (
    MISSING,
    Classifier,
    Decisions,
    Measurements,
    Weights,
)
from subnyq.pipeline.stages.classifier import State, softmax
from subnyq.pipeline.stages.linear import ESTIMATE_BITS
from subnyq.pipeline.stages.network import read_layers

ENCODER_REACH = 4
"""Windows on each side that the convolutions see."""

LAG = PREPARE_REACH + ENCODER_REACH
"""Windows after its own for which a window's features wait."""

NEAR = 2
"""Windows on each side in the narrowest pool."""

BEAT_REACH = 2
"""Windows on each side that the beat head sees."""

TRUNK_LAYERS, ENCODER_LAYERS, HEAD_LAYERS = 7, 11, 2
"""The beat head branches off after the trunk, and is stored last."""

CHUNK = 256
"""Windows a call, so that the input stays in the cache."""


class RhythmClassifier(Classifier):
    def __init__(
        self, estimator: Estimator, weights: Weights, cells: int, pooling: int, shortest: int
    ) -> None:
        self.past = self.future = LAG + pooling
        self.shortest = shortest
        self._estimator, self._cells, self._pooling = estimator, cells, pooling
        self._calibration = weights["calibration"].astype(np.float32)
        layers, pools = read_layers(weights["network.onnx"])
        self._inputs = cells // STEPS_PER_WINDOW + len(estimator.levels)
        if layers[0].weights.shape[1] != self._inputs or pooling + 1 not in pools:
            raise ValueError("the settings don't fit the network")
        self._width = len(layers[ENCODER_LAYERS - 1].biases)
        trunk = Stack.of(layers[:TRUNK_LAYERS], self._inputs)
        shapes, beat_layers = int(trunk.shapes[-1, 3]), layers[ENCODER_LAYERS + HEAD_LAYERS :]
        encoder = Stack.of(layers[TRUNK_LAYERS:ENCODER_LAYERS], shapes)
        self._head = Stack.of(layers[ENCODER_LAYERS:][:HEAD_LAYERS], 3 * self._width)
        no_layers = Stack(trunk.shapes[:0], trunk.kernels)
        beat_head = Stack.of(beat_layers, shapes) if beat_layers else no_layers
        self._stacks = *trunk, *encoder, *beat_head, *self._head
        self.beat_delay = PREPARE_REACH + BEAT_REACH if beat_layers else None
        silence = np.zeros((2 * ENCODER_REACH * STEPS_PER_WINDOW, self._inputs), np.float32)
        self._at_rest = {"trunk": trunk.empty_tails()}
        at_rest = convolve(silence, *trunk, self._at_rest["trunk"])
        for name, stack in (("encoder", encoder), ("beat head", beat_head)):
            self._at_rest[name] = stack.empty_tails()
            if len(stack.shapes):
                convolve(at_rest, *stack, self._at_rest[name])

    @property
    def overlap(self) -> int:
        return LAG

    def start(self) -> State:
        return {
            **{name: tails.copy() for name, tails in self._at_rest.items()},
            "features": np.zeros((2 * self._pooling, self._width), np.float32),
            "levels": np.full(2 * self._pooling, MISSING, np.int32),
        }

    def push(self, state: State, measurements: Measurements) -> Decisions:
        count = len(measurements.levels) - LAG
        if count <= CHUNK:
            return self._push(state, measurements)[1]
        starts = range(0, count, CHUNK)
        parts = [self.push(state, measurements[at : at + CHUNK + LAG]) for at in starts]
        return Decisions(
            np.concatenate([part.probabilities for part in parts]),
            _joined([part.codes for part in parts]),
            beats=_joined([part.beats for part in parts]),
        )

    def provisional(self, state: State, count: int) -> Floats:
        """Decide the latest windows that have features, as though nothing came after them."""
        return _provisional(
            state["features"], state["levels"], count, *self._head, self._calibration
        )

    def classify(self, measurements: Measurements, memory: Floats | None = None) -> Decisions:
        probabilities, codes, *_ = self.push(self.start(), _after_a_gap(measurements))
        decided = slice(self.past + self.future, None)
        return Decisions(probabilities[decided], None if codes is None else codes[decided])

    def logits(self, measurements: Measurements) -> Floats:
        """Return what `classify` calibrates."""
        state, windows = self.start(), _after_a_gap(measurements)
        parts = [windows[at : at + CHUNK + LAG] for at in range(0, len(measurements), CHUNK)]
        logits = [self._push(state, part)[0] for part in parts]
        return np.concatenate(logits)[self.past + self.future :]

    def _push(self, state: State, measurements: Measurements) -> tuple[Floats, Decisions]:
        means = self._estimator.estimate_counts(measurements, self._cells, ESTIMATE_BITS)
        return self._read(state, means, measurements.levels)

    def _read(self, state: State, means: Indices, levels: Integers) -> tuple[Floats, Decisions]:
        logits, probabilities, signs = _step(
            means,
            levels,
            *self._stacks,
            self._calibration,
            state["trunk"],
            state["encoder"],
            state["beat head"],
            state["features"],
            state["levels"],
        )
        return logits, Decisions(probabilities, None, None, signs if self.beat_delay else None)


def _joined(parts: list[Any]) -> Any:
    return None if parts[0] is None else np.concatenate(parts)


def _after_a_gap(measurements: Measurements) -> Measurements:
    windows = measurements[np.r_[np.zeros(LAG, int), : len(measurements)]]
    windows.levels[:LAG] = MISSING
    return windows


@compiled
def _step(
    means: Indices,
    levels: Integers,
    trunk_shapes: Indices,
    trunk_kernels: Floats,
    encoder_shapes: Indices,
    encoder_kernels: Floats,
    beat_shapes: Indices,
    beat_kernels: Floats,
    head_shapes: Indices,
    head_kernels: Floats,
    calibration: Floats,
    trunk_tails: Floats,
    encoder_tails: Floats,
    beat_tails: Floats,
    old_features: Floats,
    old_levels: Integers,
) -> tuple[Floats, Floats, Integers]:
    """Return logits, probabilities and signs. It is one call, as each costs as much as a layer."""
    signal, peaks = as_channels(means, levels, len(calibration))
    ready = signal[ENCODER_REACH * STEPS_PER_WINDOW : -PREPARE_REACH * STEPS_PER_WINDOW]
    shapes = convolve(ready, trunk_shapes, trunk_kernels, trunk_tails)
    features = convolve(shapes, encoder_shapes, encoder_kernels, encoder_tails)
    outputs = (
        convolve(shapes, beat_shapes, beat_kernels, beat_tails) if len(beat_shapes) else shapes[:0]
    )
    logits, probabilities = _advance(
        features, levels, old_features, old_levels, head_shapes, head_kernels, calibration
    )
    return logits, probabilities, as_signs(outputs, peaks, ENCODER_REACH - BEAT_REACH)


@compiled
def _advance(
    new_features: Floats,
    new_levels: Integers,
    old_features: Floats,
    old_levels: Integers,
    shapes: Indices,
    kernels: Floats,
    calibration: Floats,
) -> tuple[Floats, Floats]:
    """Add windows to the history, and decide those that now have both their sides."""
    count, (kept, width) = len(new_features), old_features.shape
    features = np.empty((kept + count, width), np.float32)
    levels = np.empty(kept + count, np.int32)
    _join(old_features, old_levels, new_features, new_levels, features, levels)
    rows = np.arange(kept // 2, kept // 2 + count)
    return _decide(features, levels, rows, kept // 2, shapes, kernels, calibration)


@borrowing
def _join(
    old_features: Floats,
    old_levels: Integers,
    new_features: Floats,
    new_levels: Integers,
    features: Floats,
    levels: Integers,
) -> None:
    """Put the new windows after the old, and keep the last as the next call's old ones."""
    kept, count = len(old_features), len(new_features)
    for row in range(kept):
        copy_row(old_features, row, features, row)
        levels[row] = old_levels[row]
    for row in range(count):
        copy_row(new_features, row, features, kept + row)
        levels[kept + row] = new_levels[row]
    for row in range(kept):
        copy_row(features, count + row, old_features, row)
        old_levels[row] = levels[count + row]


@compiled
def _provisional(
    features: Floats,
    levels: Integers,
    count: int,
    shapes: Indices,
    kernels: Floats,
    calibration: Floats,
) -> Floats:
    pooling = len(levels) // 2
    first = len(levels) - min(count, pooling)
    rows = first + np.flatnonzero(levels[first:] != MISSING)
    return _decide(features, levels, rows, pooling, shapes, kernels, calibration)[1]


@compiled
def _decide(
    features: Floats,
    levels: Integers,
    rows: Indices,
    pooling: int,
    shapes: Indices,
    kernels: Floats,
    calibration: Floats,
) -> tuple[Floats, Floats]:
    """Return logits and probabilities, from the means before, around and after each row."""
    width, classes = features.shape[1], calibration.shape[1] - 1
    pooled = np.zeros((len(rows), 3, width), np.float32)
    _pool(features, levels, rows, pooling, pooled)
    no_tails = np.empty(0, np.float32)
    wide = convolve(pooled.reshape(len(rows), 3 * width), shapes, kernels, no_tails)
    logits, scores = np.empty((2, len(rows), classes), np.float32)
    for index, row in enumerate(rows):
        level = levels[row]
        for label in range(classes):
            logit = logits[index, label] = wide[index, label]
            scores[index, label] = logit * calibration[level, 0] + calibration[level, 1 + label]
    return logits, softmax(scores)


@borrowing
def _pool(features: Floats, levels: Integers, rows: Indices, pooling: int, pooled: Floats) -> None:
    width = features.shape[1]
    for index, row in enumerate(rows):
        for pool, (before, after) in enumerate(((pooling, 0), (NEAR, NEAR), (0, pooling))):
            total, used = pooled[index, pool], 0
            for other in range(row - before, min(row + after + 1, len(levels))):
                if levels[other] != MISSING:  # a gap is no evidence
                    used, own = used + 1, features[other]
                    for channel in range(width):
                        total[channel] += own[channel]
            for channel in range(width):
                total[channel] /= np.float32(max(used, 1))
