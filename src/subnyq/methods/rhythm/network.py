"""The rhythm classifier's network, as it is trained and stored."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from subnyq.methods.rhythm.beats import OUTPUTS
from subnyq.methods.rhythm.classifier import NEAR, TRUNK_LAYERS
from subnyq.methods.rhythm.settings import NetworkSettings
from subnyq.training.networks import block, convolution


class RhythmNetwork(nn.Module):
    """Convolutions describe each window, and means over three spans of them decide it.

    A second head finds beats, from the layer that has four steps a window.
    """

    def __init__(
        self, inputs: int, classes: int, settings: NetworkSettings, *, beats: bool
    ) -> None:
        super().__init__()
        self.pooling = settings.pooling
        full = settings.width
        quarter, half, most = full // 4, full // 2, full * 3 // 4
        # Five halvings bring 32 steps to one a window. Unpadded, they use up 4 windows a side.
        encoder = nn.Sequential(
            block(inputs, quarter, 9),
            block(quarter, half, 6, 2),
            block(half, half, 3),
            block(half, most, 4, 2),
            block(most, most, 6),
            block(most, full, 4, 2),
            block(full, full, 5),
            block(full, full, 4, 2),
            block(full, full, 5),
            block(full, full, 4, 2),
            block(full, full, 3),
        )
        self.trunk, self.encoder = encoder[:TRUNK_LAYERS], encoder[TRUNK_LAYERS:]
        self.head = nn.Sequential(
            nn.Dropout(0.1),
            convolution(3 * full, full, 1, bias=True),
            nn.ReLU(),
            convolution(full, classes, 1, bias=True),
        )
        # With the trunk, it uses up 2 windows a side.
        layers = (
            block(full, most, 5),
            block(most, most, 3),
            convolution(most, OUTPUTS, 1, bias=True),
        )
        self.beat_head = nn.Sequential(*layers) if beats else None

    def forward(self, signal: Tensor, readable: Tensor) -> tuple[Tensor, ...]:
        shapes = self.trunk(signal)
        logits = self.decide(self.encoder(shapes), readable)
        return (logits, self.beat_head(shapes)) if self.beat_head else (logits,)

    def decide(self, features: Tensor, readable: Tensor) -> Tensor:
        features, far = features * readable, self.pooling

        def mean(size: int) -> Tensor:
            """Average the readable windows only, so that a gap is no evidence."""
            share = functional.avg_pool2d(readable, (1, size), 1).clamp(min=1 / size)
            return functional.avg_pool2d(features, (1, size), 1) / share

        side, near = mean(far + 1), mean(2 * NEAR + 1)
        if far > NEAR:
            near = near[..., far - NEAR : NEAR - far]
        logits: Tensor = self.head(torch.cat([side[..., :-far], near, side[..., far:]], dim=1))
        return logits
