"""Turns a stored network into int8 layers, using the activation ranges stored with it."""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from subnyq.arrays import Bytes, Doubles
from subnyq.errors import SubnyqError
from subnyq.integer.arithmetic import HIGHEST, LOWEST, Quantisation, fixed
from subnyq.integer.graph import Graph, Value, read_graph
from subnyq.integer.layers import (
    MEAN_BITS,
    Blend,
    Dense,
    Layer,
    MaskedMean,
    Maximum,
    Mean,
    Tensor,
    Timing,
    View,
)
from subnyq.integer.network import IntegerNetwork

CHANNELS, STEPS = 1, 3
"""The axes of a stored network's tensors."""

LARGEST_BIAS = 2**29


def quantise(
    stored: Bytes,
    timings: Mapping[str, Timing],
    bounds: Mapping[str, tuple[float, float]] | None = None,
) -> IntegerNetwork:
    """`timings` says how each input is fed. `bounds` replace stored ranges by known ones."""
    graph = read_graph(stored)
    lowering = _Lowering(graph, timings, graph.ranges | dict(bounds or {}))
    outputs = [view.tensor for output in graph.outputs for view in lowering.views(output)]
    return IntegerNetwork(lowering.inputs, lowering.layers, outputs)


class _Lowering:
    """Works back from the output, so that operators which make one layer are seen together."""

    def __init__(
        self, graph: Graph, timings: Mapping[str, Timing], ranges: Mapping[str, Sequence[float]]
    ) -> None:
        self._ranges = ranges
        self.layers: list[Layer] = []
        self.inputs = {
            name: Tensor(name, channels, self._quantisation(name), timings[name])
            for name, channels in graph.channels.items()
        }
        self.views = cache(self._lower)
        """Return the parts of a value, side by side along its channels."""

    def _lower(self, value: Value) -> list[View]:
        attributes = value.attributes
        match value:
            case Value("Input"):
                return [View(self.inputs[value.name])]
            case Value("Concat", parts) if attributes["axis"] == CHANNELS:
                return [view for part in parts for view in self.views(part)]
            case Value("Slice", [source, [start], _, [axis], [1]]) if axis == STEPS and start >= 0:
                # The steps cut from the end need nothing: a stream just hasn't made them yet.
                return [view._replace(skip=view.skip + start) for view in self.views(source)]
            case Value("Conv"):
                layer: Layer = self._dense(value, value)
            case Value("Relu", [source]):
                layer = self._dense(value, source, 0)
            case Value("Clip", [source, float(low), float(high)]):
                layer = self._dense(value, source, low, high)
            case Value("ReduceMean", [source]) if attributes["axes"] == [STEPS]:
                view = self._whole(source)
                output = Tensor(
                    value.name, view.tensor.channels, self._quantisation(value.name), Timing()
                )
                layer = Mean([view], output, _mean_multiplier(view, output))
            case Value("ReduceMax", [source]) if attributes["axes"] == [STEPS]:
                view = self._whole(source)
                output = Tensor(
                    value.name, view.tensor.channels, view.tensor.quantisation, Timing()
                )
                layer = Maximum([view], output)
            case Value(
                "Div",
                [
                    Value("AveragePool", [Value("Mul", [source, mask])]) as pool,
                    Value("Clip", [Value("AveragePool", [counted]) as share, *_]),
                ],
            ) if counted is mask and pool.attributes == share.attributes:
                layer = self._masked_mean(value, source, mask, pool)
            case Value(
                "Add",
                [
                    memory,
                    Value(
                        "Mul",
                        [
                            Value(
                                "Mul",
                                [
                                    Value("Add", [Value("Split", [drive, *_], 0), float(1.0)]),
                                    Value("Sub", [Value("Split", [same, *_], 1), before]),
                                ],
                            ),
                            float(0.5),
                        ],
                    ),
                ],
            ) if before is memory and same is drive:
                layer = self._blend(value, memory, drive)
            case _:
                raise _unsupported(value)
        self.layers.append(layer)
        return [View(layer.output)]

    def _dense(
        self, value: Value, source: Value, low: float = -np.inf, high: float = np.inf
    ) -> Dense:
        views, blocks, biases, strides = [], [], np.zeros(1), set()
        for convolution in _summands(source):
            _, kernel, *bias = convolution.inputs
            weights = kernel[:, :, 0].astype(np.float64).transpose(0, 2, 1)
            biases = biases + (bias[0] if bias else np.zeros(len(weights)))
            for view in self.views(convolution.inputs[0]):
                own, weights = np.split(weights, [view.tensor.channels], axis=2)
                views.append(view._replace(taps=own.shape[1]))
                # Each input's scale goes into its weights, so that all share one accumulator.
                blocks.append(own.reshape(len(own), -1) / view.tensor.quantisation.per_unit)
                strides.add(convolution.attributes["strides"][1])
        if len(strides) > 1:
            raise _unsupported(source)
        bounded = np.isfinite([low, high]).all()
        quantisation = (
            Quantisation.covering(low, high) if bounded else self._quantisation(value.name)
        )
        output = Tensor(value.name, len(biases), quantisation, _timing(views, strides.pop()))
        return _rounded(views, output, np.hstack(blocks), biases, (low, high))

    def _masked_mean(self, value: Value, source: Value, mask: Value, pool: Value) -> MaskedMean:
        if any(pool.attributes["pads"]) or pool.attributes["strides"] != [1, 1]:
            raise _unsupported(pool)
        taps = pool.attributes["kernel_shape"][1]
        views = [self._whole(each)._replace(taps=taps) for each in (source, mask)]
        channels = views[0].tensor.channels
        output = Tensor(value.name, channels, self._quantisation(value.name), _timing(views))
        return MaskedMean(views, output, _mean_multiplier(views[0], output))

    def _blend(self, value: Value, memory: Value, drive: Value) -> Blend:
        views = [self._whole(memory), self._whole(drive)]
        quantisation = views[0].tensor.quantisation
        if views[1].tensor.quantisation != quantisation:
            raise _unsupported(value)
        output = Tensor(value.name, views[0].tensor.channels, quantisation, _timing(views))
        multiplier = int(fixed(0.5 / quantisation.per_unit, 32, f"the layer {value.name}"))
        return Blend(views, output, quantisation.nearest(-1), multiplier)

    def _whole(self, value: Value) -> View:
        view, *others = self.views(value)
        if others:
            raise _unsupported(value)
        return view

    def _quantisation(self, name: str) -> Quantisation:
        if name not in self._ranges:
            raise SubnyqError(f"the network stores no range for {name}; train the model again")
        return Quantisation.covering(*self._ranges[name])


