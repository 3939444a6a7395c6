"""The five int8 layers, on arrays of (steps, channels)."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from subnyq.arrays import Doubles, Indices
from subnyq.integer.arithmetic import LOWEST, Quantisation, rescale, saturate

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
    def _matrix(self) -> Doubles:
        return self.weights.T.astype(np.float64)  # exact for 32-bit sums, and far quicker

    def apply(self, *patches: Indices) -> Indices:
        rows = np.concatenate([each.reshape(len(each), -1) for each in patches], 1, dtype=float)
        sums = (rows @ self._matrix).astype(np.int64) + self.biases
        scaled = rescale(sums, self.multipliers) + self.output.quantisation.zero
        return saturate(scaled, self.low, self.high)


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
