"""The motion classifier in the arithmetic of the C."""

import numpy as np

from subnyq.arrays import Floats, Indices
from subnyq.integer.arithmetic import (
    CERTAIN,
    HIGHEST,
    LOWEST,
    Softmax,
    fixed,
    rescale,
    saturate,
    square_root,
)
from subnyq.integer.layers import Timing
from subnyq.integer.quantiser import quantise
from subnyq.methods.motion.features import NODE, Features, describe_burst
from subnyq.methods.motion.sensor import BurstSensor
from subnyq.methods.motion.unknown import STATE, Rejector
from subnyq.pipeline.stages import CausalClassifier, Measurements, Weights


class IntegerMotionClassifier(CausalClassifier):
    def __init__(self, sensor: BurstSensor, weights: Weights) -> None:
        timings = {"signal": Timing(0, 1), "summary": Timing(), "memory": Timing()}
        self.network = quantise(weights["network.onnx"], timings, {"memory": (-1, 1)})
        self.softmax = Softmax(weights["calibration"], self.network.outputs[0].quantisation)
        per_unit = self.network.outputs[0].quantisation.per_unit
        self.rejector = Rejector.of(sensor.signal, weights, LOWEST, HIGHEST, per_unit)
        self.memory_size = self.network.inputs["memory"].channels
        self.code_size = self.memory_size + STATE * bool(self.rejector)
        self.class_count = self.network.outputs[0].channels
        self.signal, self.summary, self._memory = (
            self.network.inputs[key].quantisation for key in timings
        )
        self._sensor = sensor
        self.features = features = Features(sensor.signal, weights["scales"], NODE)
        part = "a channel's scale"
        fixed([features.offsets, features.gains], 0, part)
        self.summary_gains = fixed(features.per_spread / 2 * self.summary.per_unit, 24, part)
        self.root_gain = int(fixed(4 * self.signal.per_unit**2, 24 - NODE.feature, part))
        self.shapes = [
            list(map(self.summary.nearest, describe_burst(each))) for each in sensor.bursts
        ]
        """For each level, the end of the summary, which describes the burst."""

    def step(self, measurements: Measurements, level: int, memory: Floats) -> tuple[Floats, Floats]:
        """Memories are kept relative to their zero, so that zeros are an empty memory."""
        sensor, zero, outputs = self._sensor, self._memory.zero, []
        counts = sensor.kept(measurements, level)
        memory, states = np.split(memory.astype(np.float32), [self.memory_size], axis=1)
        bursts = self.features.fixed(counts, sensor.bursts[level])
        for features, means, before in zip(*bursts, memory.astype(np.int64), strict=True):
            signal, summary = self._signal(features.T), self._summary(means, level)
            outputs.append(self.network(signal=signal, summary=summary, memory=before[None] + zero))
        logits, after = (
            np.concatenate(each, dtype=np.float32) for each in zip(*outputs, strict=True)
        )
        if self.rejector:
            self.rejector(counts, logits, states)
        return logits, np.concatenate([after - zero, states], axis=1)

    def calibrate(self, logits: Floats, level: int) -> Floats:
        shares = self.softmax(logits.astype(np.int64), np.full(len(logits), level))
        return (shares / CERTAIN).astype(np.float32)

    def _signal(self, features: Indices) -> Indices:
        twice = square_root(np.minimum(np.abs(features) * self.root_gain >> 24, 1 << 18))
        return saturate(np.sign(features) * ((twice + 1) >> 1) + self.signal.zero)

    def _summary(self, means: Indices, level: int) -> Indices:
        posture = rescale((means - self.features.offsets) << 8, self.summary_gains)
        posture = saturate(posture * ~self.features.gyroscopes + self.summary.zero)
        return np.concatenate([posture, self.shapes[level]])[None]
