"""An int8 network: layers in the order in which they run."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from subnyq.arrays import Indices
from subnyq.integer.layers import Layer, Tensor, View


@dataclass(frozen=True)
class IntegerNetwork:
    inputs: dict[str, Tensor]
    layers: Sequence[Layer]
    outputs: Sequence[Tensor]

    def __call__(self, **inputs: Indices) -> list[Indices]:
        """Take and return arrays of (steps, channels)."""
        values = {self.inputs[name]: array for name, array in inputs.items()}
        for layer in self.layers:
            period = layer.output.timing.period
            starts = [_starts(view, len(values[view.tensor]), period) for view in layer.inputs]
            count = min((len(each) for each in starts if each), default=1)
            patches = [
                _patches(values[view.tensor], own, count, view.taps)
                for view, own in zip(layer.inputs, starts, strict=True)
            ]
            values[layer.output] = layer.apply(*patches)
        return [values[tensor] for tensor in self.outputs]


def _starts(view: View, length: int, period: int) -> range | None:
    """Return the first column of each read, or None if the tensor's one column serves all."""
    own = view.tensor.timing.period
    return range(view.skip, length - view.taps + 1, max(1, period // own)) if own else None


def _patches(columns: Indices, starts: range | None, count: int, taps: int) -> Indices:
    """Return (count, taps, channels) as a view, in which the patches overlap."""
    first, step = (starts.start, starts.step) if starts is not None else (0, 0)
    columns = np.ascontiguousarray(columns, np.int64)
    row, item = columns.shape[1] * columns.itemsize, columns.itemsize
    shape = count, taps if step else 1, columns.shape[1]
    return np.ndarray(shape, np.int64, columns, first * row, (step * row, row, item))
