"""Lays an int8 network out for streaming: what each layer keeps, reads, and when it runs."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from subnyq.arrays import Indices
from subnyq.errors import SubnyqError
from subnyq.integer.layers import Dense, Layer, Tensor, Timing, View
from subnyq.integer.network import IntegerNetwork

TILE = 4
"""The dense kernel reads and writes this many values at a time."""


@dataclass
class Buffer:
    """A tensor's newest columns, from the oldest on."""

    name: str
    channels: int
    depth: int = 1

    @property
    def size(self) -> int:
        """Leave room for a last tile that sticks out, and keep the next buffer aligned."""
        return _whole_tiles((self.depth - 1) * self.channels + _whole_tiles(self.channels + 3))

    def read(self, taps: int = 1, lag: int = 0) -> Read:
        self.depth = max(self.depth, taps + lag)
        return Read(self, taps, lag)


class Read(NamedTuple):
    buffer: Buffer
    taps: int
    lag: int  # columns that are newer than those read

    @property
    def offset(self) -> int:
        return (self.buffer.depth - self.taps - self.lag) * self.buffer.channels

    @property
    def size(self) -> int:
        return self.taps * self.buffer.channels


class Tiles(NamedTuple):
    inputs: int
    weights: Indices
    biases: Indices
    multipliers: Indices


@dataclass
class Step:
    layer: Layer
    timing: Timing  # a period of 0 runs once, after the stream
    reads: list[Read]
    output: Buffer

    @property
    def kind(self) -> str:
        return type(self.layer).__name__

    @cached_property
    def tiles(self) -> Tiles:
        layer = self.layer
        assert isinstance(layer, Dense)
        spare = [(0, _whole_tiles(size) - size) for size in layer.weights.shape]
        weights = np.pad(layer.weights, spare)
        tiled = weights.reshape(len(weights) // TILE, TILE, -1, TILE).swapaxes(1, 2).ravel()
        biases, multipliers = (np.pad(each, spare[0]) for each in (layer.biases, layer.multipliers))
        return Tiles(weights.shape[1], tiled, biases, multipliers)


class Schedule:
    def __init__(self, network: IntegerNetwork) -> None:
        inputs = network.inputs
        self.streams = [name for name in inputs if inputs[name].timing.period]
        self.constants = [name for name in inputs if name not in self.streams]
        self.buffers: dict[Tensor, Buffer] = {
            tensor: Buffer(name, tensor.channels) for name, tensor in inputs.items()
        }
        self.steps: list[Step] = []
        for number, layer in enumerate(network.layers, 1):
            # A layer that sums up a stream has no period of its own, and runs with its input.
            source = layer.inputs[0]
            timing = layer.output.timing
            timing = timing if timing.period else Timing(source.ready, source.tensor.timing.period)
            reads = [self._read(view, timing, layer) for view in layer.inputs]
            output = self.buffers[layer.output] = Buffer(f"layer_{number}", layer.output.channels)
            self.steps.append(Step(layer, timing, reads, output))
        self.kinds = {step.kind for step in self.steps}
        self.cycle = Timing(*np.max([step.timing for step in self.steps], axis=0).tolist())
        self.outputs = [
            self.buffers[each].read(
                self.cycle.period // each.timing.period if each.timing.period else 1
            )
            for each in network.outputs
        ]
        """All the columns that a cycle makes."""

    def _read(self, view: View, timing: Timing, layer: Layer) -> Read:
        buffer, period = self.buffers[view.tensor], view.tensor.timing.period
        if timing.period and not period and buffer.name not in self.constants:
            raise SubnyqError(
                f"the layer {layer.output.name} can't be streamed, as it needs {view.tensor.name} "
                "first; export the network with --to onnx"
            )
        return buffer.read(view.taps, (timing.first - view.ready) // period if period else 0)


def _whole_tiles(size: int) -> int:
    return -(-size // TILE) * TILE
