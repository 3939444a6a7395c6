"""Arrival times on a radio link, where each packet waits for the next connection event.

Such stamps keep the link's beat and not the sensor's, and an empty event looks like a lost packet.
But it comes at a steady pace, which shows as a line in the spectrum of the packets per event.
"""

import math
from itertools import pairwise

import numpy as np

from subnyq.arrays import Doubles, Indices
from subnyq.errors import SubnyqError
from subnyq.io.text.timing.losses import AVERAGED_PACKETS, Gaps, entropy, lasting_losses
from subnyq.io.text.timing.packets import CRYSTAL_TOLERANCE, SAME_RATE, Packets, is_common
from subnyq.io.text.timing.sampling import Sampling

_INTERVALS_S = (0.007, 0.16)
_BLUETOOTH_UNIT_S = 1.25e-3  # Its intervals are multiples of this.
_WHOLE_HZ = 0.1  # A rate this near a whole number may be the device's own.
_EXACT_S = 1e-4  # of jitter
_ROUNDED = 0.9  # A tick this share of the interval is the interval.
_SLOW_TICK_S = 0.1
_RARE = 0.01  # of the steps or sizes may be anything
_WEAKEST_LINE = 1 / 3  # of the strongest
_JITTER = 0.4  # of an interval
_LONGEST_STEP = 4  # Where packets are more events apart, the wait is mere jitter.
_FEWEST_EVENTS = 32
_GAP_EVENTS = 16  # More empty ones in a row would drown the line.
_PAUSE_EVENTS = 2048  # More can't be counted exactly.
_PADDING = 8  # of the spectrum
_LINES = 5
_LINE_POWER = 10  # times the spectrum's median
_PHASES = 256
_PHASE_MARGINS = (0.5, 4, 16)  # One packet that seems early would make all the others late.
_EVIDENCE = 10  # nats, and also this share of the cost:
_EVIDENCE_SHARE = 0.05


