"""The modality protocol, whose defaults serve any signal."""

import re
from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np

from subnyq.arrays import Floats
from subnyq.io.limits import HIGHEST_RATE_HZ

STEADY_SHARE = 0.9
"""A segment in which so many samples repeat the last holds flags or pulses, and no signal."""


class Expected(Protocol):
    """What a model says of the signals that it takes."""

    @property
    def flat_below(self) -> float: ...

    @property
    def swing(self) -> tuple[float, float] | None: ...

    @property
    def gravity(self) -> bool: ...


class UnitFault(NamedTuple):
    """Values that can't be in the unit in which they were read."""

    evidence: str
    remedy: str  # for when no other unit fits
    factors: tuple[float, float] | None = None  # the range of those that would put them right


class Modality:
    """Signals come as segments of a few seconds, shaped (segments, samples, channels)."""

    name = "other"

    fastest_hz = HIGHEST_RATE_HZ
    """The highest rate of any such sensor that is worn."""

    is_rivalled = False
    """Whether it can be mistaken for the other modalities of which this is true."""

    def __repr__(self) -> str:
        return f"<Modality {self.name}>"

    def matches(self, name: str, unit: str) -> bool:
        return False

    def canonical(self, name: str) -> str:
        """Return one spelling for all the names of a channel."""
        return re.sub(r"[\W_]", "", name.casefold())

    def quality(self, segments: Floats, rate_hz: float, flat_below: float) -> Floats:
        """Rate each segment from 0, for a dead sensor, to 1."""
        steady = (segments[:, 1:] == segments[:, :-1]).mean(axis=(1, 2)) > STEADY_SHARE
        live: Floats = ((swings(segments) > flat_below) & ~steady).astype(np.float32)
        return live

    def check_unit(
        self, signals: Mapping[Modality, Floats], rate_hz: float, unit: str, expected: Expected
    ) -> UnitFault | None:
        """Judge this modality's live segments. The others' cover the same times."""
        sizes = swings(signals[self])
        return swing_fault(sizes[sizes > expected.flat_below], unit, expected)

    def units_per_centimetre(self, swing: float) -> float:
        """Return the gain at which a strip is drawn."""
        return float(10 ** np.ceil(np.log10(swing / 6))) if swing else 1.0


def swings(segments: Floats) -> Floats:
    """Return each segment's largest peak-to-peak size, or NaN if it has an invalid sample."""
    sizes: Floats = np.ptp(segments, axis=1).max(axis=1)
    return sizes


def swing_fault(sizes: Floats, unit: str, expected: Expected) -> UnitFault | None:
    if not expected.swing or not len(sizes):
        return None
    size, (least, most) = float(np.median(sizes)), expected.swing
    if least <= size <= most:
        return None
    return UnitFault(
        f"the signal swings by {size:.3g} {unit}, and the model takes {least:g} to {most:g}",
        f"Convert the values to {unit}",
        (least / size, most / size),
    )
