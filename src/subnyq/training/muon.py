"""The Muon optimiser (Jordan et al., 2024): momentum whose singular values are pushed to one."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM = 0.95
NEWTON_SCHULZ_STEPS = 5


class Muon(torch.optim.Optimizer):
    """`torch.optim.Muon` with `adjust_lr_fn="match_rms_adamw"`, for convolutions too.

    PyTorch's always multiplies in bfloat16, which a processor without it emulates at a tenth of
    the speed. This one follows `torch.autocast`, and steps weights of one shape as a batch.
    """

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        by_shape: dict[torch.Size, list[Tensor]] = {}
        for weight in group["params"]:
            by_shape.setdefault(weight.shape, []).append(weight)
        for shape, weights in by_shape.items():
            gradient = torch.stack([weight.grad for weight in weights]).flatten(2)  # type: ignore[misc]
            momentum = self.state[weights[0]].setdefault("momentum", torch.zeros_like(gradient))
            nesterov = gradient.lerp(momentum.lerp_(gradient, 1 - MOMENTUM), MOMENTUM)
            update = _newton_schulz(nesterov)
            rate = group["lr"] * 0.2 * math.sqrt(max(update.shape[1:]))  # AdamW's step size
            for weight, change in zip(weights, update, strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(change.view(shape), alpha=rate)


def _newton_schulz(matrices: Tensor) -> Tensor:
    """Roughly orthogonalise each of (batch, rows, columns), by Jordan's quintic iteration."""
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=3.4445)
    return matrices
