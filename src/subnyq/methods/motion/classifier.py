"""A small network on the kept samples of a burst, with a memory of the windows before.

Its work grows with the burst. The memory lets a cheap level confirm what an expensive one found.
"""

from subnyq.arrays import Floats
from subnyq.methods.motion.features import Features
from subnyq.methods.motion.sensor import BurstSensor
from subnyq.pipeline.stages import CausalClassifier, Measurements, Weights
from subnyq.pipeline.stages.classifier import softmax
from subnyq.pipeline.stages.network import Network


class MotionClassifier(CausalClassifier):
    capability = "chooses the sensor's bursts"

    def __init__(self, sensor: BurstSensor, weights: Weights, memory: int) -> None:
        self.code_size = memory
        self.class_count = weights["calibration"].shape[1] - 1
        self._sensor = sensor
        self._features = Features(sensor.signal, weights["scales"])
        self._network = Network(weights["network.onnx"])
        self._calibration = weights["calibration"]

    def step(self, measurements: Measurements, level: int, memory: Floats) -> tuple[Floats, Floats]:
        sensor = self._sensor
        signal, summary = self._features(sensor.kept(measurements, level), sensor.bursts[level])
        output = self._network(
            signal=signal[:, :, None],
            summary=summary[..., None, None],
            memory=memory[..., None, None],
        )[..., 0, 0]
        return output[:, : -self.code_size], output[:, -self.code_size :]

    def calibrate(self, logits: Floats, level: int) -> Floats:
        gain_and_biases = self._calibration[level]
        return softmax(logits * gain_and_biases[0] + gain_and_biases[1:])
