"""A network that adds what the coarse estimate lacks.

Each beat falls differently across the sensor's cells, so the beats nearby hold what one alone has
lost: the network finds them by attention. It slides across window edges, so it leaves no seams.
It has no biases and sees only
differences, so it treats a lead of any gain and offset alike, with no normalisation.
"""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from subnyq.arrays import Floats
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.stages import (
    CoarseEstimator,
    Decoder,
    DecoderSettings,
    Measurements,
    OnnxForm,
    Weights,
    require,
)
from subnyq.pipeline.stages.network import Network
from subnyq.threads import in_threads
from subnyq.training.job import Job

STEPS_PER_WINDOW = 32
"""Time steps of the network. The samples within a step are its channels."""

LOOK_AROUND = 4
"""Windows on each side among which a step looks for others like itself."""

EARLY_REACH, LATE_REACH = 20, 6
"""Steps on each side that the convolutions see, before and after that search."""

CHUNK = 48
"""Windows a call, so that the activations stay in the cache."""

WINDOW_WORK = 6e6  # multiply-adds, at the default width


class ResidualSettings(DecoderSettings):
    needs: ClassVar = {"sensor": CoarseEstimator}
    trains_with: ClassVar = ("torch", "onnxscript")

    kind: Literal["residual"]
    width: int = Field(default=64, ge=4, le=512)
    updates: int = Field(default=2000, ge=1)
    learning_rate: float = Field(default=0.002, gt=0)

    def build(self, sensor: CoarseEstimator, weights: Weights) -> ResidualDecoder:
        return ResidualDecoder(sensor, weights)

    def fit(self, job: Job) -> dict[str, Weights]:
        from subnyq.methods.residual.fit import fit_decoder

        return fit_decoder(self, job)

    def onnx_form(self, model: Pipeline) -> OnnxForm:
        steps = STEPS_PER_WINDOW
        margin = (ResidualDecoder.context - 1) * steps + EARLY_REACH
        signal = (
            f"{steps} steps a window, with {margin} steps of context on each side. The first "
            f"{model.recipe.signal.window // steps} channels are the differences between a step's "
            "samples of the coarse estimate and those before them, in physical units. "
            + require(model.sensor, CoarseEstimator).hint_text
        )
        inputs = {"signal": (steps + 2 * margin, signal)}
        return OnnxForm(inputs, "What to add to each step's coarse samples.")


class ResidualDecoder(Decoder):
    context = LOOK_AROUND + 2

    def __init__(self, sensor: CoarseEstimator, weights: Weights) -> None:
        self._sensor = sensor
        self._network = Network(weights["network.onnx"])

    def decode(self, measurements: Measurements, codes: Floats) -> Floats:
        estimate, signal = prepare(self._sensor, measurements)
        inner = slice(self.context, -self.context)
        waveforms, spare = estimate[inner], STEPS_PER_WINDOW - EARLY_REACH

        def add_detail(windows: slice) -> None:
            for start in range(windows.start, min(windows.stop, len(waveforms)), CHUNK):
                part = waveforms[start : start + CHUNK]
                first = start * STEPS_PER_WINDOW + spare
                last = (start + len(part) + 2 * self.context) * STEPS_PER_WINDOW - spare
                detail = self._network(signal=signal[None, :, None, first:last])
                part += detail[0, :, 0].T.reshape(part.shape)

        in_threads(add_detail, len(waveforms), len(waveforms) * WINDOW_WORK, CHUNK)
        return self._sensor.reconcile(waveforms, measurements[inner])


def prepare(sensor: CoarseEstimator, measurements: Measurements) -> tuple[Floats, Floats]:
    """Return the coarse estimate (windows, samples) and the network's input (channels, steps).

    The first channels hold the estimate's slopes. The others are the sensor's hints.
    """
    estimate = sensor.estimate(measurements, sensor.signal.window)
    slopes = np.diff(estimate.ravel(), prepend=estimate[0, 0]).reshape(estimate.shape)
    readable = measurements.readable
    slopes[1:, 0] *= readable[1:] & readable[:-1]
    phases = slopes.reshape(len(estimate) * STEPS_PER_WINDOW, -1).T
    return estimate, np.concatenate([phases, sensor.hints(measurements, STEPS_PER_WINDOW)])
