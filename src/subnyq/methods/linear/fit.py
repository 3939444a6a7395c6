"""Fits the linear decoder by least squares."""

import numpy as np

from subnyq.pipeline.stages import (
    LinearSensor,
    Weights,
    require,
)
from subnyq.training.job import Job
from subnyq.training.tracks import draw_windows

RIDGE = 1e-7


def fit_decoder(job: Job, count: int) -> dict[str, Weights]:
    sensor = require(job.pipeline.sensor, LinearSensor)
    windows = draw_windows(job.segments(), sensor.signal.window, count, job.random)
    measurements = sensor.measure(windows, len(sensor.levels) - 1)
    rows, means = sensor.centre(measurements[measurements.readable])
    signals = windows[measurements.readable, :, 0] - means[:, None]
    # Windows count alike whatever their size, as they do in PRD.
    sizes = np.linalg.norm(signals, axis=1, keepdims=True).astype(float)
    inputs, targets = rows / sizes, signals / sizes
    gram, moments = inputs.T @ inputs, inputs.T @ targets
    gram += RIDGE * gram.diagonal().mean() * np.eye(len(gram))
    matrices = {
        f"matrix-{name}": np.linalg.solve(gram[:size, :size], moments[:size]).astype(np.float32)
        for name, size, _ in sensor.levels
    }
    return {"decoder": matrices}