def fit_connection_events(packets: Packets, stated_s: float | None) -> Sampling | None:
    """None unless the stamps keep a beat other than the packets' own."""
    interval_s = _interval(packets.steps)
    if not interval_s:
        return None
    size = packets.size_dividing(_RARE)
    if size == 1 < packets.usual_size and packets.tick_s >= _SLOW_TICK_S:
        return None  # Gaps cut such ticks short, which says nothing of the pace.
    events = np.r_[0, np.cumsum(np.round(packets.steps / interval_s))].astype(np.int64)
    counts = -(-packets.sizes // size)
    pauses = np.flatnonzero(np.diff(events) > _PAUSE_EVENTS) + 1
    stretches = [slice(*each) for each in pairwise([0, *pauses, len(events)])]
    longest = max(stretches, key=lambda each: each.stop - each.start)
    known = events[longest] - events[longest.start], counts[longest]
    if len(known[0]) < _FEWEST_EVENTS:
        return None
    interval_s = float(np.polyfit(known[0], packets.times[longest], 1)[0])
    pace = _find_pace(*known, interval_s / size, stated_s)
    if not pace or (not stated_s and _is_steady_loss(packets, *known, pace, interval_s, size)):
        return None

    period_s = interval_s / size / pace
    lost = np.concatenate([_losses(events[each], counts[each], pace)[0] for each in stretches])
    lost[-1] *= lost[-1] > pace  # The file may end within an event.
    seconds = lost * size * period_s
    seconds[pauses] = packets.excess(period_s)[pauses - 1]
    at = np.flatnonzero(seconds)
    counted = (lost[at] < AVERAGED_PACKETS) & ~np.isin(at, pauses)
    return Sampling(packets, period_s, Gaps(at, seconds[at], counted), is_queued=True)


def _interval(steps: Doubles) -> float | None:
    """The longest interval that nearly all steps are multiples of."""
    if len(steps) < _FEWEST_EVENTS or steps.min() < 0:
        return None
    steps = steps[: 2 * _PAUSE_EVENTS]
    shortest_s = float(np.quantile(steps, 2 * _RARE, method="lower"))
    if not _INTERVALS_S[0] * (1 - _JITTER) < shortest_s < 2 * _INTERVALS_S[1]:
        return None
    shortest_s = float(
        np.median(steps[(shortest_s <= steps) & (steps < (1 + _JITTER) * shortest_s)])
    )
    for interval_s in shortest_s / np.arange(1, _LONGEST_STEP + 1):
        for reach in (_LONGEST_STEP, _GAP_EVENTS):
            near = steps[steps < (reach + 1) * interval_s]
            interval_s = near.sum() / np.round(near / interval_s).sum()
        off = np.abs(near / interval_s - np.round(near / interval_s))
        if np.quantile(off, 1 - _RARE) < _JITTER:
            return float(interval_s) if _INTERVALS_S[0] < interval_s < _INTERVALS_S[1] else None
    return None


def _paces(events: Indices, counts: Indices) -> list[float]:
    """The packets an event if none is lost, and by the spectrum, whose lines give a fraction."""
    arrived = np.bincount(events, counts).astype(float)
    in_gap = np.r_[False, np.repeat(np.diff(events) > _GAP_EVENTS, np.diff(events))] & (
        arrived == 0
    )
    arrived = np.where(in_gap, 0, arrived - arrived[~in_gap].mean())
    length = 1 << (_PADDING * len(arrived)).bit_length()
    power = np.abs(np.fft.rfft(arrived, length)) ** 2
    padded = np.r_[np.inf, power, 0]
    peaks = np.flatnonzero((power > padded[:-2]) & (power >= padded[2:]))
    least = max(_LINE_POWER * np.median(power), _WEAKEST_LINE * power.max())
    peaks = peaks[power[peaks] > least]
    # Harmonics may be as strong as the line itself, which is then the lowest.
    lines = {*peaks[np.argsort(-power[peaks])[:_LINES]], *peaks[:1]}
    usual = int(np.bincount(counts).argmax())
    mean = float(np.polyfit(events, np.cumsum(counts), 1)[0])
    return [mean] + [
        whole + fraction
        for line in lines
        for fraction in (line / length, 1 - line / length)
        for whole in (usual - 1, usual, usual + 1)
        if (1 - _EVIDENCE_SHARE) * mean < whole + fraction < counts.max()
    ]


def _find_pace(
    events: Indices, counts: Indices, unit_s: float, stated_s: float | None
) -> float | None:
    """The packets an event, or None if a whole number does as well. A pace of 1 has `unit_s`."""
    stated = unit_s / stated_s if stated_s else 0.0
    if stated and _is_whole(stated):
        return None
    paces = _paces(events, counts) + [stated] * bool(stated)
    # The stated rate wins unless there is evidence against it.
    favours = [_EVIDENCE * math.isclose(each, stated, rel_tol=SAME_RATE) for each in paces]
    best = int(np.argmin(np.array([_losses(events, counts, each)[1] for each in paces]) - favours))
    nearby = paces[best] + np.linspace(-1, 1, 2 * _PADDING + 1) / (_PADDING * events[-1])
    costs = np.array([_losses(events, counts, each)[1] for each in nearby])
    pace = float(np.median(nearby[costs == costs.min()]))
    whole_cost = min(
        _losses(events, counts, each)[1] for each in (max(1, math.floor(pace)), math.ceil(pace))
    )
    limit = (
        whole_cost + _EVIDENCE if favours[best] else (1 - _EVIDENCE_SHARE) * whole_cost - _EVIDENCE
    )
    return pace if costs.min() < limit and not _is_whole(pace) else None


def _is_whole(pace: float) -> bool:
    """Whether the link and the sensor keep one beat, so that all packets wait alike."""
    ratio = max(pace, 1 / pace)
    return abs(ratio - round(ratio)) < SAME_RATE


def _is_steady_loss(
    packets: Packets, events: Indices, counts: Indices, pace: float, interval_s: float, size: int
) -> bool:
    """Loss may keep a strict beat too. Then only the rates themselves, or the jitter, can tell."""
    whole = math.ceil(pace)
    slow_hz, fast_hz = pace * size / interval_s, whole * size / interval_s
    spacings = np.diff(events[_losses(events, counts, whole)[0] > 0])
    is_beat = len(spacings) and np.mean(spacings != np.median(spacings)) < _EVIDENCE_SHARE
    if not is_beat or not is_common(1 / fast_hz) or packets.tick_s > _ROUNDED * interval_s:
        return False
    off_s = np.abs((packets.steps + interval_s / 2) % interval_s - interval_s / 2)
    # A device's own stamps have no jitter, and wait for no radio.
    if not is_common(1 / slow_hz) or off_s.mean() < _EXACT_S:
        return True
    raise SubnyqError(
        f"its time stamps fit {fast_hz:.0f} Hz with packets lost at a steady beat, and "
        f"{slow_hz:.0f} Hz with packets that waited for the radio. Pass --rate with the device's "
        "samples a second."
    )


def is_link_rate(fit: Sampling) -> bool:
    """Whether a reading with gaps has an odd rate that only a Bluetooth link's beat explains."""
    rate_hz, packets = 1 / fit.period_s, fit.packets
    if is_common(fit.period_s) or abs(rate_hz - round(rate_hz)) < _WHOLE_HZ:
        return False
    if len(packets) < _FEWEST_EVENTS or fit.gaps.seconds.sum() < SAME_RATE * packets.steps.sum():
        return False
    interval_s = _interval(packets.steps) or packets.payload_rows * fit.period_s
    rows = round(interval_s * rate_hz)
    units = rows * fit.period_s / _BLUETOOTH_UNIT_S
    return interval_s > _INTERVALS_S[0] and math.isclose(
        units, round(units), rel_tol=CRYSTAL_TOLERANCE
    )


def _losses(events: Indices, counts: Indices, pace: float) -> tuple[Doubles, float]:
    """The packets lost before each event, and the nats that it takes to list lost and late ones."""
    due = pace * (events - events[0])
    # An event holds one packet more whenever what is due has just passed a whole number.
    full = np.bincount((due[counts > pace] % 1 * _PHASES).astype(int), minlength=_PHASES)
    sums = np.r_[0, np.cumsum(np.tile(full, 2))]
    held = sums[math.ceil(pace % 1 * _PHASES) :][:_PHASES] - sums[:_PHASES]
    readings = []
    for margin in _PHASE_MARGINS:
        behind = np.floor(due - (held.argmax() - margin) / _PHASES) - np.cumsum(counts)
        lasting = lasting_losses(behind)
        lost = np.diff(lasting, prepend=lasting[0])
        readings.append((lost, _cost(lost) + _cost(np.abs(behind - lasting))))
    return min(readings, key=lambda each: each[1])


def _cost(numbers: Doubles) -> float:
    found = numbers[numbers > 0]
    items = len(numbers) + len(found)
    return items * entropy(len(found), items) + 2 * float(np.log(found).sum())
