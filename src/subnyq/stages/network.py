"""Runs a stored network on ONNX Runtime."""

import numpy as np

from subnyq.arrays import Bytes, Floats


class Network:
    def __init__(self, graph: Bytes) -> None:
        import onnxruntime  # only models with a network pay for the import

        options = onnxruntime.SessionOptions()
        # These networks are too small to split: waking a thread costs more than a layer.
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(
            graph.tobytes(), options, providers=["CPUExecutionProvider"]
        )

    def __call__(self, **inputs: np.ndarray) -> Floats:
        output: Floats = self._session.run(None, inputs)[0]
        return output
