"""Telling lost samples from jitter: a loss delays every later stamp, and jitter only its own."""

import math
from dataclasses import dataclass

import numpy as np

from subnyq.arrays import Doubles, Flags, Indices
from subnyq.io.text.timing.packets import Packets

AVERAGED_PACKETS = 64  # packets that are averaged, at most
_CATCH_UP = 128  # packets within which a link that stalled is on time again
_SIGMAS = 6  # by which a rise must stand out
_WHOLE_SIGMAS = 4  # within which a rise is a whole number of packets
_AVERAGED_SIGMAS = 16  # Packets are averaged until one that is lost stands out by this many.
_LEAST_EXCESS = 0.45  # of a period: if no step is longer by this, nothing was lost
_LEAST_RISE = 0.1  # of a period: smaller ones aren't weighed
_SURE_RISE = 0.75  # of a payload's time: no rounding explains more
_WIDEST_JITTER = 0.7  # of a packet's time: with more, no single step shows a loss
_PHASE_POWER = 30  # times the noise, that averaging the phases must reach


@dataclass(frozen=True)
class Gaps:
    """`seconds` are missing before each of `packets`. They are whole packets if `counted`."""

    packets: Indices
    seconds: Doubles
    counted: Flags

    def __len__(self) -> int:
        return len(self.packets)

    def __getitem__(self, kept: Flags) -> Gaps:
        return Gaps(self.packets[kept], self.seconds[kept], self.counted[kept])


NO_GAPS = Gaps(np.empty(0, np.int64), np.empty(0), np.empty(0, bool))


def gaps_by_level(
    packets: Packets,
    period_s: float,
    jitter_s: float = 0,
    wander_s: float = 0,
    sigmas: float = _SIGMAS,
) -> Gaps:
    """The lasting rises in the stamps' delay that neither `jitter_s` nor `wander_s` explains.

    It copes with any jitter and any packets, as long as losses are far enough apart to average.
    """
    excess = packets.excess(period_s)
    if excess.max() < _LEAST_EXCESS * period_s:
        return NO_GAPS
    delay = np.r_[0, np.cumsum(excess)]
    floor = _least_ahead(delay)
    found = np.flatnonzero(np.diff(floor) > _LEAST_RISE * period_s) + 1
    payload_rows = np.gcd(
        np.gcd(packets.sizes[found - 1], packets.sizes[found]), packets.payload_rows
    )
    payload_s = payload_rows * period_s
    rounding_s = np.minimum(packets.tick_s, payload_s)
    least_s = np.minimum(0.5 * payload_s + 0.52 * rounding_s, _SURE_RISE * payload_s)

    # Loss never shortens a step, so the short steps show what jitter alone can do.
    early = np.minimum(excess, 0)
    unbroken = int(np.count_nonzero(excess < 0.5 * packets.payload_rows * period_s)) or 1
    jitter_s = max(jitter_s, float(np.sqrt(early @ early / unbroken)))
    widest_s = -early.min() * (1.2 + 10 / unbroken)
    plain = (excess[found - 1] > np.maximum(widest_s, least_s)) & (
        widest_s < _WIDEST_JITTER * packets.usual_size * period_s
    )
    spans = np.clip((_AVERAGED_SIGMAS * jitter_s / payload_s) ** 2, 1, AVERAGED_PACKETS).astype(
        np.int64
    )
    sums = np.r_[0, np.cumsum(delay)]

    kept = np.arange(len(found))
    while True:
        at = found[kept]
        lengths = np.diff(at, prepend=0, append=len(delay))
        before, after = np.minimum(lengths[:-1], spans[kept]), np.minimum(lengths[1:], spans[kept])
        rise = (sums[at + after] - sums[at]) / after - (sums[at] - sums[at - before]) / before
        rise = np.minimum(rise, floor[at] - floor[at - before] + 2 * jitter_s * plain[kept])
        spread = np.sqrt(1 / before + 1 / after)
        chance_s = np.maximum(sigmas * jitter_s * spread, wander_s)
        chance_s[plain[kept]] = np.minimum(chance_s[plain[kept]], -early.min())
        doubtful = rise <= np.maximum(least_s[kept], chance_s)
        if not doubtful.any():
            break
        # Dropping a candidate lengthens the averages of its neighbours, so the weakest go first.
        strength = np.r_[np.inf, np.where(doubtful, rise / spread, np.inf), np.inf]
        strength[1:-1:2] -= 1e-3 * period_s  # Breaks ties.
        weakest = (strength[1:-1] <= strength[:-2]) & (strength[1:-1] <= strength[2:])
        alone = np.minimum(lengths[:-1], lengths[1:]) >= spans[kept]
        kept = kept[~(doubtful & (weakest | alone))]

    whole_s = np.round(rise / payload_s[kept]) * payload_s[kept]
    allowed_s = _WHOLE_SIGMAS * jitter_s * spread + rounding_s[kept] + 0.01 * period_s
    counted = (np.abs(rise - whole_s) <= allowed_s) & (
        rise < AVERAGED_PACKETS * packets.usual_size * period_s
    )
    return Gaps(at, np.where(counted, whole_s, rise), counted)


def gaps_by_phase(packets: Packets, period_s: float) -> Gaps:
    """The places that stay empty when each packet takes the nearest one on a lattice.

    Whole packets leave the lattice's phase as it is, so any share of them may be lost, as long as
    the jitter stays within one.
    """
    from scipy.ndimage import uniform_filter1d

    payload_s = packets.payload_rows * period_s
    delay = np.r_[0, np.cumsum(packets.excess(period_s))] / payload_s
    phasors = np.exp(2j * np.pi * delay)
    coherence = np.abs(uniform_filter1d(phasors, AVERAGED_PACKETS, mode="constant")).mean()
    span = min(16 * AVERAGED_PACKETS, round(_PHASE_POWER / (coherence + 1e-3) ** 2))
    phase = np.unwrap(np.angle(uniform_filter1d(phasors, span, mode="constant"))) / (2 * np.pi)
    return _steps_up(delay - phase, payload_s)


def gaps_by_count(packets: Packets, period_s: float) -> Gaps:
    """Whatever the rows fall short of a period that is taken on trust."""
    payload_s = packets.payload_rows * period_s
    return _steps_up(np.r_[0, np.cumsum(packets.excess(period_s))] / payload_s, payload_s)


def lasting_losses(behind: Doubles) -> Doubles:
    """The packets lost so far, given how many each arrival is `behind`."""
    return np.maximum.accumulate(_least_ahead(behind))


def entropy(some: int, count: int) -> float:
    """The nats an item that it takes to say which `some` of `count` items are."""
    share = (some + 0.5) / (count + 1)
    return -share * math.log(share) - (1 - share) * math.log(1 - share)


def _steps_up(delay: Doubles, payload_s: float) -> Gaps:
    lost = np.diff(lasting_losses(delay.round()))
    at = np.flatnonzero(lost)
    return Gaps(at + 1, lost[at] * payload_s, lost[at] < AVERAGED_PACKETS)


def _least_ahead(delay: Doubles) -> Doubles:
    """No packet comes before it was sampled, so the least delay ahead is the one that lasts."""
    least = delay.copy()
    for doubling in range(_CATCH_UP.bit_length() - 1):
        reach = 1 << doubling
        least[:-reach] = np.minimum(least[:-reach], least[reach:])
    return least
