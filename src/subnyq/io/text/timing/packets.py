"""Grouping rows into packets: rows that one stamp locates together."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from subnyq.arrays import Doubles, Flags, Indices

CRYSTAL_TOLERANCE = 2e-4
SAME_RATE = 0.002  # Rates that differ by a smaller share are one.
_LONGEST_PACKET_S = 5
_FASTEST_STEP_S = 1e-4  # Rows that follow faster were written in a burst, or sampled at 10 kHz.
_SLOWEST_BURST_STEP_S = 1.5e-3  # Rows that follow steadily and slower than this were sampled so.
_FEWEST_BURSTS = 4
_BURST_STEP = 0.4  # of the mean step: rows that follow faster may be a burst
_BURST_ROWS = 0.4  # the share of steps that are so fast, if there are bursts
_BURST_DUTY = 0.15  # Rows that take less of the time were not sampled so.
_LIKE_WAIT = 0.3  # Waits for a burst that differ by a smaller share are alike.
_SAME_STAMP = 0.05  # of the usual step
_EVEN_STEPS = (0.7, 3)  # times the usual one
_COMMON_SIZE = 0.1  # as frequent as the usual one
_MOST_SEAMS = 0.4  # of all steps
_SHORT_SEAMS = 0.15  # of all seams, since loss makes only long ones
_WHOLE_PACKETS = 0.8  # of the runs between seams
_TICK_ERROR = 0.03
_COMMON_RATES_HZ = (
    20,
    25,
    32,
    50,
    51.2,
    64,
    100,
    125,
    128,
    130,
    200,
    250,
    256,
    360,
    500,
    512,
    1000,
)


@dataclass(frozen=True)
class Packets:
    """Packet k begins at row `starts[k]`, and row `anchors[k]` was stamped `times[k]`.

    Where every row has a stamp of its own, every row is a packet. `tick_s` is what the stamps
    were rounded to.
    """

    starts: Indices
    anchors: Indices
    times: Doubles
    sizes: Indices
    tick_s: float

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, kept: slice | Flags) -> Packets:
        return Packets(
            self.starts[kept], self.anchors[kept], self.times[kept], self.sizes[kept], self.tick_s
        )

    @cached_property
    def steps(self) -> Doubles:
        return np.diff(self.times)

    @cached_property
    def strides(self) -> Indices:
        """The rows from each anchor to the next."""
        return np.diff(self.anchors)

    def excess(self, period_s: float) -> Doubles:
        """How much longer each step is than its rows took to sample."""
        return self.steps - self.strides * period_s

    @cached_property
    def usual_size(self) -> int:
        return int(np.bincount(self.sizes).argmax())

    @cached_property
    def payload_rows(self) -> int:
        """The rows that come or are lost together: what divides all the common sizes."""
        return self.size_dividing(_COMMON_SIZE)

    def size_dividing(self, share: float) -> int:
        """What divides all the sizes that come at least `share` as often as the usual one."""
        counts = np.bincount(self.sizes)
        return math.gcd(*np.flatnonzero((counts >= share * counts.max()) & (counts > 1))) or 1


def is_common(period_s: float) -> bool:
    """Whether many devices sample so. It settles only what stamps leave in doubt."""
    return bool(np.isclose(1 / period_s, _COMMON_RATES_HZ, rtol=SAME_RATE).any())


def find_packets(stamps: Doubles, printed_s: float) -> Packets:
    """`stamps` are NaN where a row has none. `printed_s` is the last digit that was written."""
    stamped = np.isfinite(stamps)
    rows = np.arange(len(stamps)) if stamped.all() else np.flatnonzero(stamped)
    times = stamps if len(rows) == len(stamps) else stamps[rows]
    tick_s = _tick(times)
    opens = _opens_packet(np.diff(times), tick_s)
    if opens.all():
        sizes = np.diff(rows, append=len(stamps))
        return Packets(rows, rows, times, sizes, min(tick_s, printed_s))
    firsts = np.r_[0, np.flatnonzero(opens) + 1]
    lasts = np.r_[firsts[1:], len(times)] - 1
    sizes = np.diff(rows[firsts], append=len(stamps))
    by_first = Packets(rows[firsts], rows[firsts], times[firsts], sizes, tick_s)
    by_last = replace(by_first, anchors=rows[lasts], times=times[lasts])
    if len(firsts) < 3:
        return by_first
    if _is_stamped_last(by_first, by_last):
        packets = by_last[: -1 if sizes[-1] < by_last.usual_size else None]
    else:
        packets = _join_cut_packets(by_first)
    if packets.payload_rows == packets.usual_size and np.mean(sizes > packets.payload_rows) < 0.02:
        # As many rows in every tick were stamped one by one, and so are placed to a row.
        ticking = np.mean(np.abs(packets.steps - tick_s) < 0.01 * tick_s)
        if ticking and ticking > (0.3 if is_common(tick_s / packets.payload_rows) else 0.9):
            tick_s /= packets.payload_rows
        return replace(packets, tick_s=min(tick_s, printed_s))
    return packets


def _tick(times: Doubles) -> float:
    elapsed = times[:: len(times) // 1000 | 1] - times[:1]
    for tick_s in (60.0, *(10.0**-digits for digits in range(6))):
        if np.all(np.abs(elapsed / tick_s - np.round(elapsed / tick_s)) < _TICK_ERROR):
            whole = (times[:2000] - times[:1]) / tick_s
            if np.all(np.abs(whole - whole.round()) * tick_s < 1e-6):
                return tick_s
    return 0.0


def _opens_packet(steps: Doubles, tick_s: float) -> Flags:
    """Whether each step leads to a new packet."""
    if not len(steps):
        return np.empty(0, bool)
    usual_s = float(np.median(steps[:: len(steps) // 4096 | 1]))
    shortest_s, longest_s = np.multiply(_EVEN_STEPS, usual_s)
    if steps.min() > shortest_s > _FASTEST_STEP_S and steps.max() < longest_s:
        return np.ones(len(steps), bool)
    moves = steps[steps > 10 * _FASTEST_STEP_S]
    longest_s = max(_LONGEST_PACKET_S, 2 * np.median(moves) if len(moves) else 0, steps.min())
    mean_s = float(np.mean(steps, where=steps <= longest_s))
    if np.mean(steps < _BURST_STEP * mean_s) > _BURST_ROWS:
        pauses = steps > max(_BURST_STEP * mean_s, np.median(steps[steps >= 0.999 * mean_s]) / 4)
        if usual_s <= 0 or _are_bursts(steps, pauses, usual_s / mean_s):
            return np.asarray(pauses)
    # Apps count a packet's stamps from its arrival, so only the steps between packets vary.
    seams = np.abs(steps - usual_s) > min(1.5 * tick_s, 0.6 * usual_s) + 0.01 * usual_s
    if 0 < seams.mean() < _MOST_SEAMS and np.mean(steps[seams] < usual_s) > _SHORT_SEAMS:
        sizes = np.diff(np.flatnonzero(seams))
        size = np.bincount(sizes, minlength=1).argmax()
        if size > 2 and len(sizes) > 2 and np.mean(sizes % size == 0) > _WHOLE_PACKETS:
            return np.asarray(seams)
    return np.abs(steps) > _SAME_STAMP * usual_s


def _are_bursts(steps: Doubles, pauses: Flags, duty: float) -> bool:
    """Whether rows were stamped as they arrived, and not sampled fast with much of them lost."""
    ends = np.flatnonzero(pauses)
    if len(ends) < _FEWEST_BURSTS:
        return bool(np.mean(steps[~pauses] == 0) > 0.3)
    inner = steps[~pauses]
    if inner.min() > 0.45 * inner.mean() and inner.mean() > _SLOWEST_BURST_STEP_S:
        return False
    waits = steps[ends[1:]] / np.diff(ends)
    alike = np.abs(waits / np.median(waits) - 1) < _LIKE_WAIT
    return duty < _BURST_DUTY or bool(alike.mean() > 0.55)


def _is_stamped_last(by_first: Packets, by_last: Packets) -> bool:
    """Sizes that vary tell which sample a stamp belongs to. Else a burst has just arrived."""
    if np.median(by_last.times - by_first.times) > 0:
        return _misfit(by_last) <= 1.5 * _misfit(by_first)
    # Rows that share a clock's tick were all sampled after it.
    is_tick = np.quantile(by_first.steps, 0.6) < 1.01 * by_first.tick_s
    return not is_tick and _misfit(by_last) < 0.7 * _misfit(by_first) - 0.1 / len(by_first)


def _misfit(packets: Packets) -> float:
    """How far the time between anchors is from following the rows between them."""
    periods = packets.steps / packets.strides
    usual_s = abs(np.quantile(periods, 0.25)) or 1.0
    return float(np.minimum(np.abs(periods / usual_s - 1), 0.25).mean())


def _join_cut_packets(packets: Packets) -> Packets:
    """A second that began in a gap, or before the file did, belongs with the one after it."""
    sizes, steps = packets.sizes, packets.steps
    full = np.quantile(sizes, 0.75)
    short = sizes < full - 1
    near = steps < 1.5 * np.median(steps)
    cut = np.zeros(len(packets), bool)
    cut[0] = sizes[0] < full and near[0]
    if np.mean(np.abs(sizes - full) <= 1) > 0.5 and np.median(steps) < 1.5 * packets.tick_s:
        cut[1:-1] = (sizes[1:-1] < full) & near[1:] & ~short[2:] & (short[:-2] | ~near[:-1])
        cut[1:] &= ~cut[:-1]
    starts, sizes = packets.starts.copy(), sizes.copy()
    starts[1:][cut[:-1]] = starts[cut]
    sizes[1:][cut[:-1]] += sizes[cut]
    return replace(packets, starts=starts, sizes=sizes)[~cut]
