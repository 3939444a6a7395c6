"""Trains the sensing layer and the network of Machidon and Pejović (their section 3.1)."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from subnyq.arrays import Floats, Indices
from subnyq.evaluation.cases import NO_LABEL
from subnyq.methods.adaptive_cnn.classifier import CnnSettings
from subnyq.pipeline.settings import Weights
from subnyq.pipeline.stages import SamplingSensor, require
from subnyq.training.job import Job
from subnyq.training.networks import DEVICE, autocast, seeded, tensor
from subnyq.training.onnx_export import export_onnx
from subnyq.training.tracks import tile

BATCH = 32

# The paper gives only the total, 1.5 million weights. These sizes reach it on 128 × 9 windows.
CONVOLUTIONS = ((64, 5), (128, 5), (128, 3))
DENSE = 688


class Cnn(nn.Module):
    def __init__(self, spreads: Tensor, window: int, classes: int) -> None:
        super().__init__()
        channels = len(spreads)
        self.gains = nn.Buffer(1 / spreads[:, None, None])
        self.diagonal = nn.Parameter(torch.ones(channels, 1, window))
        layers: list[nn.Module] = []
        for width, size in CONVOLUTIONS:
            layers += [
                nn.Conv2d(channels, width, (1, size), padding=(0, size // 2), bias=False),
                nn.BatchNorm2d(width),
                nn.ReLU(inplace=True),
                nn.MaxPool2d((1, 2)),
            ]
            channels = width
        self.inference = nn.Sequential(
            *layers,
            nn.Flatten(),
            nn.Linear(channels * (window // 8), DENSE),
            nn.ReLU(inplace=True),
            nn.Linear(DENSE, classes),
        )

    def forward(self, signal: Tensor) -> Tensor:
        logits: Tensor = self.inference(signal * (self.gains * self.diagonal))
        return logits

    def multiply_adds(self) -> int:
        steps, total = self.diagonal.shape[-1], 0
        for layer in self.inference:
            if isinstance(layer, nn.Conv2d):
                total, steps = total + layer.weight.numel() * steps, steps // 2
            elif isinstance(layer, nn.Linear):
                total += layer.weight.numel()
        return total


def _labelled_windows(job: Job) -> tuple[Indices, Indices]:
    """Return where each valid, labelled window starts in the job's samples, and its label."""
    starts, truths = [], []
    for track in job.tracks:
        windows, labels = tile(track, job.recipe)
        kept = np.flatnonzero((labels != NO_LABEL) & np.isfinite(windows.sum(axis=(1, 2))))
        starts.append(track.offset + kept * job.recipe.signal.window)
        truths.append(labels[kept])
    return np.concatenate(starts), np.concatenate(truths)


def fit_classifier(settings: CnnSettings, job: Job) -> dict[str, Weights]:
    signal = job.recipe.signal
    starts, truth = _labelled_windows(job)
    labels = tensor(truth)

    def inputs(rows: Indices) -> Floats:
        windows = job.samples[starts[rows, None] + np.arange(signal.window)]
        return np.ascontiguousarray(windows.swapaxes(1, 2)[:, :, None])

    examples = inputs(np.arange(0, len(starts), -(-len(starts) // 2048)))

    def train_epochs(task: str, epochs: int, masks: Tensor) -> None:
        """An epoch shows every window under every mask."""
        optimiser = torch.optim.SGD(
            network.parameters(), settings.learning_rate, settings.momentum, fused=True
        )
        for epoch in range(epochs):
            order = job.random.permutation(len(starts) * len(masks))
            for batch in np.split(order, range(BATCH, len(order), BATCH)):
                rows = batch // len(masks)
                with autocast():
                    logits = network(tensor(inputs(rows)) * masks[batch % len(masks)])
                optimiser.zero_grad()
                functional.cross_entropy(logits.float(), labels[rows]).backward()
                optimiser.step()
            job.progress(task, (epoch + 1) / epochs)

    with seeded(job):
        spreads = tensor(examples).square().mean(dim=(0, 2, 3)).sqrt().clamp(min=signal.resolution)
        network = Cnn(spreads, signal.window, len(job.pipeline.classes))
        network.to(DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload]
        train_epochs("Full rate", settings.epochs, torch.ones(1, 1, 1, 1, device=DEVICE))
        network.diagonal.requires_grad_(False)
        pruned: Weights = {"diagonal": network.diagonal[:, 0].cpu().numpy().copy()}
        sensor = require(job.with_weights({"sensor": pruned}).sensor, SamplingSensor)
        train_epochs(
            "All rates", settings.tuning_epochs, tensor(np.array(sensor.masks)[:, :, None])
        )
    network.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    graph = export_onnx(network, [{"signal": examples[:: -(-len(examples) // 64)]}])
    work = np.array([network.multiply_adds()])
    return {"sensor": pruned, "classifier": {"network.onnx": graph, "multiply_adds": work}}
