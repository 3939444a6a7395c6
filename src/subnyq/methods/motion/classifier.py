"""A small network on the kept samples of a burst, with a memory of the windows before.

Its work grows with the burst. The memory lets a cheap level confirm what an expensive one found.
"""

import numpy as np

from subnyq.arrays import Floats
from subnyq.methods.motion.features import Features, network_inputs
from subnyq.methods.motion.sensor import BurstSensor
from subnyq.methods.motion.unknown import STATE, Rejector
from subnyq.pipeline.stages import CausalClassifier, Measurements, Weights
from subnyq.pipeline.stages.classifier import softmax
from subnyq.pipeline.stages.network import Network

CERTAIN_LOGIT = 20


class MotionClassifier(CausalClassifier):
    capability = "chooses the sensor's bursts"

    def __init__(self, sensor: BurstSensor, weights: Weights, memory: int) -> None:
        self._rejector = Rejector.of(sensor.signal, weights, -CERTAIN_LOGIT, CERTAIN_LOGIT)
        self._memory_size, self.code_size = memory, memory + STATE * bool(self._rejector)
        self.class_count = weights["calibration"].shape[1] - 1
        self._sensor = sensor
        self._features = Features(sensor.signal, weights["scales"])
        self._network = Network(weights["network.onnx"])
        self._calibration = weights["calibration"]

    def step(self, measurements: Measurements, level: int, memory: Floats) -> tuple[Floats, Floats]:
        counts, size = self._sensor.kept(measurements, level), self._memory_size
        signal, summary = self._features(counts, self._sensor.bursts[level])
        output = self._network(**network_inputs(signal, summary, memory[:, :size]))[..., 0, 0]
        logits, after = output[:, :-size], output[:, -size:]
        if self._rejector:
            after = np.concatenate([after, memory[:, size:]], axis=1)
            self._rejector(counts, logits, after[:, size:])
        return logits, after

    def calibrate(self, logits: Floats, level: int) -> Floats:
        gain_and_biases = self._calibration[level]
        return softmax(logits * gain_and_biases[0] + gain_and_biases[1:])
