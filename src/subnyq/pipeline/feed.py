"""Matches the channels of a recording, or of live samples, to those of a model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from subnyq.arrays import Floats
from subnyq.errors import SubnyqError
from subnyq.io import Channel, Recording
from subnyq.io.leads import first_live, rank_leads
from subnyq.io.limits import too_fast
from subnyq.io.units import is_known_unit
from subnyq.pipeline.settings import Signal


@dataclass(frozen=True)
class Feed:
    """The samples that a node is given."""

    rate_hz: float
    slots: tuple[int, ...]  # for each column, its place among the model's channels
    width: int
    lead: str = ""
    stored_units: tuple[str, ...] = ()  # of each column in its file, if it comes from one
    notes: tuple[str, ...] = ()

    @classmethod
    def live(
        cls, signal: Signal, rate_hz: float | None = None, channels: Sequence[str] | None = None
    ) -> Feed:
        names = list(signal.channels)
        given = list(channels or names)
        required = [name for name in names if name not in signal.optional]
        if not set(required) <= set(given) <= set(names) or len(set(given)) < len(given):
            raise SubnyqError(
                f"the channels are {', '.join(given)}; the model takes {', '.join(names)}, "
                f"and needs {', '.join(required)}"
            )
        slots = tuple(map(names.index, given))
        rate_hz = signal.rate_hz if rate_hz is None else rate_hz
        for slot in slots:
            _check_rate(rate_hz, signal, slot, "the live signal")
        return cls(rate_hz, slots, len(names))

    @property
    def mask(self) -> int:
        return sum(1 << slot for slot in self.slots)

    def check(self, samples: ArrayLike) -> Floats:
        # A copy, since callers reuse their buffers.
        try:
            block = np.array(samples, np.float32, order="C", ndmin=1)
        except (TypeError, ValueError) as error:
            raise SubnyqError(f"the samples pushed are no array of numbers: {error}") from error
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
        if len(self.slots) == self.width and sorted(self.slots) == list(self.slots):
            return block
        wide = np.zeros((len(block), self.width), np.float32)
        wide[:, self.slots] = block
        return wide


def _check_rate(rate_hz: float, signal: Signal, slot: int, origin: str) -> None:
    # A recipe for machines may read an accelerometer faster than any that is worn.
    fastest_hz = max(signal.modalities[slot].fastest_hz, 32 * signal.rate_hz)
    if rate_hz > fastest_hz:
        raise too_fast(list(signal.channels)[slot], rate_hz, fastest_hz, origin)
    if rate_hz < signal.slowest_hz * 0.99:
        raise SubnyqError(
            f"{origin}: has {rate_hz:.4g} samples a second, and the model needs at least "
            f"{signal.slowest_hz:g}; record faster, check the time column's unit, or pass --rate"
        )


def connect(recording: Recording, signal: Signal) -> tuple[list[int], Feed]:
    """Return the recording's channels that the model reads, and their feed at its rate."""
    names = list(signal.channels)
    notes: tuple[str, ...] = ()
    if len(names) == 1:
        wanted = Channel(names[0], signal.channels[names[0]], signal.rate_hz)
        ranked = rank_leads(recording, signal.leads, wanted)
        found = {0: first_live(recording, ranked, wanted, signal.flat_below)}
        if found[0] != ranked[0]:
            dead, live = (f"{at} ({recording.channels[at].name})" for at in (ranked[0], found[0]))
            notes = (f"channel {dead} is dead or noise for longer, so {live} was read",)
    else:
        present = [channel.name.casefold() for channel in recording.channels]
        found = {
            slot: present.index(name.casefold())
            for slot, name in enumerate(names)
            if name.casefold() in present
        }
    absent = [name for slot, name in enumerate(names) if slot not in found]
    if lacking := [name for name in absent if name not in signal.optional]:
        raise SubnyqError(
            f"{recording.origin}: has {', '.join(each.name for each in recording.channels)}, and "
            f"lacks {', '.join(lacking)}.\nName its columns with --channel, or, if they are in "
            "another file, put each recording's files in a folder of their own"
        )
    for slot, index in found.items():
        channel, unit = recording.channels[index], signal.channels[names[slot]]
        _check_rate(channel.rate_hz, signal, slot, recording.origin)
        if channel.unit != unit:
            # A known unit is of another quantity, and renaming it would convert nothing.
            remedy = "" if is_known_unit(channel.unit) else ", or state its true unit with --unit"
            raise SubnyqError(
                f"{recording.origin}: channel {channel.name} is in "
                f"{channel.unit or 'no stated unit'}, and the model takes {unit}; "
                f"pick another with --channel{remedy}"
            )
    chosen = list(found.values())
    lead = recording.channels[found[0]].name if len(names) == 1 else ""
    stored = tuple(recording.stored_units[index] for index in chosen) if recording.path else ()
    return chosen, Feed(signal.rate_hz, tuple(found), len(names), lead, stored, notes)
