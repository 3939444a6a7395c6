"""What networks share when they go on from stored weights."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from subnyq.arrays import Indices
from subnyq.evaluation.cases import NO_LABEL
from subnyq.kernels.convolution import Convolution

LEARNING_RATE, WARM_UP = 2e-3, 10


def convolution_of(stored: Convolution) -> nn.Sequential:
    outputs, inputs, taps = stored.weights.shape
    layer = nn.utils.skip_init(nn.Conv2d, inputs, outputs, (1, taps), (1, stored.stride))
    return nn.Sequential(load_layer(layer, stored), *[nn.ReLU()] * stored.relu)


def load_layer(layer: nn.Module, stored: Convolution) -> nn.Module:
    arrays = {"weight": stored.weights[:, :, None], "bias": stored.biases}
    layer.load_state_dict({name: torch.tensor(arrays[name]) for name in layer.state_dict()})
    return layer


def mistakes(logits: Tensor, labels: Indices) -> Tensor:
    targets = torch.from_numpy(labels.ravel()).to(logits.device)
    return functional.cross_entropy(logits, targets, ignore_index=NO_LABEL)


def departure(logits: Tensor, before: Tensor) -> Tensor:
    """Return how far the answers are from these probabilities."""
    return functional.kl_div(
        logits.log_softmax(dim=1), before.reshape(logits.shape), reduction="batchmean"
    )


def refit_network(
    network: nn.Module,
    loss: Callable[[], Tensor],
    updates: int,
    pull: float,
    progress: Callable[[float], None],
) -> None:
    """`pull` is the cost of the squared distance from the stored weights."""
    free = [weight for weight in network.parameters() if weight.requires_grad]
    stored, optimiser = [weight.detach().clone() for weight in free], torch.optim.Adam(free)
    for update in range(updates):
        share = min((update + 1) / WARM_UP, 1 - update / updates)
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * share
        distance = sum((now - then).square().sum() for now, then in zip(free, stored, strict=True))
        optimiser.zero_grad()
        (loss() + pull * distance).backward()
        optimiser.step()
        progress((update + 1) / updates)