def _summands(value: Value) -> list[Value]:
    """Return the convolutions that add up to `value`."""
    match value:
        case Value("Add", [Value() as left, Value() as right]):
            return _summands(left) + _summands(right)
        case Value("Conv", attributes={"group": 1, "dilations": [1, 1], "pads": [0, 0, 0, 0]}):
            return [value]
    raise _unsupported(value)


def _rounded(
    views: list[View], output: Tensor, real: Doubles, biases: Doubles, bounds: tuple[float, float]
) -> Dense:
    """Give each output its own step, and prove that no input can overflow its 32-bit sum."""
    part = f"the layer {output.name}"
    steps = np.maximum(np.abs(real).max(axis=1) / HIGHEST, np.abs(biases) / LARGEST_BIAS) + 1e-30
    weights = fixed(real / steps[:, None], 0, part)
    zeros = np.repeat(
        [view.tensor.quantisation.zero for view in views],
        [view.taps * view.tensor.channels for view in views],
    )
    offsets = fixed(biases / steps, 0, part) - weights @ zeros
    fixed(np.abs(offsets) - LOWEST * np.abs(weights).sum(axis=1), 0, part)
    multipliers = fixed(steps * output.quantisation.per_unit, 32, part)
    return Dense(
        views, output, weights, offsets, multipliers, *map(output.quantisation.nearest, bounds)
    )


def _timing(views: Sequence[View], stride: int = 1) -> Timing:
    period = max(view.tensor.timing.period for view in views)
    return Timing(max(view.ready for view in views), period * stride)


def _mean_multiplier(view: View, output: Tensor) -> int:
    ratio = output.quantisation.per_unit / view.tensor.quantisation.per_unit
    return int(fixed(ratio, 32 - MEAN_BITS, f"the layer {output.name}"))


def _unsupported(value: Value) -> SubnyqError:
    return SubnyqError(
        f"the network's {value.operator} operator at {value.name} has no integer form; "
        "export it with --to onnx"
    )
