"""Reads a stored ONNX network as a tree of operators, which `match` can take apart."""

import json
from dataclasses import dataclass, field
from typing import Any

import onnx
from onnx.helper import get_attribute_value
from onnx.numpy_helper import to_array

from subnyq.arrays import Bytes


@dataclass(frozen=True, eq=False)
class Value:
    """One output of an operator. Its inputs are values, constants, or None if left out."""

    operator: str
    inputs: tuple[Any, ...]
    position: int  # among the operator's outputs
    name: str
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Graph:
    channels: dict[str, int]  # of each input
    outputs: list[Value]
    ranges: dict[str, tuple[float, float]]  # of each value, as seen in training


def read_graph(stored: Bytes) -> Graph:
    model = onnx.load_from_string(stored.tobytes())
    graph = model.graph
    channels = {each.name: each.type.tensor_type.shape.dim[1].dim_value for each in graph.input}
    known: dict[str, Any] = {name: Value("Input", (), 0, name) for name in channels}
    known |= {tensor.name: _constant(tensor) for tensor in graph.initializer}
    for node in graph.node:
        inputs = tuple(map(known.get, node.input))
        attributes = {each.name: get_attribute_value(each) for each in node.attribute}
        if node.op_type.startswith("Reduce") and len(inputs) == 2:
            # An attribute up to opset 17, which older models use, and an input since.
            attributes["axes"], inputs = inputs[1], inputs[:1]
        for position, name in enumerate(node.output):
            if node.op_type == "Constant":
                known[name] = _constant(attributes["value"])
            elif node.op_type == "Identity":
                known[name] = inputs[0]
            else:
                known[name] = Value(node.op_type, inputs, position, name, attributes)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    outputs = [known[each.name] for each in graph.output]
    return Graph(channels, outputs, json.loads(metadata.get("ranges", "{}")))


def _constant(tensor: onnx.TensorProto) -> Any:
    """Only weights stay arrays, which `match` can't look into."""
    array = to_array(tensor)
    return array if array.ndim and array.dtype.kind == "f" else array.tolist()
