"""What all networks share: the descent loop, and the way from PyTorch to a stored graph.

Signals are images one row high, (batch, channels, 1, steps): both PyTorch and ONNX Runtime have
faster kernels for those than for plain sequences.
"""

import io
import json
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor, nn

from subnyq.arrays import Bytes, Floats
from subnyq.errors import SubnyqError
from subnyq.training.job import Job

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
WARM_UP = 0.03
RANGE_PERCENTILE = 99.99


def convolution(
    inputs: int, outputs: int, size: int, stride: int = 1, dilation: int = 1, *, bias: bool = False
) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, (1, size), (1, stride), dilation=(1, dilation), bias=bias)


def block(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    """Convolution, batch norm and ReLU. Storing it folds the norm into the convolution."""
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


def fast_arithmetic() -> torch.autocast:
    """Use bfloat16 where the processor has it, which doubles the speed."""
    if DEVICE.type == "cuda":
        return torch.autocast("cuda", torch.bfloat16, torch.cuda.is_bf16_supported(False))
    capabilities = torch.cpu.get_capabilities()
    return torch.autocast("cpu", torch.bfloat16, bool(capabilities.get("avx512_bf16")))


class Orthogonalised(torch.optim.Optimizer):
    """Muon for convolutions: momentum whose singular values are pushed towards one."""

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
            update = gradient.lerp(momentum.lerp_(gradient, 0.05), 0.95)
            update /= update.norm(dim=(1, 2), keepdim=True) + 1e-12
            with fast_arithmetic():
                for _ in range(5):  # Newton-Schulz, with the coefficients of Jordan et al.
                    gram = update @ update.mT
                    mix = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
                    update = torch.baddbmm(update, mix, update, beta=3.4445)
            rate = group["lr"] * 0.2 * math.sqrt(max(update.shape[1:]))  # AdamW's step size
            for weight, change in zip(weights, update, strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(change.view(shape), alpha=rate)


def descend(
    network: nn.Module,
    loss: Callable[[], Tensor],
    *,
    updates: int,
    learning_rate: float,
    weight_decay: float,
    progress: Callable[[float], None],
    halve_precision: bool = True,
) -> None:
    """Minimise `loss`, which draws its own batch, and leave the network on the CPU."""
    network.to(DEVICE, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    matrices = [weight for weight in network.parameters() if weight.ndim > 1]
    others = [weight for weight in network.parameters() if weight.ndim == 1]
    optimisers: list[torch.optim.Optimizer] = [
        Orthogonalised(matrices, learning_rate, weight_decay)
    ]
    if others:
        optimisers.append(torch.optim.AdamW(others, learning_rate, weight_decay=0, fused=True))
    for update in range(updates):
        done = (update + 0.5) / updates
        with fast_arithmetic() if halve_precision else nullcontext():
            value = loss()
        if not value.isfinite():
            raise SubnyqError("training diverged; lower the recipe's learning_rate")
        network.zero_grad()
        value.backward()
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = learning_rate * min(
                done / WARM_UP, 1, 1.4 - 1.4 * done
            )
            optimiser.step()
        progress((update + 1) / updates)
    network.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]


def store(network: nn.Module, examples: Sequence[Mapping[str, Floats]]) -> Bytes:
    """Return the network as ONNX, for any number of steps.

    The range of every activation on `examples` goes into the graph's metadata, for quantising.
    """
    names = list(examples[0])
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter is ten times as quick, and writes no source paths into the graph.
        torch.onnx.export(
            network,
            tuple(torch.from_numpy(array) for array in examples[0].values()),
            buffer,  # type: ignore[arg-type]
            input_names=names,
            output_names=["output"],
            dynamic_axes={name: _free_axes(name, examples) for name in names},
            opset_version=17,
            dynamo=False,
        )
    graph = onnx.load_from_string(buffer.getvalue())
    graph.metadata_props.add(key="ranges", value=json.dumps(_ranges(graph, examples)))
    return np.frombuffer(graph.SerializeToString(), np.uint8)


def _free_axes(name: str, examples: Sequence[Mapping[str, Floats]]) -> dict[int, str]:
    has_steps = any(inputs[name].shape[3] > 1 for inputs in examples)
    return {0: "batch", 3: f"{name}_steps"} if has_steps else {0: "batch"}


def _ranges(
    graph: onnx.ModelProto, examples: Sequence[Mapping[str, Floats]]
) -> dict[str, list[float]]:
    probe = onnx.ModelProto()
    probe.CopyFrom(graph)
    inner = [node.output[0] for node in graph.graph.node[:-1] if node.op_type != "Constant"]
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
    session = onnxruntime.InferenceSession(probe.SerializeToString())
    names = [output.name for output in session.get_outputs()]
    seen: dict[str, list[np.ndarray]] = {}
    for inputs in examples:
        for name, values in (*inputs.items(), *zip(names, session.run(None, inputs), strict=True)):
            if values.dtype == np.float32:
                seen.setdefault(name, []).append(values.ravel())
    bounds = 100 - RANGE_PERCENTILE, RANGE_PERCENTILE
    return {name: np.percentile(np.concatenate(seen[name]), bounds).tolist() for name in seen}
