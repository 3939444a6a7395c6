"""A sensor's rows as evenly spaced samples, and telling apart sensors that share a table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from subnyq.arrays import Flags, Floats
from subnyq.io.text.spool import Spool
from subnyq.io.text.timing.sampling_search import GAP_S, GAP_STEPS
from subnyq.io.text.timing.timebase import Timebase

_FEWEST_ROWS = 8  # A column with fewer values marks events, and has no rate of its own.


@dataclass(frozen=True)
class SensorRows:
    """Some of a table's signals, by their places among them, that were sampled together."""

    signals: list[int]
    values: Spool[np.float32]
    timebase: Timebase

    @property
    def last_s(self) -> float:
        return self.timebase.first_s + (self.timebase.length - 1) / self.timebase.rate_hz

    def read(self, first: int, stop: int) -> Floats:
        """Samples counted from the first row's, NaN in gaps."""
        timebase = self.timebase
        if not timebase.knots:
            return self._slots(first, stop)
        # Rounded, so that a row on the grid is taken as it is, whatever its neighbours hold.
        slots = timebase.slots_at(timebase.first_s + np.arange(first, stop) / timebase.rate_hz)
        slots = slots.round(3)
        below, above = np.floor(slots).astype(np.int64), np.ceil(slots).astype(np.int64)
        rows = self._slots(below[0], above[-1] + 1)
        low, high = rows[below - below[0]], rows[above - below[0]]
        return np.asarray(low + (high - low) * (slots - below)[:, None], np.float32)

    def _slots(self, first: int, stop: int) -> Floats:
        rows, slots = self.timebase.rows, self.timebase.slots
        low = int(np.searchsorted(slots, first, "right")) - 1
        high = min(int(np.searchsorted(slots, stop)), len(slots) - 1)
        # The rows of each stretch that lie between `first` and `stop`.
        shifts = slots[low:high] - rows[low:high]
        ends = rows[low + 1 : high + 1]
        starts, stops = (np.clip(slot - shifts, rows[low:high], ends) for slot in (first, stop))
        values = self.values.read(int(starts[0]), int(stops[-1]))
        if len(values) == stop - first:
            return values
        samples = np.full((stop - first, len(self.signals)), np.nan, np.float32)
        samples[np.arange(starts[0], stops[-1]) + np.repeat(shifts, stops - starts) - first] = (
            values
        )
        return samples


class AlignedTrack:
    """A track on a time axis from `origin_s` to `end_s`, which may lie beyond its rows.

    The nearest row holds over what is too short to be a gap, since a device's sensors never start
    and stop at quite the same time.
    """

    def __init__(self, track: SensorRows, origin_s: float, end_s: float) -> None:
        self._track = track
        self.rate_hz = rate_hz = track.timebase.rate_hz
        self._count = track.timebase.length
        self._lead = round((track.timebase.first_s - origin_s) * rate_hz)
        self.length = self._lead + self._count
        held_s = max(GAP_S, GAP_STEPS / rate_hz)
        self._first = 0 if track.timebase.first_s - origin_s <= held_s else self._lead
        self._stop = math.inf if end_s - track.last_s <= held_s else self.length

    def read(self, first: int, stop: int) -> Floats:
        low, high = max(first, self._first), int(min(stop, self._stop))
        if self._lead <= first < stop <= self.length:
            return self._track.read(first - self._lead, stop - self._lead)
        samples = np.full((stop - first, len(self._track.signals)), np.nan, np.float32)
        if low < high:
            wanted = np.clip(np.arange(low, high) - self._lead, 0, self._count - 1)
            found = self._track.read(wanted[0], wanted[-1] + 1)
            samples[low - first : high - first] = found[wanted - wanted[0]]
        return samples


def find_turns(values: Spool[np.float32], sensors: Sequence[str]) -> list[list[int]]:
    """The columns that share their rows. `sensors` names the sensor of each column.

    Where two sensors take turns or differ in rate, the rarer misses a third of the rows or more.
    Otherwise all columns are one group, and their empty cells are invalid samples.
    """
    everything = list(range(len(sensors)))
    groups = [
        [each for each in everything if sensors[each] == name] for name in dict.fromkeys(sensors)
    ]
    if len(groups) == 1:
        return [everything]
    # Sensors that fill the same rows have the same count and the same sum of row numbers.
    counts, checksums = np.zeros((2, len(groups)), np.int64)
    used = 0
    for block in values.blocks():
        filled = np.array([_fills(block, group) for group in groups])
        counts += filled.sum(axis=1)
        checksums += filled @ np.arange(len(block))
        used += int(np.count_nonzero(filled.any(axis=0)))
    sampled = counts >= _FEWEST_ROWS
    if not np.any(sampled & (counts <= 0.7 * used)):
        return [everything]
    turns: dict[tuple[int, int], list[int]] = {}
    for index, group in enumerate(groups):
        like = index if sampled[index] else int(counts.argmax())
        turns.setdefault((counts[like], checksums[like]), []).extend(group)
    return list(turns.values())


def take_turn(
    stamps: Spool[np.float64], values: Spool[np.float32], columns: list[int]
) -> tuple[Spool[np.float64], Spool[np.float32]]:
    """The stamps and values of the rows that `columns` fill."""
    own_stamps, own_values = Spool(np.float64), Spool(np.float32, len(columns))
    for times, block in zip(stamps.blocks(), values.blocks(), strict=True):
        own = _fills(block, columns)
        own_stamps.append(times[own])
        own_values.append(block[own][:, columns])
    return own_stamps, own_values


def _fills(block: Floats, columns: list[int]) -> Flags:
    return np.asarray(np.logical_or.reduce([np.isfinite(block[:, each]) for each in columns]))
