"""From a PyTorch network to the ONNX graph that a model stores."""

import json
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from torch import nn

from subnyq.arrays import Bytes, Floats

OPSET = 18
RANGE_PERCENTILE = 99.99
BATCH, STEPS = 0, 3

Examples = Sequence[Mapping[str, Floats]]


def export_onnx(
    network: nn.Module, examples: Examples, outputs: Sequence[str] = ("output",)
) -> Bytes:
    """Return the network as ONNX, for any batch and number of steps that it can take.

    An axis of length 1 in the largest example stays fixed. The range of every activation on
    `examples` goes into the graph's metadata, for quantising.
    """
    largest = max(examples, key=lambda inputs: sum(each.shape[STEPS] for each in inputs.values()))
    free = {BATCH: torch.export.Dim.AUTO, STEPS: torch.export.Dim.AUTO}
    with _quietly():
        program = torch.onnx.export(
            network,
            tuple(map(torch.from_numpy, largest.values())),
            input_names=list(largest),
            output_names=list(outputs),
            dynamic_shapes=[
                {axis: hint for axis, hint in free.items() if array.shape[axis] > 1}
                for array in largest.values()
            ],
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    _strip_provenance(model)
    _name_free_axes(model.graph)
    model.metadata_props.add(key="ranges", value=json.dumps(_activation_ranges(model, examples)))
    return np.frombuffer(model.SerializeToString(), np.uint8)


def with_layers(graph: Bytes, layers: Sequence[nn.Module], examples: Examples) -> Bytes:
    """Give a stored network's convolutions these weights, and ranges that hold `examples` too."""
    model = onnx.load_from_string(graph.tobytes())
    stored = {each.name: each for each in model.graph.initializer}
    nodes = [node for node in model.graph.node if node.op_type == "Conv"]
    for node, layer in zip(nodes, layers, strict=True):
        for name, weight in zip(node.input[1:], layer.parameters(), strict=False):
            if weight.requires_grad and name in stored:
                stored[name].raw_data = weight.detach().cpu().numpy().astype("<f4").tobytes()
    (entry,) = (each for each in model.metadata_props if each.key == "ranges")
    old, new = json.loads(entry.value), _activation_ranges(model, examples)
    both = {name: own + new.get(name, []) for name, own in old.items()}
    entry.value = json.dumps({name: [min(own), max(own)] for name, own in both.items()})
    return np.frombuffer(model.SerializeToString(), np.uint8)


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of its own deprecations, and logs each optional package that it lacks."""
    before = logging.root.manager.disable
    logging.disable(max(before, logging.WARNING))
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


def _strip_provenance(model: onnx.ModelProto) -> None:
    """The exporter notes each node's stack trace, whose paths name the user and their folders."""
    graph = model.graph
    graph.ClearField("value_info")  # runtimes infer the inner shapes again
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")


def _name_free_axes(graph: onnx.GraphProto) -> None:
    for value in (*graph.input, *graph.output):
        for axis, length in enumerate(value.type.tensor_type.shape.dim):
            if length.dim_param:
                length.dim_param = "batch" if axis == BATCH else f"{value.name}_steps"


def _activation_ranges(model: onnx.ModelProto, examples: Examples) -> dict[str, list[float]]:
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    outer = {output.name for output in model.graph.output}
    inner = [node.output[0] for node in model.graph.node if node.output[0] not in outer]
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(
        probe.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    names = [output.name for output in session.get_outputs()]
    seen: dict[str, list[np.ndarray]] = {}
    for inputs in examples:
        for name, values in (*inputs.items(), *zip(names, session.run(None, inputs), strict=True)):
            if values.dtype == np.float32:
                seen.setdefault(name, []).append(values.ravel())
    bounds = 100 - RANGE_PERCENTILE, RANGE_PERCENTILE
    return {name: np.percentile(np.concatenate(seen[name]), bounds).tolist() for name in seen}
