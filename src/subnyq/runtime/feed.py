"""Matches the channels of a recording, or of live samples, to those of a model."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from subnyq.arrays import Floats
from subnyq.errors import SubnyqError
from subnyq.io import Recording, choose_lead
from subnyq.stages.settings import Signal


@dataclass(frozen=True)
class Feed:
    """The samples that a node is given."""

    rate_hz: float
    slots: tuple[int, ...]  # for each column, its place among the model's channels
    width: int
    lead: str = ""

    @classmethod
    def live(cls, signal: Signal, rate_hz: float | None = None) -> "Feed":
        width = len(signal.channels)
        return cls(signal.rate_hz if rate_hz is None else rate_hz, tuple(range(width)), width)

    @property
    def mask(self) -> int:
        return sum(1 << slot for slot in self.slots)

    def check(self, samples: ArrayLike) -> Floats:
        # A copy, since callers reuse their buffers.
        block = np.array(samples, np.float32, order="C", ndmin=1)
        if block.ndim == 1 and (len(self.slots) == 1 or not len(block)):
            block = block.reshape(-1, len(self.slots))
        if block.shape[1:] != (len(self.slots),):
            raise SubnyqError(
                f"samples of shape {block.shape} were pushed; "
                f"the shape must be (samples, {len(self.slots)})"
            )
        return block

    def widen(self, block: Floats) -> Floats:
        """Return (samples, width), with zeros for the channels that are absent."""
        if self.slots == tuple(range(self.width)):
            return block
        wide = np.zeros((len(block), self.width), np.float32)
        wide[:, self.slots] = block
        return wide


def connect(recording: Recording, signal: Signal) -> tuple[list[int], Feed]:
    """Return the recording's channels that the model reads, and their feed at its rate."""
    source = recording.path or recording.name
    index = choose_lead(recording, signal.leads)
    channel, (unit,) = recording.channels[index], signal.channels.values()
    if channel.unit != unit:
        raise SubnyqError(
            f"{source}: channel {channel.name} is in {channel.unit or 'no stated unit'}, and the "
            f"model takes {unit}; pick another with --channel, or give its unit with --unit"
        )
    return [index], Feed(signal.rate_hz, (0,), 1, channel.name)
