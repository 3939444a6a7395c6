"""The five int8 layers, on arrays of (steps, channels)."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from subnyq.arrays import Indices
from subnyq.integer.arithmetic import LOWEST, Quantisation, rescale, saturate
from subnyq.jit import compiled
from subnyq.kernels.matrices import Reals

MEAN_BITS = 8
"""Binary places that a mean keeps until it is rescaled."""


class Timing(NamedTuple):
    """When a tensor's columns can be made, counted in steps of the network's fastest input."""

    first: int = 0
    period: int = 0  # 0 for a tensor that has one column only


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    channels: int
    quantisation: Quantisation
    timing: Timing


class View(NamedTuple):
    """What a layer reads for one column: `taps` neighbouring columns, after the first `skip`."""

    tensor: Tensor
    skip: int = 0
    taps: int = 1

    @property
    def ready(self) -> int:
        """The step at which the first of these reads becomes possible."""
        first, period = self.tensor.timing
        return first + (self.skip + self.taps - 1) * period


@dataclass(frozen=True, eq=False)
class Layer(ABC):
    inputs: Sequence[View]
    output: Tensor

    @abstractmethod
    def apply(self, *patches: Indices) -> Indices:
        """Take (steps, taps, channels) for each input, and return (steps, channels)."""


@dataclass(frozen=True, eq=False)
class Dense(Layer):
    """A sum of convolutions, then a clip, which may be a ReLU."""

    weights: Indices  # (outputs, the inputs' taps and channels)
    biases: Indices
    multipliers: Indices
    low: int
    high: int

    @cached_property
    def _matrix(self) -> Reals:
        """Floating point is far quicker, and exact while every sum fits its significand."""
        is_small = -LOWEST * np.abs(self.weights).sum(axis=1).max() <= 2**24
        return np.ascontiguousarray(self.weights.T, np.float32 if is_small else np.float64)

    def apply(self, *patches: Indices) -> Indices:
        rows, first = np.empty((len(patches[0]), len(self._matrix)), self._matrix.dtype), 0
        for each in patches:
            first = _lay_out(each, rows, first)
        scaling = self.biases, self.multipliers, self.output.quantisation.zero
        return _requantise(rows @ self._matrix, *scaling, self.low, self.high)


@compiled
def _lay_out(patches: Indices, rows: Reals, first: int) -> int:
    """Copy each step's patch into its row, from column `first`. Return the column after it."""
    steps, taps, channels = patches.shape
    for step in range(steps):
        for tap in range(taps):
            row = rows[step, first + tap * channels :]
            for channel in range(channels):
                row[channel] = patches[step, tap, channel]
    return first + int(taps * channels)


_rescale = compiled(rescale)


@compiled
def _requantise(
    sums: Reals, biases: Indices, multipliers: Indices, zero: int, low: int, high: int
) -> Indices:
    outputs = np.empty(sums.shape, np.int64)
    for step in range(len(sums)):
        for channel in range(sums.shape[1]):
            total = np.int64(sums[step, channel]) + biases[channel]
            scaled = int(_rescale(total, multipliers[channel])) + zero
            outputs[step, channel] = min(max(scaled, low), high)
    return outputs


@dataclass(frozen=True, eq=False)
class Average(Layer):
    multiplier: int

    def _mean(self, sums: Indices, counts: Indices | int) -> Indices:
        """`sums` are counted up from the lowest int8. The mean of nothing is zero."""
        zero = self.inputs[0].tensor.quantisation.zero - LOWEST
        means = (sums << MEAN_BITS) // np.maximum(counts, 1) - (zero << MEAN_BITS)
        return saturate(
            rescale(means * (counts > 0), self.multiplier) + self.output.quantisation.zero
        )


class Mean(Average):
    """Over all steps."""

    def apply(self, *patches: Indices) -> Indices:
        (steps,) = patches
        return self._mean((steps - LOWEST).sum(axis=0), len(steps))


class MaskedMean(Average):
    """A moving mean of the steps at which a mask is set."""

    def apply(self, *patches: Indices) -> Indices:
        values, mask = patches
        used = mask > self.inputs[1].tensor.quantisation.zero
        return self._mean(((values - LOWEST) * used).sum(axis=1), used.sum(axis=1))


class Maximum(Layer):
    """Over all steps."""

    def apply(self, *patches: Indices) -> Indices:
        highest: Indices = patches[0].max(axis=0)
        return highest


@dataclass(frozen=True, eq=False)
class Blend(Layer):
    """Moves a memory towards the second half of a drive, as far as its first half says."""

    shut: int  # the gate that leaves the memory as it is
    multiplier: int

    def apply(self, *patches: Indices) -> Indices:
        memory, drive = (each[:, 0] for each in patches)
        gate, news = drive[:, : self.output.channels], drive[:, self.output.channels :]
        return saturate(memory + rescale((gate - self.shut) * (news - memory), self.multiplier))
