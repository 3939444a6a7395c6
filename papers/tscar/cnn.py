"""CL-CNN: convolutions on the measurements, projected back onto the time axis.

The size is assumed. It is near the one that makes the paper's 2.25× come out of its own settings.
"""

import numpy as np
import torch
from torch import nn

from papers.tscar.data import CLASSES, SHIFT
from papers.tscar.methods import Step
from subnyq.sparse import batches

CONVOLUTIONS = (16, 9, 2), (32, 7, 4), (32, 7, 2), (32, 9, 2)  # channels, size, stride
SETTINGS = [{"learning_rate": 0.01}, {"learning_rate": 0.003}]
BATCHES = 1000
BATCH = 64


def build(samples):
    """Return the network and its multiplications. Batch norm folds into the weights."""
    layers, channels, multiplications = [], 1, 0
    for width, size, stride in CONVOLUTIONS:
        convolution = nn.Conv1d(channels, width, size, stride, size // 2, bias=False)
        layers += [convolution, nn.BatchNorm1d(width), nn.ReLU()]
        channels, samples = width, samples // stride
        multiplications += convolution.weight.numel() * samples
    dense = nn.Linear(channels * samples, len(CLASSES))
    return nn.Sequential(*layers, nn.Flatten(), dense), multiplications + dense.weight.numel()


def fit(data, setting, effort):
    torch.manual_seed(effort.seed)
    network, multiplications = build(data.matrix.shape[1])

    def logits(rows):
        return network(torch.from_numpy(rows @ data.matrix)[:, None])

    count = effort.batches(BATCHES)
    optimiser = torch.optim.AdamW(network.parameters(), setting["learning_rate"])
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, count)
    random = np.random.RandomState(effort.seed)
    for rows, signals in batches(data.signals, count, BATCH, SHIFT, random, None):
        labels = torch.from_numpy(data.labels[rows])
        optimiser.zero_grad()
        nn.functional.cross_entropy(logits(signals @ data.matrix.T), labels).backward()
        optimiser.step()
        schedule.step()
    network.eval().requires_grad_(False)
    return Step(
        lambda sensed: logits(sensed.rows).argmax(dim=1).numpy(), data.matrix.size + multiplications
    )
