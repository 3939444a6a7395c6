"""The decoder's network, trained afresh under CSNet's protocol.

MIT-BIH at 360 Hz, first channel, ten records held out. PRD is a record's, with the ADC baseline
removed but not the mean, then averaged. Measurements go through subnyq's quantiser.
"""

import argparse

import numpy as np
import torch

from benchmarks.timing import print_row
from subnyq.evaluation import prd
from subnyq.io import open_data
from subnyq.methods.residual.decoder import EARLY_REACH, LATE_REACH
from subnyq.methods.residual.network import ResidualNetwork
from subnyq.pipeline.measurements import STEPS, quantise
from subnyq.training.augment.time_warp import stretch
from subnyq.training.networks import tensor, train_network

HELD_OUT = {"100", "101", "102", "107", "109", "111", "115", "117", "118", "119"}
VALIDATION = {"105", "116", "122", "212", "220", "233"}
REACH = EARLY_REACH + LATE_REACH
FINENESS = 20
BATCH, CROP = 12, 14  # crops, and their windows


def sums(cell, count):
    return np.kron(np.eye(count), np.ones(cell))


def sparse_binary(count, ones_a_column=4):
    random = np.random.default_rng(0)
    return np.array([random.permutation(count) < ones_a_column for _ in range(256)], float).T


# Each has its matrix, and the samples in one step of the network. Sums of ten samples are 25.6
# measurements in 256, so they stay within the 26 allowed.
SENSORS = {
    "sums-64": (sums(4, 64), 8),
    "sums-26": (sums(10, 26), 10),
    "sparse-64": (sparse_binary(64), 8),
    "sparse-26": (sparse_binary(26), 8),
}


class Codec:
    """Quantised measurements, a least-squares lift, the network, and a projection back."""

    def __init__(self, matrix, phases, signals, random):
        self.matrix, self.phases, self.signals, self.random = matrix, phases, signals, random
        self.window = matrix.shape[1]
        self.offsets = np.rint(np.log2(matrix.sum(axis=1))).astype(np.int32)
        windows = self.crops(1500).reshape(-1, self.window)
        self.lift = np.linalg.lstsq(self.measure(windows), windows, rcond=None)[0]
        self.network = ResidualNetwork(phases, phases, 64)

    def crops(self, count):
        crops = np.empty((count, CROP * self.window), np.float32)
        for crop in crops:
            signal = self.signals[self.random.integers(len(self.signals))]
            start = self.random.integers(1, len(signal) - 2 * len(crop))
            stretch(signal, start, 1.25 ** self.random.uniform(-1, 1), crop)
            crop *= self.random.choice((-1, 1), p=(0.15, 0.85))
        return crops

    def measure(self, windows):
        counts = np.rint(windows * 1000).astype(np.int32)
        rows = (counts @ self.matrix.T).astype(np.int32)
        exponents = quantise(rows, counts, self.offsets, FINENESS)
        return rows * STEPS[exponents[:, None] + self.offsets] / 1000

    def estimate(self, measurements, count):
        """Return (count, samples), short by the network's reach at both ends."""
        lifted = (measurements @ self.lift).reshape(count, -1).astype(np.float32)
        slopes = np.diff(lifted, prepend=lifted[:, :1]).reshape(count, 1, -1, self.phases)
        detail = self.network(tensor(slopes.transpose(0, 3, 1, 2))).permute(0, 2, 3, 1)
        return tensor(self.trim(lifted)) + detail.reshape(count, -1).float()

    def trim(self, rows):
        return rows[:, REACH * self.phases : -REACH * self.phases]

    def loss(self):
        crops = self.crops(BATCH)
        target = tensor(self.trim(crops))
        error = self.estimate(self.measure(crops.reshape(-1, self.window)), BATCH) - target
        return (error.norm(dim=1) / (target.std(dim=1) * target.shape[1] ** 0.5)).mean()

    @torch.no_grad()
    def prd(self, signal):
        windows = signal[: len(signal) // self.window * self.window].reshape(-1, self.window)
        measurements = self.measure(windows)
        # Crops overlap, and each gives all but two windows at either end.
        padded = np.pad(measurements, ((2, CROP), (0, 0)), "edge")
        crops = padded[np.arange(0, len(windows), CROP - 4)[:, None] + np.arange(CROP)]
        edge = 2 * self.window - REACH * self.phases
        inner = self.estimate(crops, len(crops)).numpy()[:, edge:-edge]
        rebuilt = inner.reshape(-1, self.window)[: len(windows)]
        rebuilt = rebuilt + (measurements - rebuilt @ self.matrix.T) @ np.linalg.pinv(self.matrix).T
        return prd(windows.reshape(1, -1), rebuilt.reshape(1, -1), remove_mean=False)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sensors", nargs="+", choices=SENSORS, default=list(SENSORS))
    parser.add_argument("--updates", type=int, default=4000)
    parser.add_argument("--validate", action="store_true", help="score six training records")
    options = parser.parse_args()
    records = {entry.path.stem: entry.read() for entry in open_data("mitdb").entries}
    signals = {name: record.samples([0], 360)[:, 0] for name, record in records.items()}
    scored = VALIDATION if options.validate else HELD_OUT
    training = [signals[name] for name in signals if name not in HELD_OUT | scored]
    print_row("Sensor", "Mean PRD", "By record", header=True)
    for name in options.sensors:
        torch.manual_seed(0)
        codec = Codec(*SENSORS[name], training, np.random.default_rng(0))
        train_network(
            codec.network,
            codec.loss,
            updates=options.updates,
            learning_rate=0.002,
            weight_decay=0.05,
            progress=lambda done: None,
        )
        values = [codec.prd(signals[record]) for record in sorted(scored)]
        print_row(name, f"{np.mean(values):.2f}", " ".join(f"{value:.1f}" for value in values))


if __name__ == "__main__":
    main()
