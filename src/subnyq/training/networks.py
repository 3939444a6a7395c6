"""What all networks share: their layers and the training loop.

Signals are images one row high, (batch, channels, 1, steps): both PyTorch and ONNX Runtime have
faster kernels for those than for plain sequences.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from subnyq.errors import SubnyqError
from subnyq.training.job import Job
from subnyq.training.muon import Muon

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
WARM_UP = 0.03


def convolution(
    inputs: int, outputs: int, size: int, stride: int = 1, dilation: int = 1, *, bias: bool = False
) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, (1, size), (1, stride), dilation=(1, dilation), bias=bias)


def block(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    """Convolution, batch norm and ReLU. Exporting folds the norm into the convolution."""
    layer = convolution(inputs, outputs, size, stride)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def tensor(array: np.ndarray) -> Tensor:
    values = torch.from_numpy(array).to(DEVICE)
    return values.contiguous(memory_format=torch.channels_last) if array.ndim == 4 else values


@contextmanager
def seeded(job: Job) -> Iterator[None]:
    """Seed PyTorch from the job, and leave the caller's generator as it was."""
    with torch.random.fork_rng(), torch.backends.cudnn.flags(enabled=True, deterministic=True):
        torch.manual_seed(job.next_seed())
        yield


def autocast(enabled: bool = True) -> torch.autocast:
    """Use bfloat16 where the processor has it, which doubles the speed."""
    if DEVICE.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(DEVICE.type, torch.bfloat16, enabled and native)


def train_network(
    network: nn.Module,
    loss: Callable[[], Tensor],
    *,
    updates: int,
    learning_rate: float,
    weight_decay: float,
    progress: Callable[[float], None],
    mixed_precision: bool = True,
) -> None:
    """Minimise `loss`, which draws its own batch, and leave the network on the CPU."""
    network.to(DEVICE, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    matrices = [weight for weight in network.parameters() if weight.ndim > 1]
    others = [weight for weight in network.parameters() if weight.ndim == 1]
    optimisers: list[torch.optim.Optimizer] = [Muon(matrices, learning_rate, weight_decay)]
    if others:
        optimisers.append(torch.optim.AdamW(others, learning_rate, weight_decay=0, fused=True))
    for update in range(updates):
        done = (update + 0.5) / updates
        with autocast(mixed_precision):
            value = loss()
        if not value.isfinite():
            raise SubnyqError("training diverged; lower the recipe's learning_rate")
        network.zero_grad()
        value.backward()
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = learning_rate * min(
                done / WARM_UP, 1, 1.4 - 1.4 * done
            )
            with autocast(mixed_precision):
                optimiser.step()
        progress((update + 1) / updates)
    network.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
