"""The motion classifier's network, as it is trained and stored."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from subnyq.arrays import Bytes, Floats, Indices
from subnyq.methods.motion.features import EXTRA_CHANNELS, EXTRA_SUMMARIES
from subnyq.methods.motion.sensor import SHORTEST_BURST, Burst
from subnyq.methods.motion.settings import MotionSettings
from subnyq.pipeline.stages.network import read_layers
from subnyq.training.networks import tensor
from subnyq.training.refitting import load_layer

DROPOUT = 0.05


class SmallConvolution(nn.Conv2d):
    """Exported as a convolution, and run as a matrix product (im2col), which is quicker here."""

    def __init__(self, inputs: int, outputs: int, size: int = 1, *, bias: bool = True) -> None:
        super().__init__(inputs, outputs, (1, size), bias=bias)

    def forward(self, signal: Tensor) -> Tensor:
        if torch.compiler.is_exporting():
            return super().forward(signal)
        patches = signal.permute(0, 2, 3, 1)
        if (size := self.kernel_size[1]) > 1:
            patches = patches.unfold(2, size, 1).flatten(3)
        return functional.linear(patches, self.weight.flatten(1), self.bias).permute(0, 3, 1, 2)


class MotionNetwork(nn.Module):
    """Short convolutions, pooled over the burst, feed a minimal GRU with hard-tanh gates."""

    def __init__(self, channels: int, classes: int, settings: MotionSettings) -> None:
        super().__init__()
        width, memory, summaries = settings.width, settings.memory, channels + EXTRA_SUMMARIES
        self.shapes = SmallConvolution(channels + EXTRA_CHANNELS, width, SHORTEST_BURST, bias=False)
        self.posture = SmallConvolution(summaries, width)
        self.mix = SmallConvolution(width, width)
        self.embed = SmallConvolution(2 * width + summaries, width)
        self.gru_input = SmallConvolution(width + summaries, 2 * memory)
        self.gru_hidden = SmallConvolution(memory, 2 * memory, bias=False)
        self.head = SmallConvolution(width + summaries + memory, classes)

    def forward(self, signal: Tensor, summary: Tensor, memory: Tensor) -> Tensor:
        """Take one window. Return its logits and then the new memory, along the channels."""
        return torch.cat(self._decide(self._pool(signal, summary), summary, memory), dim=1)

    def unroll(self, groups: Sequence[tuple[Floats, Floats]], order: Indices, runs: int) -> Tensor:
        """Return logits (runs * windows, classes), each run starting from an empty memory.

        A group holds the signals and summaries of bursts of one length. `order` places the
        groups' windows in the runs.
        """

        def in_runs(parts: Sequence[Tensor]) -> Tensor:
            windows = torch.cat(list(parts))[tensor(np.argsort(order))]
            return windows.reshape(runs, 1, -1, windows.shape[1]).permute(0, 3, 1, 2)

        signals = [tensor(signal[:, :, None]) for signal, _ in groups]
        summaries = [tensor(summary[..., None, None]) for _, summary in groups]
        pooled = in_runs(list(map(self._pool, signals, summaries, strict=True)))
        memory = pooled.new_zeros(runs, self.gru_hidden.in_channels, 1, 1)
        logits, _ = self._decide(pooled, in_runs(summaries), memory)
        return logits.permute(0, 2, 3, 1).flatten(0, 2)

    def _pool(self, signal: Tensor, summary: Tensor) -> Tensor:
        steps = self.mix((self.shapes(signal) + self.posture(summary)).relu_()).relu()
        pooled = steps.mean(dim=3, keepdim=True), steps.max(dim=3, keepdim=True).values, summary
        return torch.cat(pooled, dim=1)

    def _decide(self, pooled: Tensor, summary: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Take a step for each window, and return their logits and the last memory."""
        embedded = self.embed(functional.dropout(pooled, DROPOUT, self.training)).relu()
        features = torch.cat([embedded, summary], dim=1)
        drives, memories = self.gru_input(features), []
        # The exporter would keep a split into one part.
        for drive in drives.split(1, dim=3) if drives.shape[3] > 1 else [drives]:
            gate, candidate = functional.hardtanh(drive + self.gru_hidden(memory)).chunk(2, dim=1)
            memory = memory + (gate + 1) * (candidate - memory) * 0.5
            memories.append(memory)
        return self.head(torch.cat([features, torch.cat(memories, dim=3)], dim=1)), memory

    def multiply_adds(self, burst: Burst) -> int:
        each_step = self.shapes.weight.numel() + self.mix.weight.numel()
        once = sum(weight.numel() for weight in self.parameters() if weight.ndim > 1) - each_step
        return each_step * (burst.samples - SHORTEST_BURST + 1) + once


def load_network(graph: Bytes, settings: MotionSettings) -> MotionNetwork:
    """Rebuild a stored network, whose sizes outrank those of the settings."""
    stored = read_layers(graph)[0]
    shapes, *_, hidden, head = (each.weights.shape for each in stored)
    sizes = settings.model_copy(update={"width": shapes[0], "memory": hidden[1]})
    with torch.random.fork_rng():
        network = MotionNetwork(shapes[1] - EXTRA_CHANNELS, head[0], sizes)
    for layer, own in zip(network.children(), stored, strict=True):
        load_layer(layer, own)
    return network
