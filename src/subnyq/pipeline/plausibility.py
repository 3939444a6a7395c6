"""Refuses a signal whose size shows that its unit is wrong, and names the unit that fits."""

import numpy as np

from subnyq.arrays import Floats
from subnyq.errors import SubnyqError
from subnyq.io.modalities import Modality, UnitFault
from subnyq.io.modalities.base import swings
from subnyq.io.units import find_unit
from subnyq.pipeline.feed import Feed
from subnyq.pipeline.settings import Signal

MOST_SEGMENTS = 256
OPENING_WINDOWS = 16


class Plausibility:
    """Judges an even sample of the whole signal, so a bad stretch is no cause to refuse."""

    def __init__(self, signal: Signal, feed: Feed) -> None:
        self._signal, self._feed = signal, feed
        self._length = max(8, round(2 * signal.window_s * feed.rate_hz))
        self._segments = np.empty((0, self._length, len(feed.slots)), np.float32)
        self._rest = self._segments.reshape(0, len(feed.slots))
        self._stride, self._skip = 1, 0

    def __len__(self) -> int:
        return len(self._segments)

    def watch(self, block: Floats) -> None:
        """Take the next (samples, channels) of the feed."""
        if not (self._signal.swing or self._signal.gravity):
            return
        block = np.concatenate([self._rest, block]) if len(self._rest) else block
        count = len(block) // self._length
        whole, self._rest = np.split(block, [count * self._length])
        segments = whole.reshape(count, self._length, block.shape[1])
        # Thinning comes first, for speed, and keeps whatever a mostly dead block has.
        moves = segments[:, 0] != segments[:, self._length // 3]
        moves |= segments[:, 0] != segments[:, self._length // 2]
        live = np.flatnonzero((moves & np.isfinite(segments[:, 0])).any(axis=1))
        while len(self._segments) + len(live) // self._stride > MOST_SEGMENTS:
            self._segments, self._stride = self._segments[::2], 2 * self._stride
        chosen = segments[live[self._skip :: self._stride]]
        self._segments = np.concatenate([self._segments, chosen])
        self._skip = (self._skip - len(live)) % self._stride

    def check(self) -> None:
        segments = self._segments
        if not len(segments) and 2 * len(self._rest) >= self._length:
            segments = self._rest[None]
        modalities = [self._signal.modalities[slot] for slot in self._feed.slots]
        signals = {
            each: segments[..., [other is each for other in modalities]] for each in modalities
        }
        if not any((swings(own) > 0).any() for own in signals.values()):
            return
        standard = list(self._signal.channels.values())
        stored: dict[Modality, str] = {}
        faults: dict[Modality, UnitFault] = {}
        for modality in signals:
            at = modalities.index(modality)
            unit = standard[self._feed.slots[at]]
            stored[modality] = self._feed.stored_units[at] if self._feed.stored_units else unit
            if fault := modality.check_unit(signals, self._feed.rate_hz, unit, self._signal):
                faults[modality] = fault
        self._refuse(faults, stored)

    def _refuse(self, faults: dict[Modality, UnitFault], stored: dict[Modality, str]) -> None:
        """Advise one `--unit` that puts every sensor right, or none."""
        better = {
            modality: fault.factors and find_unit(stored[modality], *fault.factors)
            for modality, fault in faults.items()
        }
        for modality, fault in faults.items():
            if not better[modality] and fault.remedy:
                raise SubnyqError(f"{fault.evidence}, read as {stored[modality]}.\n{fault.remedy}")
        for modality, fault in faults.items():
            if unit := better[modality]:
                units = ",".join(better.get(each) or stored[each] for each in stored)
                remedy = f"pass --unit {units}" if self._feed.stored_units else "convert them"
                raise SubnyqError(
                    f"{fault.evidence}, so its unit can't be {stored[modality]}.\nThe values are "
                    f"likely in {unit}: {remedy}. Raw counts must be converted first."
                )


class OpeningCheck:
    """Judges a live signal once, when it has come on. A caller who catches the error can go on."""

    def __init__(self, signal: Signal, feed: Feed) -> None:
        self.is_open = bool(signal.swing or signal.gravity)
        self._plausibility = Plausibility(signal, feed)

    def watch(self, block: Floats) -> None:
        self._plausibility.watch(block)
        if 2 * len(self._plausibility) >= OPENING_WINDOWS:
            self.is_open = False
            self._plausibility.check()
