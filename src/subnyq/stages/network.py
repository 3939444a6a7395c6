"""Runs a stored network on ONNX Runtime."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba
import numpy as np

from subnyq.arrays import Bytes, Floats

Output = TypeVar("Output")


def in_threads(work: Callable[[int], Output], starts: Sequence[int]) -> list[Output]:
    """Share chunks among as many threads as Numba may use (`NUMBA_NUM_THREADS`)."""
    threads = min(len(starts), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    if threads < 2:
        return list(map(work, starts))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, starts))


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
