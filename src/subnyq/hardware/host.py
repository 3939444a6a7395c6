"""The host's share of the work, before the engine and after it."""

import numpy as np

from subnyq.arrays import Floats
from subnyq.hardware.design import Design
from subnyq.hardware.fixed_point import Words
from subnyq.hardware.program import engine_stages
from subnyq.pipeline.model import Pipeline


class Host:
    """Measures windows (count, samples), and keeps each one's offset and scale.

    Attributes:
        inputs: (count, measurements) words of unit norm, for the engine.
    """

    def __init__(self, model: Pipeline, design: Design, windows: Floats) -> None:
        sensor = engine_stages(model)[0].sensor
        rows, self._offsets, self._scales = sensor.normalise(sensor.measure(windows[..., None], 0))
        self._dictionary = model.weights["decoder"]["dictionary"]
        self._data = design.data
        self.inputs = design.data.quantise(rows)

    def waveforms(self, coefficients: Words) -> Floats:
        """Turn the engine's coefficients (count, atoms) into samples in physical units."""
        unit = self._data.to_real(coefficients) @ self._dictionary
        return np.asarray(unit * self._scales[:, None] + self._offsets[:, None], np.float32)
