"""Stored networks: run whole on ONNX Runtime, or read layer by layer for streaming."""

from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any

import numpy as np

from subnyq.arrays import Bytes, Floats
from subnyq.kernels.convolution import Convolution


class Network:
    def __init__(self, graph: Bytes) -> None:
        import onnxruntime  # only models with a network pay for the import

        options = onnxruntime.SessionOptions()
        # These networks are too small to split: waking a thread costs more than a layer.
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # lengths vary, and a plan would be kept for each
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(
            graph.tobytes(), options, providers=["CPUExecutionProvider"]
        )

    def __call__(self, **inputs: np.ndarray) -> Floats:
        output: Floats = self._session.run(None, inputs)[0]
        return output


def read_layers(graph: Bytes) -> tuple[list[Convolution], set[int]]:
    """Return a stored network's convolutions in order, and the lengths of its pools."""
    parsed = _schema().ModelProto.FromString(graph.tobytes()).graph
    nodes, stored = parsed.node, parsed.initializer
    arrays = {
        each.name: np.frombuffer(each.raw_data, "<f4").reshape(each.dims)
        for each in stored
        if each.data_type == each.FLOAT
    }
    rectified = {node.input[0] for node in nodes if node.op_type == "Relu"}
    layers, pools = [], set()
    for node in nodes:
        lengths = {each.name: each.ints[-1] for each in node.attribute if each.ints}
        if node.op_type == "Identity" and node.input[0] in arrays:
            arrays[node.output[0]] = arrays[node.input[0]]
        elif node.op_type == "AveragePool":
            pools.add(lengths["kernel_shape"])
        elif node.op_type == "Conv":
            weights, *biases = (arrays[name] for name in node.input[1:])
            own = biases[0] if biases else np.zeros(len(weights), np.float32)
            stride, relu = lengths.get("strides", 1), node.output[0] in rectified
            layers.append(Convolution(weights[:, :, 0], own, stride, relu))
    return layers, pools


@cache
def _schema() -> Any:
    """Load ONNX's protobuf classes alone: importing their package takes longer than a day's run."""
    package = find_spec("onnx")
    spec = package and PathFinder.find_spec("onnx_ml_pb2", package.submodule_search_locations)
    if not spec or not spec.loader:
        raise ModuleNotFoundError("onnx is not installed", name="onnx")
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
