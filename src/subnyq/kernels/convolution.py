"""A stack of one-dimensional convolutions that streams: each output is computed once.

ONNX Runtime keeps nothing between calls, and a call costs more than a second of ECG does.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from subnyq.arrays import Floats, Indices
from subnyq.jit import borrowing, compiled, inlined
from subnyq.kernels.matrices import PAIRS, TILE, pack, padded, tile_product, tile_products
from subnyq.kernels.simd import lanes, load, overlapping, select, splat, store


class Convolution(NamedTuple):
    weights: Floats  # (outputs, inputs, taps)
    biases: Floats
    stride: int = 1
    relu: bool = True


class Stack(NamedTuple):
    """Layers laid out for `convolve`. Each one's outputs are padded to whole vectors."""

    shapes: Indices  # a row a layer: taps, stride, inputs, outputs, relu
    kernels: Floats  # for each layer and vector of outputs: the biases, then the weights

    @classmethod
    def of(cls, layers: Sequence[Convolution], inputs: int) -> Stack:
        """`inputs` may exceed the first layer's, whose weights are then zero for the rest."""
        shapes, kernels = [], []
        for weights, biases, stride, relu in layers:
            count, own, taps = weights.shape
            wide = np.pad(weights, ((0, 0), (0, inputs - own), (0, 0)))
            kernels.append(pack(np.vstack([biases, wide.transpose(2, 1, 0).reshape(-1, count)])))
            outputs = kernels[-1].size // (1 + taps * inputs)
            shapes.append((taps, stride, inputs, outputs, relu))
            inputs = outputs
        return cls(np.array(shapes, np.int64), pack(np.concatenate(kernels)))

    def empty_tails(self) -> Floats:
        """Return room for the last inputs of each layer, which its next outputs need again."""
        taps, strides, inputs = self.shapes.T[:3]
        return np.zeros(((taps - strides) * inputs).sum(), np.float32)


@compiled
def convolve(signal: Floats, shapes: Indices, kernels: Floats, tails: Floats) -> Floats:
    """Take the next (steps, channels), a multiple of the strides' product, and update `tails`."""
    period = size = 1
    for layer in range(len(shapes) - 1, -1, -1):
        taps, stride, inputs, outputs, _ = shapes[layer]
        size = max(size, TILE * period * outputs, (TILE * period * stride + taps) * inputs)
        period *= stride
    result = np.empty((len(signal) // period, shapes[-1, 3]), np.float32)
    _run_layers(signal, shapes, kernels, tails, period, padded(2, size, signal.dtype), result)
    return result


@borrowing
def _run_layers(
    signal: Floats,
    shapes: Indices,
    kernels: Floats,
    tails: Floats,
    period: int,
    buffers: Floats,
    result: Floats,
) -> None:
    """A tile of the last layer at a time keeps the activations in the first-level cache."""
    flat_signal, flat_result, old = (
        signal.reshape(1, -1),
        result.reshape(1, -1),
        tails.reshape(1, -1),
    )
    for start in range(0, len(signal), TILE * period):
        steps, source, first_kernel, first_tail = min(TILE * period, len(signal) - start), 0, 0, 0
        width = shapes[0, 2]
        _copy(flat_signal, 0, start * width, buffers, 0, _tail(shapes, 0), steps * width)
        for layer in range(len(shapes)):
            taps, stride, inputs, width, relu = shapes[layer]
            kept = _tail(shapes, layer)
            _copy(old, 0, first_tail, buffers, source, 0, kept)
            _copy(buffers, source, steps * inputs, old, 0, first_tail, kept)
            steps //= stride
            # With channels last, the inputs of one output lie side by side.
            rows = overlapping(buffers[source], steps + TILE, taps * inputs, stride * inputs)
            source, offset = 1 - source, _tail(shapes, layer + 1)
            _apply(rows, steps, kernels, first_kernel, relu, buffers, source, offset, width)
            first_kernel += (1 + taps * inputs) * width // lanes(kernels)
            first_tail += kept
        _copy(buffers, source, 0, flat_result, 0, start // period * width, steps * width)


@inlined
def _tail(shapes: Indices, layer: int) -> int:
    return (shapes[layer, 0] - shapes[layer, 1]) * shapes[layer, 2] if layer < len(shapes) else 0


@inlined
def _copy(
    source: Floats, row: int, start: int, target: Floats, into: int, offset: int, count: int
) -> None:
    whole = count - count % lanes(source)
    for at in range(0, whole, lanes(source)):
        store(target, into, offset + at, load(source, row, start + at))
    for at in range(whole, count):
        target[into, offset + at] = source[row, start + at]


@inlined
def _apply(
    rows: Floats,
    steps: int,
    kernels: Floats,
    first: int,
    relu: int,
    out: Floats,
    into: int,
    offset: int,
    width: int,
) -> None:
    """A last tile may run past `steps`. Nothing reads what it writes there."""
    depth, floor, step = rows.shape[1], splat(0 if relu else -np.inf, out), lanes(out)
    paired = width - width % (2 * step) if PAIRS else 0
    for column in range(0, paired, 2 * step):
        a, b = load(kernels, first, 0), load(kernels, first + 1 + depth, 0)  # the biases
        for top in range(0, steps, TILE):
            left, right = tile_products(
                rows, top, kernels, (first + 1, first + 2 + depth), depth, a, b
            )
            _store_tile(left, floor, out, into, offset + top * width + column, width)
            _store_tile(right, floor, out, into, offset + top * width + column + step, width)
        first += 2 * (1 + depth)
    for column in range(paired, width, step):
        for top in range(0, steps, TILE):
            totals = tile_product(rows, top, kernels, first + 1, depth, load(kernels, first, 0))
            _store_tile(totals, floor, out, into, offset + top * width + column, width)
        first += 1 + depth


@inlined
def _store_tile(totals: Any, floor: Any, out: Floats, into: int, place: int, width: int) -> None:
    for row, total in enumerate(totals):
        store(out, into, place + row * width, select(total, floor, total, floor))
