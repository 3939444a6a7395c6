"""Trains the residual decoder, for all levels at once."""

import numpy as np
import torch
from torch import Tensor

from subnyq.arrays import Floats
from subnyq.methods.residual.decoder import (
    EARLY_REACH,
    LATE_REACH,
    LOOK_AROUND,
    STEPS_PER_WINDOW,
    ResidualSettings,
    prepare,
)
from subnyq.methods.residual.network import ResidualNetwork
from subnyq.pipeline.measurements import MISSING
from subnyq.pipeline.settings import Weights
from subnyq.pipeline.stages import CoarseEstimator, require
from subnyq.training.augment.time_warp import stretch
from subnyq.training.job import Job
from subnyq.training.networks import seeded, tensor, train_network
from subnyq.training.onnx_export import export_onnx

BATCH = 12
CROP = 12  # windows, with one of context at each end
LONGEST_STRETCH = 1.3


class Crops:
    """Draws stretched and flipped pieces of signal, alike from each data set."""

    def __init__(self, job: Job, windows: int) -> None:
        self._random = job.random
        self._length = windows * job.recipe.signal.window
        self._segments = job.segments(int(windows * LONGEST_STRETCH) + 1)
        lengths = np.array([segment.stop - segment.start for segment in self._segments], float)
        lengths[[segment.track.spare for segment in self._segments]] /= 3
        _, data = np.unique([segment.track.data for segment in self._segments], return_inverse=True)
        totals = np.bincount(data, lengths)
        # Long recordings are the clean, wide-band ones; each data set still gets its turn.
        typical = totals / np.bincount(data)
        self._chances = np.cumsum(lengths / totals[data] * typical[data] ** 0.75)

    def draw(self, count: int) -> Floats:
        random = self._random
        crops = np.empty((count, self._length), np.float32)
        picks = np.searchsorted(self._chances, random.random(count) * self._chances[-1])
        for crop, pick in zip(crops, picks, strict=True):
            track, start, stop, _ = self._segments[pick]
            # Half keep their speed, so that mains hum stays where the network can learn it.
            speed = LONGEST_STRETCH ** random.uniform(-1, 1) if random.random() < 0.5 else 1
            first = random.integers(start + 1, stop - 2 - int(speed * self._length))
            stretch(track.samples[:, 0], first, speed, crop)
            crop *= random.choice((-1, 1), p=(0.25, 0.75)) * 2 ** random.uniform(-0.5, 0.5)
        return crops


def fit_decoder(settings: ResidualSettings, job: Job) -> dict[str, Weights]:
    sensor = require(job.pipeline.sensor, CoarseEstimator)
    crops, random = Crops(job, CROP), job.random
    window, top = sensor.signal.window, len(sensor.levels) - 1

    def draw() -> tuple[Floats, Floats, Floats]:
        """Return the input, the residual of the coarse estimate, and each window's weight."""
        windows = crops.draw(BATCH).reshape(-1, window)
        levels = random.integers(top + 1, size=(BATCH, 1)).repeat(CROP, axis=1)
        odd = random.random(levels.shape) < 0.04
        levels[odd] = random.integers(MISSING, top + 1, odd.sum())
        measurements = sensor.measure(windows[..., None], top)
        measurements.levels[:] = np.minimum(measurements.levels, levels.ravel())
        estimate, signal = prepare(sensor, measurements)
        readable = measurements.readable
        residual = np.where(readable[:, None], windows - estimate, 0).reshape(BATCH, CROP, -1)
        weights = np.where(readable, 1 / (windows.std(axis=1) + 1e-9), 0).reshape(BATCH, CROP)
        margin = STEPS_PER_WINDOW - EARLY_REACH - LATE_REACH
        signal = signal.reshape(len(signal), BATCH, 1, -1).swapaxes(0, 1)[..., margin:-margin]
        return signal, residual[:, 1:-1], weights[:, 1:-1]

    def loss() -> Tensor:
        signal, residual, weights = map(tensor, draw())
        error = network(signal).permute(0, 2, 3, 1).reshape(residual.shape).float() - residual
        relative = error.square().mean(dim=2) * weights.square()
        # The root of PRD: plain PRD would let the coarse levels' large errors take over.
        return torch.mean((relative + 1e-5) ** 0.25)

    with seeded(job):
        inputs = draw()[0].shape[1]
        network = ResidualNetwork(inputs, window // STEPS_PER_WINDOW, settings.width)
        train_network(
            network,
            loss,
            updates=settings.updates,
            learning_rate=settings.learning_rate,
            weight_decay=0.02,
            progress=lambda done: job.progress("Decoder", done),
        )
    network.band()
    steps = (2 * LOOK_AROUND + 3) * STEPS_PER_WINDOW + 2 * EARLY_REACH
    example = np.resize(np.concatenate(draw()[0], axis=2).T, (steps, 1, inputs)).T
    graph = export_onnx(network, [{"signal": np.ascontiguousarray(example[None])}])
    return {"decoder": {"network.onnx": graph}}
