"""The residual decoder's network."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from subnyq.methods.residual.decoder import LATE_REACH, LOOK_AROUND, STEPS_PER_WINDOW
from subnyq.training.networks import convolution

EARLY_DILATIONS, LATE_DILATIONS = (1, 2, 4, 8), (2, 1)
HEADS, KEY_SIZE, VALUE_SIZE = 2, 16, 32
SHARPNESS = 12


class Block(nn.Module):
    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.reach = dilation + 1
        self.inner = convolution(width, width, 3, dilation=dilation)
        self.outer = convolution(width, width, 3)

    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = self.outer(self.inner(features).relu_())
        return features[..., self.reach : -self.reach] + change


class Attention(nn.Module):
    """Pools over steps that look alike. It compares by angle, so it ignores the lead's gain.

    Training looks over its whole crop. The stored network is `banded`: each window looks over
    a fixed number of neighbours, so that no result depends on where a chunk begins.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.banded = False
        self.queries = convolution(width, HEADS * KEY_SIZE, 1)
        self.keys = convolution(width, HEADS * KEY_SIZE, 1)
        self.values = nn.Sequential(
            convolution(width, 2 * width, 1),
            nn.ReLU(),
            convolution(2 * width, HEADS * VALUE_SIZE, 1),
        )
        self.out = convolution(HEADS * VALUE_SIZE, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        queries, keys, values = (
            layer(features).reshape(features.shape[0], HEADS, size, -1).transpose(2, 3)
            for layer, size in (
                (self.queries, KEY_SIZE),
                (self.keys, KEY_SIZE),
                (self.values, VALUE_SIZE),
            )
        )
        # Arithmetic on strided bfloat16 is slow.
        queries, keys = (normalize(each.float().contiguous(), dim=3) for each in (queries, keys))
        queries = SHARPNESS * queries
        if self.banded:
            edge = LOOK_AROUND * STEPS_PER_WINDOW
            features = features[..., edge:-edge]
            queries = queries[:, :, edge:-edge].reshape(HEADS, -1, STEPS_PER_WINDOW, KEY_SIZE)
            keys, values = _neighbours(keys, KEY_SIZE), _neighbours(values, VALUE_SIZE)
        pooled = (queries @ keys.transpose(2, 3)).softmax(dim=3).to(values.dtype) @ values
        pooled = pooled.reshape(features.shape[0], HEADS, -1, VALUE_SIZE).transpose(2, 3)
        change: Tensor = self.out(pooled.reshape(features.shape[0], HEADS * VALUE_SIZE, 1, -1))
        if self.banded:  # the late convolutions need only the ends of the outer windows
            spare = STEPS_PER_WINDOW - LATE_REACH
            return (features + change)[..., spare:-spare]
        return features + change


def _neighbours(steps: Tensor, size: int) -> Tensor:
    """Turn (1, heads, steps, size) into (heads, inner windows, steps around each, size)."""
    windows = steps.reshape(HEADS, -1, STEPS_PER_WINDOW, size)
    span = 2 * LOOK_AROUND
    return torch.cat([windows[:, at : (at - span) or None] for at in range(span + 1)], dim=2)


class ResidualNetwork(nn.Sequential):
    """Without biases, scaling the input scales the output."""

    def __init__(self, inputs: int, outputs: int, width: int) -> None:
        last = convolution(width, outputs, 3)
        nn.init.zeros_(last.weight)  # start from the coarse estimate itself
        super().__init__(
            convolution(inputs, width, 3),
            *(Block(width, dilation) for dilation in EARLY_DILATIONS),
            Attention(width),
            *(Block(width, dilation) for dilation in LATE_DILATIONS),
            last,
        )

    def band(self) -> None:
        for layer in self:
            if isinstance(layer, Attention):
                layer.banded = True
